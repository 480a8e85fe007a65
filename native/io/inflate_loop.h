// The inflater's inner loop, which is compiled once for each instruction set.
#pragma once

#include "io/inflate_tables.h"

namespace rf::io::deflate {

// A place in a piece of the stream. `count` bits have been loaded from before `next`, and the bits
// above those are 0 or the stream's own.
struct BitReader {
  const std::uint8_t *next = nullptr, *end = nullptr;
  std::uint64_t bits = 0;
  int count = 0;
};

struct Match {
  std::size_t length = 0, distance = 0;
};

RF_INLINE std::uint64_t load_word(const std::uint8_t* p) {
  std::uint64_t word;
  std::memcpy(&word, p, 8);
  return word;
}

// The two ranges may overlap.
RF_INLINE void move32(std::uint8_t* to, const std::uint8_t* from) {
  std::uint8_t first[16], second[16];
  std::memcpy(first, from, 16);
  std::memcpy(second, from + 16, 16);
  std::memcpy(to, first, 16);
  std::memcpy(to + 16, second, 16);
}

// May write 32 bytes more.
RF_INLINE void copy_match(std::uint8_t* out, std::size_t length, std::size_t distance) {
  const std::uint8_t* const end = out + length;
  if (distance == 1) {
    const std::uint8_t byte = out[-1];
    do std::memset(out, byte, 32);
    while ((out += 32) < end);
    return;
  }
  // Each copy of a short pattern doubles it.
  for (; distance < 32 && out < end; out += distance, distance *= 2) move32(out, out - distance);
  for (; out < end; out += 32) move32(out, out - distance);
}

// With `kManyMatches` every step copies a match, if only an empty one. That is quicker than a
// branch that the processor cannot predict.
template <bool kManyMatches>
RF_INLINE Match take_steps(const Tables& tables, BitReader& reader, const std::uint8_t* floor,
                           std::uint8_t*& position, const std::uint8_t* until) {
  const std::uint64_t* const steps = tables.steps + (1 << kStepBits);
  const std::uint8_t *in = reader.next, *const last_in = reader.end - 8;
  std::uint8_t* out = position;
  std::uint64_t bits = reader.bits;
  // Only its low 6 bits count, so that a whole table entry can be subtracted.
  auto count = static_cast<unsigned>(reader.count);
  Match left;
  // A step takes at most 48 of the 64 bits, so the next is looked up without waiting for a refill.
  std::uint64_t step = steps[low_bits(bits | load_word(in) << count, kStepBits)];
  do {
    bits |= load_word(in) << (count & 63);
    in += 7 - (count >> 3 & 7);
    count |= 56;
    if (RF_UNLIKELY(!step)) {
      const Symbol symbol = symbol_at(tables.literals_and_lengths, bits);
      if (symbol.value < kEndOfBlock) {
        step = make_step(symbol.bits, 1, 0, symbol.value);
      } else {
        if (symbol.value == kEndOfBlock || symbol.value >= kLiteralLengthSymbols) break;
        const Range range = length_range(symbol.value);
        step = make_step(symbol.bits + range.extra, 0,
                         range.base + low_bits(bits >> symbol.bits, range.extra), 0);
      }
    }
    bits >>= step & 63;
    count -= static_cast<unsigned>(step);
    const auto literals = static_cast<std::uint32_t>(step >> 32);
    std::memcpy(out, &literals, 4);
    out += step >> 8 & 255;
    const std::size_t length = static_cast<std::uint32_t>(step) >> 16;
    if (kManyMatches || length) {
      const std::size_t if_match = kManyMatches ? 0 - std::size_t{length != 0} : ~std::size_t{0};
      const auto distance_by = [&](std::uint32_t own) -> std::size_t {
        return (own >> 16) + (low_bits(bits, own & 255) >> (own >> 8 & 31));
      };
      auto entry = static_cast<std::uint32_t>(
          tables.short_distances[low_bits(bits, kDistanceBits)] & if_match);
      std::size_t distance = distance_by(entry);
      const auto written = static_cast<std::size_t>(out - floor);
      if (RF_UNLIKELY(distance < length || length > 32 || distance > written)) {
        if (!entry) {
          const Symbol symbol = symbol_at(tables.distances, bits);
          if (symbol.value < kDistanceSymbols)
            distance = distance_by(entry = make_distance(symbol));
        }
        if (!entry || distance > written) {
          bits >>= entry & 63;
          count -= entry;
          left = {length, distance};
          break;
        }
        copy_match(out, length, distance);
      } else {
        move32(out, floor + ((written - distance) & if_match));
      }
      out += length;
      bits >>= entry & 63;
      count -= entry;
    }
    step = steps[low_bits(bits, kStepBits)];
  } while (out < until && in <= last_in);
  reader = {in, reader.end, bits, static_cast<int>(count & 63)};
  position = out;
  return left;
}

// Inflates until `out` reaches `until`, fewer than 8 bytes of the piece are left, or the next
// symbol is no literal or length. Neither of the first two may hold at the start. A match that
// starts before `floor`, or that has no valid distance and so gets 0, is returned and not copied.
RF_INLINE Match inflate_loop(const Tables& tables, BitReader& reader, const std::uint8_t* floor,
                             std::uint8_t*& out, const std::uint8_t* until) {
  return tables.has_many_matches ? take_steps<true>(tables, reader, floor, out, until)
                                 : take_steps<false>(tables, reader, floor, out, until);
}

Match inflate_loop_avx2(const Tables& tables, BitReader& reader, const std::uint8_t* floor,
                        std::uint8_t*& out, const std::uint8_t* until);

}  // namespace rf::io::deflate
