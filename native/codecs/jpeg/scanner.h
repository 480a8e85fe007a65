// Finding where blocks end, in several parts of a scan in lock step. No coefficient is worked out.
#pragma once

#include "codecs/jpeg/lanes.h"

namespace rf::jpeg {

// Each code has a table of single symbols, and an AC code one of strides too. The last is empty.
constexpr int kStrideTables = kMaxCodes + kMaxComponents + 1;
constexpr int kEmptyStrides = (kStrideTables - 1) * kLookupSize;

// It must start zeroed. `bit`, `at` and `table_at` are as in `Lanes`.
struct Scanner {
  std::uint32_t bit[kLanes], at[kLanes];
  const std::uint8_t* stream;
  const Codes* codes;
  std::uint32_t block_end[kLanes][kSegmentCoefficients / 64];
  RF_FENCE(after_ends);
  std::uint16_t table_at[kSegmentCoefficients + 1];
  RF_FENCE(after_tables);
  Stride strides[kStrideTables * kLookupSize];
};

// The slot of the code whose table starts at `offset`.
RF_INLINE int slot_of(unsigned offset) {
  const int table = static_cast<int>(offset >> kLookupBits);
  return table < kMaxCodes ? table : 2 * (table - kMaxCodes) + 1;
}

RF_INLINE void refill(Scanner& scanner, int lane, Cursor& cursor) {
  scanner.bit[lane] += trailing_zeros(cursor.bits);
  cursor.bits = peek(scanner.stream, scanner.bit[lane]) | 1;
}

RF_INLINE void pass(Scanner& scanner, int lane, Cursor& cursor, unsigned stride) {
  cursor.bits <<= length_of(stride);
  // Every symbol of a block writes here, and the last one stands.
  scanner.block_end[lane][cursor.at >> 6] = scanner.bit[lane] + trailing_zeros(cursor.bits);
  const std::size_t reached = cursor.at + run_of(stride), block_end = cursor.at | 63;
  cursor.at = (reached < block_end ? reached : block_end) + 1;
}

RF_INLINE bool step(Scanner& scanner, int lane, Cursor& cursor) {
  const unsigned table = scanner.table_at[cursor.at];
  const unsigned stride = scanner.strides[table + (cursor.bits >> (64 - kLookupBits))];
  if (RF_UNLIKELY(!stride)) {
    if (table == kEmptyStrides) return false;
    refill(scanner, lane, cursor);
    const Symbol symbol = search(scanner.codes->code[slot_of(table)], cursor.bits);
    if (!symbol) return false;
    pass(scanner, lane, cursor, symbol);
    refill(scanner, lane, cursor);
    return true;
  }
  pass(scanner, lane, cursor, stride);
  return true;
}

}  // namespace rf::jpeg
