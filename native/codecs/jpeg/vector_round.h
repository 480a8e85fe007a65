// Huffman symbols of many lanes in lock step, with the arithmetic in vectors.
//
// Only the look-ups are made lane by lane. A round refills every lane and then takes a few symbols.
// A lane that cannot go on, since it is at its end, short of bits or at a long code, reads the
// symbol 0 for the rest of the round, which changes nothing.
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
  const Vector from_dc =
      pick(queues.from_block, low_product(block, queues.block_share) >> TableQueues::kToEighths);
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
  // The table changes on reaching a block's first or second coefficient, for which this is 0.
  const Vector past_dc = own.at & (63u - 1);
  own.tables = shift_right_where(below(past_dc, count), own.tables, TableQueues::kBits);
  own.high = shifted_in(own.high, own.low, own.length);
  own.low = own.low << own.length;
  return last;
}

// Those that have stood still although they had bits to spare.
template <class Vector>
RF_INLINE LaneSet stuck_lanes(const Cursors<Vector>& own) {
  return equal_lanes(own.length | only_where(below(kMostUsed, own.used), Vector(1u)), 0u);
}

// Calls `function` with the first lane of each vector that `Count` lanes fill, with no loop.
template <class Vector, int Count, class Function>
RF_INLINE void for_each_vector(Function function) {
  if constexpr (Count > 0) {
    for_each_vector<Vector, Count - Vector::kWidth>(function);
    function(std::integral_constant<int, Count - Vector::kWidth>());
  }
}

struct RoundResult {
  LaneSet ended = 0;
  LaneSet stuck = 0;  // at bits that the look-up does not hold
};

// `state` has a `bit`, an `at` and an `index` for each lane, and the `queues`. `step` is given the
// first lane of a vector, its entries from the tables and its cursors, and must `pass` a symbol.
template <class Vector, int Count, class State, class Step>
RF_INLINE RoundResult run_round(State& state, const std::uint8_t* stream, const Symbol* tables,
                                Step step) {
  const auto each = [](auto function) { for_each_vector<Vector, Count>(function); };
  const Symbol* const empty_table = tables + kMaxCodes * kLookupSize;
  Cursors<Vector> cursors[Count / Vector::kWidth];
  each([&](auto first) { (Vector::load(state.bit + first) >> 3).store(state.index + first); });
  keep_order();
  each([&](auto first) {
    Cursors<Vector>& own = cursors[first / Vector::kWidth];
    own = refilled(stream, state.index + first, Vector::load(state.bit + first),
                   Vector::load(state.at + first), state.queues);
    next_index(own).store(state.index + first);
  });
  for (int steps = 0; steps < kRoundSteps; steps++) {
    keep_order();
    each([&](auto first) {
      Cursors<Vector>& own = cursors[first / Vector::kWidth];
      step(first, Vector::gather(empty_table, state.index + first), own);
      next_index(own).store(state.index + first);
    });
  }
  RoundResult result;
  each([&](auto first) {
    const Cursors<Vector>& own = cursors[first / Vector::kWidth];
    own.at.store(state.at + first);
    ((Vector::load(state.bit + first) & ~7u) + own.used).store(state.bit + first);
    result.ended |= LaneSet{equal_lanes(own.at, state.queues.end)} << first;
    result.stuck |= stuck_lanes(own) << first;
  });
  result.stuck &= ~result.ended;
  return result;
}

}  // namespace rf::jpeg
