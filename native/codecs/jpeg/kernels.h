// The decoder's inner loops, once for each instruction set.
#pragma once

#include "codecs/jpeg/arithmetic.h"
#include "codecs/jpeg/bands.h"
#include "codecs/jpeg/pair.h"
#include "codecs/jpeg/scanner.h"
#include "codecs/jpeg/vector_scanner.h"
#include "core/planes.h"

namespace rf::jpeg {

struct Plane {
  std::uint8_t* origin;
  std::ptrdiff_t stride;
  int block_side = 8;  // the samples that a block gives each way: 8, or 4, 2 or 1 for a draft
};

// Blocks that lie side by side in the image. Each MCU has one of them, or two if `is_paired`.
struct BlockRow {
  std::int16_t* coefficients;
  int count, mcu_coefficients;
  bool is_paired;
  const std::int16_t* quantisers;
  std::uint8_t* pixels;
  std::ptrdiff_t stride;
};

RF_INLINE std::int16_t* block_of(const BlockRow& row, int n) {
  return row.coefficients + (n >> row.is_paired) * row.mcu_coefficients + 64 * (n & row.is_paired);
}

// Rows of pixels are scratch memory: a kernel may run up to 32 bytes past their ends.
struct Kernels {
  // Copies `size` bytes without stuffed zeros and restart markers, and returns how many remain.
  // It may read up to `readable` bytes, and write 64 more than it keeps.
  std::size_t (*unstuff)(const std::uint8_t* from, std::size_t size, std::size_t readable,
                         std::uint8_t* out);
  // These two are null where vectors do not help.
  void (*scan_vectors)(VectorScanner& scanner, LaneSet busy);
  LaneSet (*run_vectors)(Lanes& lanes, LaneSet busy);
  int least_vector_lanes;  // above kScalarLanes. With fewer busy, `run_lanes` is quicker
  int (*run_lanes)(Lanes& lanes);
  int (*run_pair)(Lanes& lanes, int first, int second);
  int (*run_scanner)(Scanner& scanner);
  bool (*run_band)(Band& band, std::uint64_t* masks, std::int16_t* blocks, int count);
  // Leaves the coefficients zeroed for the next segment. False if a block `overflows`.
  bool (*inverse_dct)(const BlockRow& blocks);
  // The same, for blocks of 4 or 2 samples each way.
  bool (*reduced_dct)(const BlockRow& blocks, int side);
  // Makes 2 * count pixels, reading one sample before the rows and one after.
  void (*upsample)(const std::uint8_t* nearer, const std::uint8_t* farther, int count,
                   Rounding rounding, std::uint8_t* out);
  // Turns Y, Cb and Cr into R, G and B in place.
  void (*to_rgb)(const Planes& image);
};

RF_DECLARE_KERNELS_WITH(kAvx512, kNeon)

// Turns blocks into `side` samples each way, and zeroes their coefficients. False if damage has
// made a block overflow, so that only libjpeg itself can tell what it shows.
[[nodiscard]] bool transform_blocks(const Kernels& kernels, const BlockRow& blocks, int side);

// Red's and blue's factors without their whole parts, in units of 2^-15. They lose a bit, but round
// as the full ones do for all 256 inputs.
constexpr std::int16_t kRedRest = 13173, kBlueRest = -7471;

// Calls `convert` with the three planes' rows, and their width.
template <class Convert>
RF_INLINE void by_rows(const Planes& given, Convert convert) {
  const Planes image = given;  // a copy, which the stores cannot alias
  for (std::ptrdiff_t y = 0, at = 0; y < image.height; y++, at += image.stride) {
    convert(image.plane[0] + at, image.plane[1] + at, image.plane[2] + at, image.width);
  }
}

// `copy(in, to)` copies `Width` bytes, and gives the place of the first 0xFF among them, or
// `Width`.
template <std::size_t Width, class Copy>
RF_INLINE std::size_t unstuff_by(const std::uint8_t* from, std::size_t size, std::uint8_t* out,
                                 Copy copy) {
  std::size_t kept = 0;
  for (std::size_t at = 0; at < size;) {
    const std::size_t plain = copy(from + at, out + kept);
    if (plain >= size - at) return kept + size - at;
    if (plain == Width) {
      at += Width;
      kept += Width;
    } else {
      at += plain + 2;
      kept += plain + (at <= size && from[at - 1] == 0);
    }
  }
  return kept;
}

// Other vectors do little or nothing for these, so more than one table has them.
int run_lanes_portable(Lanes& lanes);
int run_pair_portable(Lanes& lanes, int first, int second);
int run_scanner_portable(Scanner& scanner);
bool run_band_portable(Band& band, std::uint64_t* masks, std::int16_t* blocks, int count);
bool reduced_dct_portable(const BlockRow& blocks, int side);
bool reduced_dct_avx2(const BlockRow& blocks, int side);
int run_lanes_avx2(Lanes& lanes);
int run_pair_avx2(Lanes& lanes, int first, int second);
int run_scanner_avx2(Scanner& scanner);
bool run_band_avx2(Band& band, std::uint64_t* masks, std::int16_t* blocks, int count);

}  // namespace rf::jpeg
