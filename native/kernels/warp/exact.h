// Pillow's bilinear and bicubic warps in its own doubles, and so to the last bit.
//
// `Levels` has a double for each of a pixel's four channels: `load` makes them from
// four bytes, and `clamped` truncates them into the bytes of a little-endian word.
#pragma once

#include "kernels/warp/kernels.h"

namespace rf::warp {
namespace {  // each instruction set compiles its own

// Between `tap(0)` and `tap(1)`. Shears and shifts have whole positions along one axis.
template <bool Cubic, class Tap>
RF_INLINE auto interpolated(const Tap& tap, double fraction) {
  const auto here = tap(0);
  if (fraction == 0) return here;
  const auto next = tap(1);
  if constexpr (Cubic) {
    const auto before = tap(-1), after = tap(2);
    const auto fall = before - here;
    const auto square = fall + fall + next - after, cube = here - before - next + after;
    return here + (next - before + (square + cube * fraction) * fraction) * fraction;
  } else {
    return here + (next - here) * fraction;
  }
}

template <class Levels, bool Cubic>
void sample_exactly(const Source& given, const Matrix& by, Rect row, std::uint8_t* const* rows) {
  // Copies, which the stores of bytes cannot be thought to change.
  const Source source = given;
  const Matrix matrix = by;
  std::uint8_t* const out[] = {rows[0], rows[1], rows[2], rows[3]};
  const Rect rect = source.rect;
  const bool is_affine = matrix.w.by_x == 0 && matrix.w.by_y == 0;
  for (int i = 0; i < row.width; i++) {
    const auto of = [&](const Plane& plane) {
      return height_at(plane, row.left + i + 0.5, row.top + 0.5);
    };
    double x = of(matrix.x), y = of(matrix.y);
    if (!is_affine) x /= of(matrix.w), y /= of(matrix.w);
    std::uint32_t levels = load_le32(source.fill);
    if (x >= rect.left && x < rect.left + rect.width && y >= rect.top &&
        y < rect.top + rect.height) {
      x -= 0.5, y -= 0.5;
      const int left = x < 0 ? -1 : static_cast<int>(x), top = y < 0 ? -1 : static_cast<int>(y);
      const std::ptrdiff_t pitch = source.pitch;
      const std::uint8_t* const pixel =
          source.pixels + 4 * ((top - rect.top + kBorder) * pitch + left - rect.left + kBorder);
      const auto along = [&](int down) {
        const auto tap = [&](int across) {
          return Levels::load(pixel + 4 * (down * pitch + across));
        };
        return interpolated<Cubic>(tap, x - left);
      };
      levels = Levels::clamped(interpolated<Cubic>(along, y - top));
    }
    for (int c = 0; c < 4; c++) {
      if (c < source.channels) out[c][i] = static_cast<std::uint8_t>(levels >> 8 * c);
    }
  }
}

}  // namespace
}  // namespace rf::warp
