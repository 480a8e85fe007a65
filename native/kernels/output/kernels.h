// The inner loops that move rows between planes and a caller's memory, once for each instruction
// set.
#pragma once

#include "core/base.h"
#include "kernels/output/arithmetic.h"

namespace rf::output {

// A multiple of the vector width and of every channel count.
constexpr int kPeriod = 24;

// The scale and bias of each value in a row, repeating.
struct Pattern {
  float scale[kPeriod], bias[kPeriod];
};

struct Rows {
  const std::uint8_t* levels;
  std::ptrdiff_t stride;
  int height;
  std::size_t count;  // of the levels in each
};

struct Kernels {
  // Writes exactly `count` floats of `dtype` for each row, with no gaps.
  void (*convert)(Rows rows, const Pattern& pattern, Dtype dtype, void* out);
  // Both touch exactly 3 * count bytes of `pixels`.
  void (*interleave3)(const std::uint8_t* const* rows, int count, std::uint8_t* pixels);
  void (*separate3)(const std::uint8_t* pixels, int count, std::uint8_t* const* rows);
  // `noise_at` for `count` indices from `first` on. May write 7 more.
  void (*noise)(unsigned key, unsigned first, int count, float* out);
  // `table[levels[step * i]]` for each `i` below `count`.
  void (*look_up)(const std::uint8_t* levels, std::size_t step, std::size_t count,
                  const float* table, float* out);
  // Makes what `convert` or `look_up` wrote visible to other threads.
  void (*flush)();
};

RF_DECLARE_KERNELS_WITH(kAvx2, kNeon)

}  // namespace rf::output
