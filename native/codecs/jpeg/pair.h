// Huffman decoding of one or two segments: all that a thumbnail has, or the last of a larger image.
//
// With so few lanes the core waits for each look-up, so a step depends on as little as it can. A
// lane keeps its block's AC table at hand, a branch finds the end of a block, and the bytes for a
// refill are loaded before it is known how many bits are needed.
#pragma once

#include "codecs/jpeg/lanes.h"

namespace rf::jpeg {

struct PairedLane {
  int lane;
  Cursor cursor;        // its `bits` have no marker bit
  std::uint32_t count;  // of the valid bits, in the low 6 bits
  std::uint32_t next;   // the byte of the stream that follows those
  const Symbol* ac_table;
  std::int16_t* coefficients;
};

// To at least 56 bits.
RF_INLINE void refill(const Lanes& lanes, PairedLane& own) {
  own.cursor.bits |= load_be64(lanes.stream + own.next) >> (own.count & 63);
  own.next += (~own.count & 63) >> 3;
  own.count |= 56;
}

RF_INLINE PairedLane resume(Lanes& lanes, int lane) {
  const std::uint32_t bit = lanes.bit[lane];
  return {lane,           {peek(lanes.stream, bit), lanes.at[lane]},
          56 - (bit & 7), (bit >> 3) + 7,
          nullptr,        lanes.coefficients[lane]};
}

RF_INLINE void suspend(Lanes& lanes, const PairedLane& own) {
  lanes.bit[own.lane] = 8 * own.next - (own.count & 63);
  lanes.at[own.lane] = static_cast<std::uint32_t>(own.cursor.at);
}

// Whether the symbol has ended a block.
RF_INLINE bool apply(Lanes& lanes, PairedLane& own, Symbol symbol) {
  apply(lanes, own.lane, own.cursor, symbol);
  own.count -= symbol;
  return own.cursor.at % 64 == 0;
}

// Takes symbols of any kind, at least one, until an AC symbol is next. False when the lane is at
// its end, or at bits that are no symbol.
RF_INLINE bool reach_ac(Lanes& lanes, PairedLane& own) {
  Symbol symbol;
  do {
    refill(lanes, own);
    const unsigned table = lanes.table_at[own.cursor.at], slot = table >> kLookupBits;
    symbol = lanes.codes.lookup[table + (own.cursor.bits >> (64 - kLookupBits))];
    if (RF_UNLIKELY(!symbol)) {
      if (slot == kMaxCodes || !(symbol = search(lanes.codes.code[slot], own.cursor.bits)))
        return false;
    }
  } while (apply(lanes, own, symbol));
  refill(lanes, own);
  own.ac_table = lanes.codes.lookup + lanes.table_at[own.cursor.at];
  return true;
}

RF_INLINE bool step(Lanes& lanes, PairedLane& own) {
  Cursor& cursor = own.cursor;
  const Symbol symbol = own.ac_table[cursor.bits >> (64 - kLookupBits)];
  const std::size_t next = cursor.at + run_of(symbol) + 1;
  if (RF_UNLIKELY(!symbol || (next ^ cursor.at) > 63)) {
    if (symbol) apply(lanes, own, symbol);
    return reach_ac(lanes, own);
  }
  own.coefficients[lanes.place_at[next - 1]] = value_of(symbol, cursor.bits);
  cursor = {cursor.bits << length_of(symbol), next};
  own.count -= symbol;
  return true;
}

// As `run_lanes`, for two of the lanes, or for one if they are the same.
RF_INLINE int run_pair(Lanes& lanes, int first, int second) {
  static_assert(3 * kQuickBits <= 56);
  PairedLane a = resume(lanes, first), b = resume(lanes, second);
  int stopped = first;
  if (first == second) {
    for (bool goes_on = reach_ac(lanes, a); goes_on; refill(lanes, a)) {
      goes_on = step(lanes, a) && step(lanes, a) && step(lanes, a);
    }
  } else {
    bool goes_on = reach_ac(lanes, a) && (stopped = second, reach_ac(lanes, b));
    for (; goes_on; refill(lanes, a), refill(lanes, b)) {
#define RF_STEP_BOTH (stopped = first, step(lanes, a)) && (stopped = second, step(lanes, b))
      goes_on = RF_STEP_BOTH && RF_STEP_BOTH && RF_STEP_BOTH;
#undef RF_STEP_BOTH
    }
    suspend(lanes, b);
  }
  suspend(lanes, a);
  return stopped;
}

}  // namespace rf::jpeg
