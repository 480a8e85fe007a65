// The PNG decoder's inner loops, once for each instruction set.
#pragma once

#include "core/base.h"

namespace rf::png {

enum Filter { kNone, kSub, kUp, kAverage, kPaeth };

constexpr int kBandRows = 32;
// A kernel may touch this many bytes before and after each row, and kBandRows rows in any case.
constexpr std::size_t kRowMargin = 320;

// Rows that are unfiltered together.
struct Band {
  const std::uint8_t* filtered;  // each row starts with its filter, which is valid
  std::size_t filtered_stride;
  std::uint8_t* out;  // the row above lies one stride before this
  std::size_t out_stride;
  int rows;
  std::size_t bytes;  // that are wanted of each row
  std::size_t step;   // from a byte to its neighbour on the left: 1 to 8
};

constexpr std::uint32_t kAdlerModulus = 65521;

struct Kernels {
  void (*unfilter)(const Band& band);
  // Continues zlib's checksum, which is 1 for no bytes.
  std::uint32_t (*adler32)(Bytes bytes, std::uint32_t checksum);
};

RF_DECLARE_KERNELS

}  // namespace rf::png
