// Huffman decoding of up to 32 segments at once, in vectors.
#pragma once

#include "codecs/jpeg/vector_round.h"

namespace rf::jpeg {

template <class Vector, int Count>
RF_INLINE LaneSet run_vectors_of(Lanes& lanes, LaneSet busy) {
  const auto store_pending = [&](auto first) {
    keep_order();
    for (int lane = first; lane < first + Vector::kWidth; lane++) {
      const std::uint32_t place = lanes.pending_place[lane];
      lanes.coefficients[lane][Vector::kFindsPlaces ? place : lanes.place_at[place]] =
          static_cast<std::int16_t>(lanes.pending_value[lane]);
    }
    keep_order();
  };
  // A step's coefficients are stored during the next, while that waits for its look-ups.
  const auto step = [&](auto first, Vector symbol, Cursors<Vector>& own) {
    store_pending(first);
    const Vector value = values_of(symbol, own);
    Vector place = pass(symbol, own);
    if constexpr (Vector::kFindsPlaces) place = place_at(place);
    place.store(lanes.pending_place + first);
    value.store(lanes.pending_value + first);
  };
  std::fill_n(lanes.pending_place, Count, kSegmentCoefficients);
  LaneSet stopped = 0;
  while (!stopped) {
    auto [ended, stuck] = run_round<Vector, Count>(lanes, lanes.stream, lanes.codes.lookup, step);
    for (stopped = ended & busy; stuck; stuck &= stuck - 1) {
      const int lane = first_lane(stuck);
      lanes.pending_place[lane] = kSegmentCoefficients;
      if (!step_alone(lanes, lane)) stopped |= LaneSet{1} << lane;
    }
  }
  for_each_vector<Vector, Count>(store_pending);
  return stopped;
}

// Runs the lanes until some of the `busy` ones stop, and returns those. The others must be at their
// end.
template <class Vector>
LaneSet run_vectors(Lanes& lanes, LaneSet busy) {
  return busy >> kLanes / 2 ? run_vectors_of<Vector, kLanes>(lanes, busy)
                            : run_vectors_of<Vector, kLanes / 2>(lanes, busy);
}

}  // namespace rf::jpeg
