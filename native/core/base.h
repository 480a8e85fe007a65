// The few types that every part of the native core shares.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#if defined(_MSC_VER)
#include <intrin.h>
#endif

// Helpers shared with the AVX2 files have internal linkage. Otherwise the linker could keep an
// AVX2 copy and hand it to the portable path.
#if defined(_MSC_VER)
#define RF_INLINE static __forceinline
#define RF_UNLIKELY(condition) (condition)
#define RF_PREFETCH(address) static_cast<void>(address)
#else
#define RF_INLINE static inline __attribute__((always_inline))
#define RF_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define RF_PREFETCH(address) __builtin_prefetch(address)
#endif

namespace rf {

enum class Status : int {
  ok,
  // Images
  unsupported,  // not a JPEG that the native decoder covers
  irregular,    // the header is covered, but the scan breaks the rules
  cut,          // the bytes end before the scan does
  bad_table,    // the seek table does not describe this scan
  // Plans
  bad_plan,
  too_large,  // an image between two operations is over the limit, however much memory is free
  out_of_memory,
  // Files and records
  os_error,
  missing,  // the source knows of no such bytes for this sample
  not_a_file,
  replaced,    // a file of many samples has changed, or cannot be opened any more (errno)
  oversized,   // more than kMaxEncodedBytes
  past_end,    // the record starts beyond the end of the file
  bad_magic,   // no frame starts here
  bad_order,   // the pieces of a split record are out of order
  bad_length,  // the frame runs over the one that follows
  short_data,  // the frame promises more bytes than remain
  bad_header,  // too short for an image header and its labels
  checksum,    // differs from what the .seek file recorded
};

// RecordIO's limit on a payload. It also lets a bit position fit in 32 bits.
constexpr std::size_t kMaxEncodedBytes = (std::size_t{1} << 29) - 1;

struct Bytes {
  const std::uint8_t* data = nullptr;
  std::size_t size = 0;
};

struct Rect {
  int top = 0, left = 0, height = 0, width = 0;
};

// Which kernels to run. Every choice gives the same bytes.
// `avx512` is that of Ice Lake, Zen 4 and later: with VBMI, VBMI2 and VNNI.
enum class Isa { portable, avx2, avx512, neon };
constexpr int kIsaCount = 4;

[[nodiscard]] Isa best_isa() noexcept;

// For a namespace with a struct `Kernels`: its table for each instruction set, and the choice. The
// arguments name the tables for AVX-512 and for NEON, which may be `kAvx2` and `kPortable`.
#if defined(RF_AVX2)
#define RF_DECLARE_KERNELS_WITH(wide, arm)                                     \
  extern const Kernels kPortable, kAvx2, kAvx512;                              \
  RF_INLINE const Kernels& kernels_for(Isa isa) {                              \
    return isa == Isa::portable ? kPortable : isa == Isa::avx2 ? kAvx2 : wide; \
  }
#elif defined(RF_NEON)
#define RF_DECLARE_KERNELS_WITH(wide, arm) \
  extern const Kernels kPortable, kNeon;   \
  RF_INLINE const Kernels& kernels_for(Isa isa) { return isa == Isa::neon ? arm : kPortable; }
#else
#define RF_DECLARE_KERNELS_WITH(wide, arm) \
  extern const Kernels kPortable;          \
  RF_INLINE const Kernels& kernels_for(Isa) { return kPortable; }
#endif
#define RF_DECLARE_KERNELS RF_DECLARE_KERNELS_WITH(kAvx2, kPortable)

RF_INLINE std::uint32_t load_le32(const std::uint8_t* p) {
  return std::uint32_t{p[0]} | std::uint32_t{p[1]} << 8 | std::uint32_t{p[2]} << 16 |
         std::uint32_t{p[3]} << 24;
}

RF_INLINE std::uint64_t load_le64(const std::uint8_t* p) {
  return load_le32(p) | std::uint64_t{load_le32(p + 4)} << 32;
}

RF_INLINE std::uint32_t load_be32(const std::uint8_t* p) {
  return std::uint32_t{p[0]} << 24 | std::uint32_t{p[1]} << 16 | std::uint32_t{p[2]} << 8 | p[3];
}

RF_INLINE std::uint64_t load_be64(const std::uint8_t* p) {
  std::uint64_t word;
  std::memcpy(&word, p, 8);
#if defined(_MSC_VER)
  return _byteswap_uint64(word);
#else
  static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);
  return __builtin_bswap64(word);
#endif
}

RF_INLINE void store_le32(std::uint8_t* p, std::uint32_t value) {
  for (int i = 0; i < 4; i++) p[i] = static_cast<std::uint8_t>(value >> 8 * i);
}

}  // namespace rf
