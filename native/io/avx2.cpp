#include "core/avx2.h"

#include "io/checksum.h"
#include "io/inflate_loop.h"

namespace rf::io {
namespace {

// The remainder of x to that power, as a factor for the carry-less multiplication.
constexpr long long power_of_x(int exponent) {
  std::uint32_t state = 1u << 31;
  for (int i = 0; i < exponent; i++) state = state >> 1 ^ (state & 1 ? kCrc32Polynomial : 0);
  return static_cast<long long>(state) << 1;
}

// Adds to `later` what has the effect of `earlier`, which lies `kBits` before it.
template <int kBits>
RF_INLINE __m128i fold(__m128i earlier, __m128i later) {
  constexpr long long kLow = power_of_x(kBits + 32), kHigh = power_of_x(kBits - 32);
  const __m128i powers = _mm_set_epi64x(kHigh, kLow);
  return _mm_xor_si128(_mm_xor_si128(later, _mm_clmulepi64_si128(earlier, powers, 0x00)),
                       _mm_clmulepi64_si128(earlier, powers, 0x11));
}

}  // namespace

void fold_crc32_avx2(Bytes bytes, std::uint32_t state, std::uint8_t* folded) {
  __m128i parts[4];
  for (int i = 0; i < 4; i++) parts[i] = load16(bytes.data + 16 * i);
  parts[0] = _mm_xor_si128(parts[0], _mm_cvtsi32_si128(static_cast<int>(state)));
  for (std::size_t at = 64; at < bytes.size; at += 64) {
    for (int i = 0; i < 4; i++) parts[i] = fold<512>(parts[i], load16(bytes.data + at + 16 * i));
  }
  store16(folded, fold<128>(fold<128>(fold<128>(parts[0], parts[1]), parts[2]), parts[3]));
}

deflate::Match deflate::inflate_loop_avx2(const Tables& tables, BitReader& reader,
                                          const std::uint8_t* floor, std::uint8_t*& out,
                                          const std::uint8_t* until) {
  return inflate_loop(tables, reader, floor, out, until);
}

std::uint32_t crc32c_avx2(Bytes bytes, std::uint32_t state, const CrcTables& tables) {
  const auto add_word = [](std::uint64_t crc, const std::uint8_t* p) -> std::uint64_t {
    std::uint64_t word;
    std::memcpy(&word, p, 8);
    return _mm_crc32_u64(crc, word);
  };
  const auto after_block = [&](std::uint64_t crc) {
    return tables.block[0][crc & 255] ^ tables.block[1][crc >> 8 & 255] ^
           tables.block[2][crc >> 16 & 255] ^ tables.block[3][crc >> 24 & 255];
  };
  std::uint64_t crc = state;
  std::size_t at = 0;
  // The instruction takes three cycles and can start on each, so three blocks go side by side.
  for (; at + 3 * kCrcBlock <= bytes.size; at += 3 * kCrcBlock) {
    std::uint64_t second = 0, third = 0;
    for (const std::uint8_t *p = bytes.data + at, *end = p + kCrcBlock; p < end; p += 8) {
      crc = add_word(crc, p);
      second = add_word(second, p + kCrcBlock);
      third = add_word(third, p + 2 * kCrcBlock);
    }
    crc = after_block(after_block(crc) ^ second) ^ third;
  }
  for (; at + 8 <= bytes.size; at += 8) crc = add_word(crc, bytes.data + at);
  state = static_cast<std::uint32_t>(crc);
  for (; at < bytes.size; at++) state = _mm_crc32_u8(state, bytes.data[at]);
  return state;
}

}  // namespace rf::io
