// The inner loops of blurs, once for each instruction set.
#pragma once

#include "core/base.h"
#include "kernels/filter/arithmetic.h"

namespace rf::filter {

// The right half of a symmetric filter: weights 0 to `radius`.
struct Weights {
  const float* at;
  int radius;
};

// One pass of a box blur over one channel. Taps lie `step` bytes apart, and may be outside the
// rows.
struct BoxPass {
  const std::uint8_t* in;
  std::uint8_t* out;
  std::ptrdiff_t stride, step;
  int height, width;
};

// Each makes `count` values in scratch memory, and may read and write 31 more. `rows` points to the
// centre of an array of rows, which reaches as far on both sides as the filter does.
struct Kernels {
  // Also reads the pixels before and after each row.
  void (*smooth)(const std::uint8_t* const* rows, int count, std::uint8_t* out);
  void (*blur_down)(const std::uint8_t* const* rows, Weights weights, int count, float* out);
  void (*blur_across)(const float* row, Weights weights, int count, std::uint8_t* out);
  void (*box)(BoxPass pass, Box box);
};

RF_DECLARE_KERNELS

}  // namespace rf::filter
