// The inner loops of warps, once for each instruction set.
#pragma once

#include "core/base.h"
#include "kernels/warp/arithmetic.h"

namespace rf::warp {

// Copies of the edge pixels on every side, so that no tap needs a check.
constexpr int kBorder = 2;

// A part of the input, with four bytes for each pixel so that one load fetches several taps.
struct Source {
  const std::uint8_t* pixels;  // the top left of the border
  int pitch;                   // in pixels
  Rect rect;                   // positions outside it get the fill
  int channels;
  std::uint8_t fill[4];
};

// The positions that a row of the output shows.
struct Positions {
  int *x, *y;
  int count;
};

using Sampler = void(const Source& source, Positions positions, std::uint8_t* const* rows);

// Makes one row of the output, which `row` gives, with no separate step for the positions.
using ExactSampler = void(const Source& source, const Matrix& matrix, Rect row,
                          std::uint8_t* const* rows);

// All rows are scratch memory: a kernel may read and write 15 pixels past their ends.
struct Kernels {
  // Interleaves four rows.
  void (*pack)(const std::uint8_t* const* rows, int count, std::uint8_t* pixels);
  // For the output's pixels from (left, y) on. The first ignores `matrix.w`.
  void (*locate_affine)(const Matrix& matrix, int left, int y, Positions positions);
  void (*locate_perspective)(const Matrix& matrix, int left, int y, Positions positions);
  Sampler *nearest, *bilinear, *bicubic;
  ExactSampler *exact_bilinear, *exact_bicubic;
};

RF_DECLARE_KERNELS

}  // namespace rf::warp
