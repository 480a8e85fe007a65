// The Huffman codes of a deflate block (RFC 1951), and the tables that decode them quickly.
#pragma once

#include "core/base.h"

namespace rf::io::deflate {

constexpr int kLongestCode = 15, kMostSymbols = 288;
constexpr unsigned kEndOfBlock = 256, kLiteralLengthSymbols = 286, kDistanceSymbols = 30;
constexpr unsigned kNoSymbol = 511;

// A canonical Huffman code.
struct Code {
  // False if the lengths give too many codes, or too few. Only a lone code may leave a gap.
  [[nodiscard]] bool assign(const std::uint8_t* lengths, int count);

  // For each length: the first 15 bits that are past its codes, and what turns one into its rank.
  std::uint16_t limit[kLongestCode + 1];
  int offset[kLongestCode + 1];
  // By rank, with the shortest first. `bits` are in the order of the stream.
  struct Word {
    std::uint16_t symbol, bits, length;
  } words[kMostSymbols];
  int size;
};

struct Symbol {
  unsigned value, bits;
};

extern const std::uint8_t* const kReversedBytes;

RF_INLINE unsigned reversed15(std::uint64_t bits) {
  return kReversedBytes[bits & 255] << 7 | kReversedBytes[bits >> 8 & 255] >> 1;
}

// The symbol at the start of `bits`, or `kNoSymbol`.
RF_INLINE Symbol symbol_at(const Code& code, std::uint64_t bits) {
  const unsigned first = reversed15(bits);
  unsigned length = 1;
  for (int own = 1; own <= kLongestCode; own++) length += first >= code.limit[own];
  if (length > kLongestCode) return {kNoSymbol, 0};
  const int rank = code.offset[length] + static_cast<int>(first >> (kLongestCode - length));
  return {code.words[rank].symbol, length};
}

// What a symbol stands for: `base`, plus the number in the `extra` bits that follow it.
struct Range {
  unsigned base, extra;
};

RF_INLINE Range length_range(unsigned symbol) {
  const unsigned rank = symbol - (kEndOfBlock + 1);
  if (rank < 8) return {3 + rank, 0};
  if (rank == 28) return {258, 0};
  return {3 + ((4 + rank % 4) << (rank / 4 - 1)), rank / 4 - 1};
}

RF_INLINE Range distance_range(unsigned symbol) {
  if (symbol < 4) return {1 + symbol, 0};
  return {1 + ((2 + symbol % 2) << (symbol / 2 - 1)), symbol / 2 - 1};
}

RF_INLINE unsigned low_bits(std::uint64_t bits, unsigned count) {
  return static_cast<unsigned>(bits & ((std::uint64_t{1} << count) - 1));
}

// A step is all that the next kStepBits hold: up to four literals, and then perhaps the length of
// a match. It is 0 if they hold nothing whole, or the end of the block.
constexpr int kStepBits = 11, kDistanceBits = 9;

RF_INLINE std::uint64_t make_step(unsigned bits, unsigned literal_count, unsigned length,
                                  std::uint64_t literals) {
  return bits | literal_count << 8 | length << 16 | literals << 32;
}

// The bits that it takes with its extra bits, those of its code alone, and its base.
RF_INLINE std::uint32_t make_distance(Symbol symbol) {
  const Range range = distance_range(symbol.value);
  return (symbol.bits + range.extra) | symbol.bits << 8 | range.base << 16;
}

struct Tables {
  // Call once the two codes are assigned.
  void build();

  Code literals_and_lengths, distances;
  // The steps for k bits start at 2^k. Those for fewer than kStepBits serve to build the rest.
  std::uint64_t steps[2 << kStepBits];
  std::uint32_t short_distances[1 << kDistanceBits];  // 0 for a longer code
  bool has_many_matches;
};

}  // namespace rf::io::deflate
