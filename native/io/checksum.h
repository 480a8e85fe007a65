// CRC-32C, the checksum of the .seek format, and CRC-32, that of PNG and zip.
#pragma once

#include "core/base.h"

namespace rf::io {

// Continues `checksum`, which is 0 for no bytes, over `bytes`.
[[nodiscard]] std::uint32_t crc32c(Bytes bytes, std::uint32_t checksum, Isa isa) noexcept;

[[nodiscard]] std::uint32_t crc32(Bytes bytes, Isa isa) noexcept;

// What the kernels share. They work on the bare register, without the two inversions.
constexpr std::uint32_t kCrc32cPolynomial = 0x82F63B78, kCrc32Polynomial = 0xEDB88320;
constexpr std::size_t kCrcBlock = 512;

struct CrcTables {
  std::uint32_t byte[8][256];   // the effect of a byte that 0 to 7 more follow
  std::uint32_t block[4][256];  // the effect of kCrcBlock zeros on each byte of the register
};

std::uint32_t crc32c_avx2(Bytes bytes, std::uint32_t state, const CrcTables& tables);
// Makes 16 bytes that have the CRC-32 of `bytes` from a register of 0. Their size is a multiple
// of 64.
void fold_crc32_avx2(Bytes bytes, std::uint32_t state, std::uint8_t* folded);

}  // namespace rf::io
