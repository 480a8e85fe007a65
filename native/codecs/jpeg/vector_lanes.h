// Huffman decoding of up to 32 segments in lock step, with the arithmetic in vectors.
//
// Only the look-ups and the stores of coefficients are made lane by lane. A round refills every
// lane and then takes a few symbols. A lane that cannot go on, since it is at its end, short of
// bits or at a long code, reads the symbol 0 for the rest of the round, which changes nothing.
#pragma once

#include <atomic>

#include "codecs/jpeg/lanes.h"

namespace rf::jpeg {

constexpr int kRoundSteps = 5;
static_assert(kRoundSteps + 2 <= TableQueues::kLength);

// Makes the compiler store a vector and load its lanes, which is quicker than extracting them.
RF_INLINE void keep_order() { std::atomic_signal_fence(std::memory_order_seq_cst); }

// The registers of as many lanes as a vector holds, during one round.
template <class Vector>
struct Cursors {
  Vector high, low;  // the next 64 bits
  Vector used;       // of the 64 that were loaded
  Vector at;
  Vector tables;  // a queue of them
  Vector length;  // of the latest symbol
};

constexpr std::uint32_t kMostUsed = 64 - kQuickBits;

// `offsets` are the bytes in which each `bit` lies.
template <class Vector>
RF_INLINE Cursors<Vector> refilled(const std::uint8_t* stream, const std::int32_t* offsets,
                                   Vector bit, Vector at, const TableQueues& queues) {
  Vector high, low;
  Vector::gather_bits(stream, offsets, high, low);
  const Vector used = bit & 7u, block = at >> 6, blocks_left = (queues.end >> 6) - block;
  const Vector before_end =
      (Vector(1u << kLookupBits) << low_product(blocks_left, 2 * TableQueues::kBits)) - 1u;
  const Vector from_dc = pick(queues.from_block, low_product(block, queues.block_share) >> 13);
  return {shifted_in(high, low, used),
          low << used,
          used,
          at,
          shift_right_where(below(0u, at & 63u), from_dc & before_end, TableQueues::kBits),
          0u};
}

// Where to look the next symbol up, counted from the empty table.
template <class Vector>
RF_INLINE Vector next_index(const Cursors<Vector>& own) {
  return (own.high >> (32 - kLookupBits)) -
         only_where(below(own.used, kMostUsed + 1), own.tables & TableQueues::kFirst);
}

// The low half of each is that of a coefficient.
template <class Vector>
RF_INLINE Vector values_of(Vector symbol, const Cursors<Vector>& own) {
  return top_bits(own.high, symbol & 31u) + (symbol >> 16);
}

// Moves past a symbol, and gives the `at` of its coefficient.
template <class Vector>
RF_INLINE Vector pass(Vector symbol, Cursors<Vector>& own) {
  const Vector last = min(own.at + second_byte(symbol), own.at | 63u), count = min(symbol, 1u);
  own.length = symbol & 31u;
  own.at = last + count;
  own.used = own.used + own.length;
  // The table changes on reaching a block's first or second coefficient.
  own.tables = shift_right_where(below(own.at & 62u, count), own.tables, TableQueues::kBits);
  own.high = shifted_in(own.high, own.low, own.length);
  own.low = own.low << own.length;
  return last;
}

// Those that have stood still although they had bits to spare.
template <class Vector>
RF_INLINE LaneSet stuck_lanes(const Cursors<Vector>& own) {
  return equal_lanes(own.length | only_where(below(kMostUsed, own.used), Vector(1u)), 0u);
}

// Calls `function` with the number of each of `Count` vectors, as a constant.
template <int Count, class Function>
RF_INLINE void for_each_vector(Function function) {
  if constexpr (Count > 0) {
    for_each_vector<Count - 1>(function);
    function(std::integral_constant<int, Count - 1>());
  }
}

template <class Vector, int Count>
RF_INLINE LaneSet run_vectors_of(Lanes& lanes, LaneSet busy) {
  constexpr int kWidth = Vector::kWidth, kVectors = Count / kWidth;
  const Symbol* const empty_table = lanes.codes.lookup + kMaxCodes * kLookupSize;
  const auto each = [](auto function) {
    for_each_vector<kVectors>([&](auto n) { function(n * kWidth); });
  };
  // A step's coefficients are stored during the next, while that waits for its look-ups.
  const auto store_coefficients = [&](int first) {
    keep_order();
    for (int lane = first; lane < first + kWidth; lane++) {
      const std::uint32_t place = lanes.pending_place[lane];
      lanes.coefficients[lane][Vector::kFindsPlaces ? place : lanes.place_at[place]] =
          static_cast<std::int16_t>(lanes.pending_value[lane]);
    }
    keep_order();
  };
  each([&](int first) { Vector(kSegmentCoefficients).store(lanes.pending_place + first); });
  LaneSet stopped = 0;
  while (!stopped) {
    Cursors<Vector> cursors[kVectors];
    each([&](int first) { (Vector::load(lanes.bit + first) >> 3).store(lanes.index + first); });
    keep_order();
    each([&](int first) {
      Cursors<Vector>& own = cursors[first / kWidth];
      own = refilled(lanes.stream, lanes.index + first, Vector::load(lanes.bit + first),
                     Vector::load(lanes.at + first), lanes.queues);
      next_index(own).store(lanes.index + first);
    });
    for (int step = 0; step < kRoundSteps; step++) {
      keep_order();
      each([&](int first) {
        Cursors<Vector>& own = cursors[first / kWidth];
        const Vector symbol = Vector::gather(empty_table, lanes.index + first);
        store_coefficients(first);
        const Vector value = values_of(symbol, own);
        Vector last = pass(symbol, own);
        next_index(own).store(lanes.index + first);
        if constexpr (Vector::kFindsPlaces) last = place_at(last);
        last.store(lanes.pending_place + first);
        value.store(lanes.pending_value + first);
      });
    }
    LaneSet ended = 0, stuck = 0;
    each([&](int first) {
      const Cursors<Vector>& own = cursors[first / kWidth];
      own.at.store(lanes.at + first);
      ((Vector::load(lanes.bit + first) & ~7u) + own.used).store(lanes.bit + first);
      ended |= equal_lanes(own.at, lanes.queues.end) << first;
      stuck |= stuck_lanes(own) << first;
    });
    stopped = ended & busy;
    for (stuck &= ~ended; stuck; stuck &= stuck - 1) {
      const int lane = first_lane(stuck);
      lanes.pending_place[lane] = kSegmentCoefficients;
      if (!step_alone(lanes, lane)) stopped |= LaneSet{1} << lane;
    }
  }
  each(store_coefficients);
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
