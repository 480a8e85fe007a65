#include "io/checksum.h"

namespace rf::io {
namespace {

CrcTables make_tables(std::uint32_t polynomial) {
  CrcTables tables{};
  for (std::uint32_t value = 0; value < 256; value++) {
    std::uint32_t state = value;
    for (int bit = 0; bit < 8; bit++) state = state >> 1 ^ (state & 1 ? polynomial : 0);
    tables.byte[0][value] = state;
  }
  const auto after_zero = [&](std::uint32_t state) {
    return state >> 8 ^ tables.byte[0][state & 255];
  };
  for (int k = 1; k < 8; k++) {
    for (int value = 0; value < 256; value++) {
      tables.byte[k][value] = after_zero(tables.byte[k - 1][value]);
    }
  }
  // A CRC is linear, so the effect on each single bit gives the effect on every byte.
  for (int bit = 0; bit < 32; bit++) {
    std::uint32_t state = 1u << bit;
    for (std::size_t i = 0; i < kCrcBlock; i++) state = after_zero(state);
    for (int value = 0; value < 256; value++) {
      if (value >> bit % 8 & 1) tables.block[bit / 8][value] ^= state;
    }
  }
  return tables;
}

const CrcTables kCrc32c = make_tables(kCrc32cPolynomial), kCrc32 = make_tables(kCrc32Polynomial);

std::uint32_t crc_portable(Bytes bytes, std::uint32_t state, const CrcTables& tables) {
  std::size_t at = 0;
  for (; at + 8 <= bytes.size; at += 8) {
    const std::uint64_t word = load_le64(bytes.data + at) ^ state;
    state = 0;
    for (int k = 0; k < 8; k++) state ^= tables.byte[7 - k][word >> 8 * k & 255];
  }
  for (; at < bytes.size; at++) state = state >> 8 ^ tables.byte[0][(state ^ bytes.data[at]) & 255];
  return state;
}

}  // namespace

std::uint32_t crc32c(Bytes bytes, std::uint32_t checksum, [[maybe_unused]] Isa isa) noexcept {
#if defined(RF_AVX2)
  if (isa != Isa::portable) return ~crc32c_avx2(bytes, ~checksum, kCrc32c);
#endif
  return ~crc_portable(bytes, ~checksum, kCrc32c);
}

std::uint32_t crc32(Bytes bytes, [[maybe_unused]] Isa isa) noexcept {
  std::uint32_t state = ~0u;
#if defined(RF_AVX2)
  if (const std::size_t most = bytes.size / 64 * 64; most && isa != Isa::portable) {
    std::uint8_t folded[16];
    fold_crc32_avx2({bytes.data, most}, state, folded);
    state = crc_portable({folded, sizeof folded}, 0, kCrc32);
    bytes = {bytes.data + most, bytes.size - most};
  }
#endif
  return ~crc_portable(bytes, state, kCrc32);
}

}  // namespace rf::io
