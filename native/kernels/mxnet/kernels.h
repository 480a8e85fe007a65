// The inner loops of MXNet's operations, once for each instruction set.
#pragma once

#include "core/base.h"
#include "kernels/mxnet/arithmetic.h"

namespace rf::mxnet {

// A bilinear resize across: output i blends inputs `first[i]` and the next. Both arrays go on, with
// their last values, to a multiple of 16 outputs.
struct Pairs {
  const int* first;
  const short* weights;  // two for each output
  int count;
};

// Any other resize across: output i sums `weights[tap * count + i] * in[first[i] + tap]`.
// `first` only rises or only falls, and `in` goes on for kTapSlack values past the last tap.
struct Taps {
  const int* first;
  const float* weights;
  int count, taps;
};

constexpr int kTapSlack = 16;

// Part of a warp's input, with four bytes for each pixel, inside a border of the fill.
struct Packed {
  const std::uint32_t* pixels;
  int height, width;  // with the border
};

// Output i of a row shows the point (xs[i] + x, ys[i] + y) of the packed image, in fixed point.
struct Line {
  const int *xs, *ys;
  int x, y, count;
};

using Rows = std::uint8_t* const*;

// Rows of bytes are scratch memory: a kernel may read and write 31 past their ends.
struct Kernels {
  // `layout` has 4 bytes for each of the pairs. This fills it, once for all rows.
  bool (*lay_out)(const Pairs& pairs, std::uint8_t* layout);
  // `layout` is null if `lay_out` gave false. Writes a multiple of 16 values.
  void (*blend_across)(const std::uint8_t* row, const Pairs& pairs, const std::uint8_t* layout,
                       short* out);
  void (*blend_down)(const short* upper, const short* lower, const short* weights, int count,
                     std::uint8_t* out);
  // Both add `weight` times a row to `sums`.
  void (*add_levels)(const std::uint8_t* row, float weight, int count, float* sums);
  void (*add_floats)(const float* row, float weight, int count, float* sums);
  void (*sum_across)(const float* row, const Taps& taps, float* out);
  void (*sum_down)(const float* const* rows, const float* weights, int taps, int count, float* out);
  // `matrix` has a row of three weights and a number to add for each result.
  void (*recolour)(Rows rgb, int count, const float* matrix, float* red, float* green, float* blue);
  void (*round)(const float* row, int count, std::uint8_t* out);

  void (*pack)(Rows rows, int count, std::uint32_t* pixels);
  // These write all four rows. `weights` has `taps` for each phase.
  void (*warp_bilinear)(const Packed& source, const Line& line, Rows out);
  void (*warp_any)(const Packed& source, const Line& line, const float* weights, int taps,
                   Rows out);

  std::uint64_t (*sum)(const std::uint8_t* row, int count);
  // Both truncate `level * factor + base`. The second adds `1 - factor` of the pixel's grey.
  void (*stretch)(std::uint8_t* row, int count, float factor, float base);
  void (*saturate)(Rows rgb, int count, float factor, float base);
  void (*turn_hue)(Rows rgb, int count, float sixths);
  void (*turn_float_hue)(float* const* rgb, int count, float sixths);
  void (*shift_hls)(Rows rgb, int count, int hue, int lightness, int saturation);
  // Adds, clamps to `low` .. `low + 255`, and keeps the low byte.
  void (*add)(std::uint8_t* row, int count, int amount, int low);

  // All three write exactly `count` values, which other threads see after `flush`.
  void (*put)(const float* row, int count, float* out);
  void (*to_float32)(const std::uint8_t* row, int count, Formula formula, Standard by, float* out);
  void (*to_float16)(const std::uint8_t* row, int count, Formula formula, Standard by,
                     std::uint16_t* out);
  void (*flush)();
};

RF_DECLARE_KERNELS

}  // namespace rf::mxnet
