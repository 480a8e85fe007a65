#include "io/inflate_tables.h"

#include <algorithm>
#include <array>

namespace rf::io::deflate {
namespace {

constexpr auto kReversed = [] {
  std::array<std::uint8_t, 256> table{};
  for (unsigned byte = 1; byte < 256; byte++) {
    table[byte] = static_cast<std::uint8_t>(table[byte >> 1] >> 1 | (byte & 1) << 7);
  }
  return table;
}();

// Needs the steps for every number of bits that a literal can leave of `bits`.
void build_steps(const Code& code, unsigned bits, std::uint64_t* all_steps) {
  constexpr std::uint64_t kCounts = 0xFFFFFFFF, kFourLiterals = 4 << 8;
  std::uint64_t* const steps = all_steps + (1 << bits);
  std::fill_n(steps, 1 << bits, 0);
  for (int rank = 0; rank < code.size && code.words[rank].length <= bits; rank++) {
    const unsigned symbol = code.words[rank].symbol, length = code.words[rank].length;
    const std::size_t endings = std::size_t{1} << (bits - length), apart = std::size_t{1} << length;
    std::uint64_t* const own = steps + code.words[rank].bits;
    if (symbol < kEndOfBlock) {
      const std::uint64_t first = make_step(length, 1, 0, symbol);
      for (std::size_t i = 0; i < endings; i++) {
        const std::uint64_t rest =
            all_steps[endings + i] & kFourLiterals ? 0 : all_steps[endings + i];
        own[i * apart] = first + (rest & kCounts) + ((rest & ~kCounts) << 8);
      }
    } else if (symbol > kEndOfBlock && symbol < kLiteralLengthSymbols) {
      const Range range = length_range(symbol);
      if (length + range.extra > bits) continue;
      for (std::size_t i = 0; i < endings; i++) {
        own[i * apart] =
            make_step(length + range.extra, 0, range.base + low_bits(i, range.extra), 0);
      }
    }
  }
}

}  // namespace

const std::uint8_t* const kReversedBytes = kReversed.data();

bool Code::assign(const std::uint8_t* lengths, int count) {
  constexpr int kAll = 1 << kLongestCode;
  int counts[kLongestCode + 1] = {}, next_rank[kLongestCode + 1], used = 0;
  for (int symbol = 0; symbol < count; symbol++) counts[lengths[symbol]]++;
  size = 0;
  for (int length = 1; length <= kLongestCode; length++) {
    next_rank[length] = size;
    offset[length] = size - (used >> (kLongestCode - length));
    size += counts[length];
    used += counts[length] << (kLongestCode - length);
    limit[length] = static_cast<std::uint16_t>(used);
  }
  if (used > kAll || (used < kAll && size != counts[1])) return false;
  for (int symbol = 0; symbol < count; symbol++) {
    const int length = lengths[symbol];
    if (!length) continue;
    const int rank = next_rank[length]++;
    const unsigned bits = reversed15((rank - offset[length]) << (kLongestCode - length));
    words[rank] = {static_cast<std::uint16_t>(symbol), static_cast<std::uint16_t>(bits),
                   lengths[symbol]};
  }
  return true;
}

void Tables::build() {
  const Code& code = literals_and_lengths;
  for (int bits = 0; bits + code.words[0].length <= kStepBits; bits++)
    build_steps(code, bits, steps);
  build_steps(code, kStepBits, steps);

  // A code of n bits is meant for one symbol in 2^n.
  int match_share = 0;
  for (int rank = 0; rank < code.size; rank++) {
    match_share += (code.words[rank].symbol > kEndOfBlock)
                   << (kLongestCode - code.words[rank].length);
  }
  has_many_matches = match_share > (1 << kLongestCode) / 8;

  std::fill_n(short_distances, 1 << kDistanceBits, 0);
  for (int rank = 0; rank < distances.size; rank++) {
    const Code::Word word = distances.words[rank];
    if (word.length > kDistanceBits || word.symbol >= kDistanceSymbols) continue;
    const std::uint32_t entry = make_distance({word.symbol, word.length});
    for (int at = word.bits; at < 1 << kDistanceBits; at += 1 << word.length)
      short_distances[at] = entry;
  }
}

}  // namespace rf::io::deflate
