// Huffman decoding of several segments in lock step.
//
// One symbol cannot be looked up before the previous one is known, so a single stream leaves most
// of a core idle. A step has no unpredictable branch, which lets the lanes' chains overlap.
#pragma once

#include "codecs/jpeg/huffman.h"
#include "codecs/jpeg/table.h"
#include "codecs/jpeg/table_queues.h"
#include "core/fence.h"

namespace rf::jpeg {

// Without vectors there are registers for only the first four.
constexpr int kLanes = 32, kScalarLanes = 4;
using LaneSet = std::uint64_t;  // a bit for each lane

constexpr int kSegmentCoefficients = kSegmentMcus * kMaxMcuBlocks * 64;
// No valid segment is longer, even with every byte stuffed and a marker after every MCU.
constexpr std::size_t kMaxSegmentBytes =
    2 * (kSegmentCoefficients * kMaxSymbolBits / 8) + 4 * kSegmentMcus + 4;
// The room for a lane's bytes. It puts the lanes' starts in different sets of the cache.
constexpr std::size_t kStreamBytes = ((kMaxSegmentBytes + 127) / 64 | 1) * 64;

// A component's quantisers. Most collections share theirs, so they are kept from image to image.
struct Quantisers {
  alignas(32) std::int16_t values[64];  // in the order of a block's coefficients
  std::uint8_t definition[128];         // as in the file
  std::size_t definition_size;
};

// One structure, so that one register reaches all of it. It must start zeroed.
struct Lanes {
  // A lane's `at` counts the coefficients of a segment in the order of the scan. A short run starts
  // part of the way in, so that all end at the same count, where `table_at` names the empty table.
  alignas(64) std::uint32_t bit[kLanes], at[kLanes];
  // What passes between vectors and single lanes.
  std::int32_t index[kLanes];
  std::uint32_t pending_place[kLanes], pending_value[kLanes];
  TableQueues queues;
  std::uint16_t table_at[kSegmentCoefficients + 1];  // offset in codes.lookup
  RF_FENCE(after_tables);
  std::uint16_t
      doubles_at[kSegmentCoefficients + 1];  // the same, with double symbols where they fit
  RF_FENCE(after_doubles);
  std::uint16_t place_at[kSegmentCoefficients + 1];  // offset in a lane's coefficients
  RF_FENCE(after_places);
  // Zero between images. What follows a segment is never read.
  alignas(64) std::int16_t coefficients[kLanes][kSegmentCoefficients + 32];
  RF_FENCE(after_coefficients);
  Codes codes;
  Quantisers quantisers[kMaxComponents];
  std::uint64_t previous_codes;  // the sum of the codes' versions at the previous image
  bool takes_doubles;
  int layout;  // of the image that `table_at` was filled for
  RF_FENCE(after_codes);
  // Every symbol takes a coefficient, so a lane cannot read more than a segment's worth past any
  // start. That bound stands in for a check on each step.
  std::uint8_t stream[(kLanes + 1) * kStreamBytes];
};

RF_INLINE unsigned trailing_zeros(std::uint64_t word) {
#if defined(_MSC_VER)
  unsigned long count;
  _BitScanForward64(&count, word);
  return count;
#else
  return static_cast<unsigned>(__builtin_ctzll(word));
#endif
}

RF_INLINE int first_lane(LaneSet lanes) { return static_cast<int>(trailing_zeros(lanes)); }

// A lane's registers. The lowest set bit of `bits` has moved up by as many bits as were used.
struct Cursor {
  std::uint64_t bits;
  std::size_t at;
};

RF_INLINE void refill(Lanes& lanes, int lane, Cursor& cursor) {
  lanes.bit[lane] += trailing_zeros(cursor.bits);
  cursor.bits = peek(lanes.stream, lanes.bit[lane]) | 1;
}

RF_INLINE void apply(Lanes& lanes, int lane, Cursor& cursor, Symbol symbol) {
  // libjpeg too puts a run that passes the end of the block on its last coefficient.
  const std::size_t reached = cursor.at + run_of(symbol), block_end = cursor.at | 63;
  const std::size_t last = reached < block_end ? reached : block_end;
  lanes.coefficients[lane][lanes.place_at[last]] = value_of(symbol, cursor.bits);
  cursor.bits <<= length_of(symbol);
  cursor.at = last + 1;
}

// False when the lane is at its end, or at bits that are no symbol.
RF_INLINE bool step(Lanes& lanes, int lane, Cursor& cursor) {
  Symbol symbol =
      lanes.codes.lookup[lanes.table_at[cursor.at] + (cursor.bits >> (64 - kLookupBits))];
  if (RF_UNLIKELY(!symbol)) {
    const int slot = lanes.table_at[cursor.at] >> kLookupBits;
    if (slot == kMaxCodes) return false;
    refill(lanes, lane, cursor);
    symbol = search(lanes.codes.code[slot], cursor.bits);
    if (!symbol) return false;
    apply(lanes, lane, cursor, symbol);
    refill(lanes, lane, cursor);
    return true;
  }
  apply(lanes, lane, cursor, symbol);
  return true;
}

RF_INLINE void suspend(Lanes& lanes, int lane, Cursor cursor) {
  lanes.bit[lane] += trailing_zeros(cursor.bits);
  lanes.at[lane] = static_cast<std::uint32_t>(cursor.at);
}

// As `step`, for a lane whose registers are not at hand.
RF_INLINE bool step_alone(Lanes& lanes, int lane) {
  Cursor cursor{1, lanes.at[lane]};
  refill(lanes, lane, cursor);
  const bool has_stepped = step(lanes, lane, cursor);
  suspend(lanes, lane, cursor);
  return has_stepped;
}

// As `step`, but takes two symbols where one look-up shows both.
RF_INLINE bool double_step(Lanes& lanes, int lane, Cursor& cursor) {
  const std::size_t index = lanes.doubles_at[cursor.at] + (cursor.bits >> (64 - kLookupBits));
  const Symbol symbol = lanes.codes.lookup[index];
  if (RF_UNLIKELY(!symbol)) return step(lanes, lane, cursor);
  const Lead& lead = lanes.codes.leads[index];
  lanes.coefficients[lane][lanes.place_at[cursor.at + lead.run]] = lead.value;
  apply(lanes, lane, cursor, symbol);
  return true;
}

template <bool (*Step)(Lanes&, int, Cursor&)>
RF_INLINE int run_lanes_by(Lanes& lanes) {
  static_assert(kScalarLanes == 4 && 3 * kQuickBits < 57);
  Cursor a{1, lanes.at[0]}, b{1, lanes.at[1]}, c{1, lanes.at[2]}, d{1, lanes.at[3]};
  int stopped;
  for (;;) {
    refill(lanes, 0, a);
    refill(lanes, 1, b);
    refill(lanes, 2, c);
    refill(lanes, 3, d);
#define RF_STEP_ALL                           \
  if (stopped = 0, !Step(lanes, 0, a)) break; \
  if (stopped = 1, !Step(lanes, 1, b)) break; \
  if (stopped = 2, !Step(lanes, 2, c)) break; \
  if (stopped = 3, !Step(lanes, 3, d)) break
    RF_STEP_ALL;
    RF_STEP_ALL;
    RF_STEP_ALL;
#undef RF_STEP_ALL
  }
  const Cursor cursors[] = {a, b, c, d};
  for (int lane = 0; lane < kScalarLanes; lane++) suspend(lanes, lane, cursors[lane]);
  return stopped;
}

// Runs the scalar lanes until one stops, and returns which.
RF_INLINE int run_lanes(Lanes& lanes) {
  return lanes.takes_doubles ? run_lanes_by<double_step>(lanes) : run_lanes_by<step>(lanes);
}

}  // namespace rf::jpeg
