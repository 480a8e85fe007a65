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

// Each makes `count` values in scratch memory, and may read and write 31 more. `rows` points to the
// centre of an array of rows, which reaches as far on both sides as the filter does.
struct Kernels {
  // Also reads the pixels before and after each row.
  void (*smooth)(const std::uint8_t* const* rows, int count, std::uint8_t* out);
  void (*blur_down)(const std::uint8_t* const* rows, Weights weights, int count, float* out);
  void (*blur_across)(const float* row, Weights weights, int count, std::uint8_t* out);
  void (*box)(const std::uint8_t* const* rows, Box box, int count, std::uint8_t* out);
};

RF_DECLARE_KERNELS

}  // namespace rf::filter
