// The resampler's inner loops, once for each instruction set.
#pragma once

#include "core/base.h"
#include "kernels/resample/arithmetic.h"

namespace rf::resample {

// The weights of one axis. Output i is the weighted sum of `count[i]` inputs from `first[i]` on.
struct Taps {
  int outputs = 0;
  int pitch = 0;  // weights stored for each output: even, and zero after `count[i]`
  const int *first = nullptr, *count = nullptr, *weights = nullptr;
};

// One channel. Rows are scratch memory: a kernel may read 64 bytes and write 32 past their ends.
struct Pass {
  const std::uint8_t* in;
  std::ptrdiff_t in_stride;
  std::uint8_t* out;
  std::ptrdiff_t out_stride;
  int lines;  // rows when going across, columns when going down
};

// A weight has 22 bits and a multiplier takes 16, so each is applied in two parts.
constexpr int kLowBits = 11;

RF_INLINE std::int16_t high_part(int weight) {
  return static_cast<std::int16_t>(weight >> kLowBits);
}

RF_INLINE std::int16_t low_part(int weight) {
  return static_cast<std::int16_t>(weight & ((1 << kLowBits) - 1));
}

// Going across takes four rows at a time, which share their weights.
struct Rows {
  const std::uint8_t* in[4];
  std::uint8_t* out[4];
};

RF_INLINE Rows rows_from(const Pass& pass, int top) {
  Rows rows;
  for (int i = 0; i < 4; i++) {
    const int y = top + i < pass.lines ? top + i : pass.lines - 1;
    rows.in[i] = pass.in + y * pass.in_stride;
    rows.out[i] = pass.out + y * pass.out_stride;
  }
  return rows;
}

// Room for any kernel's own layout of the taps.
RF_INLINE std::size_t layout_bytes(const Taps& taps) {
  return (static_cast<std::size_t>(taps.outputs) + 8) *
         (static_cast<std::size_t>(taps.pitch) + 16) * 8;
}

struct Kernels {
  void (*across)(const Pass* channels, int count, const Taps& taps, std::uint8_t* layout);
  void (*down)(const Pass& pass, const Taps& taps);
};

RF_DECLARE_KERNELS_WITH(kAvx512, kNeon)

}  // namespace rf::resample
