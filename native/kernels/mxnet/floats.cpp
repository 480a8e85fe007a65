#include "kernels/mxnet/floats.h"

namespace rf::mxnet {

void rotate(const FloatPlanes& in, const FloatPlanes& out, double cosine, double sine) noexcept {
  const double centre_x = (in.width - 1) / 2.0, centre_y = (in.height - 1) / 2.0;
  for (int y = 0; y < out.height; y++) {
    for (int x = 0; x < out.width; x++) {
      const double u = x - centre_x, v = y - centre_y;
      // One more than the position, so that truncating rounds down.
      const double across = u * cosine - v * sine + centre_x + 1;
      const double down = u * sine + v * cosine + centre_y + 1;
      if (!(across > 0 && across < in.width + 1 && down > 0 && down < in.height + 1)) {
        for (std::size_t c = 0; c < in.count; c++) out.row(c, y)[x] = 0;
        continue;
      }
      const int right = static_cast<int>(across), bottom = static_cast<int>(down);
      const auto phase_x = static_cast<float>(across - right);
      const auto phase_y = static_cast<float>(down - bottom);
      const float by_left = right > 0 ? 1 - phase_x : 0, by_right = right < in.width ? phase_x : 0;
      const float by_top = bottom > 0 ? 1 - phase_y : 0,
                  by_bottom = bottom < in.height ? phase_y : 0;
      const int x0 = most(right - 1, 0), x1 = least(right, in.width - 1);
      const int y0 = most(bottom - 1, 0), y1 = least(bottom, in.height - 1);
      for (std::size_t c = 0; c < in.count; c++) {
        const float *upper = in.row(c, y0), *lower = in.row(c, y1);
        out.row(c, y)[x] = (upper[x0] * by_left + upper[x1] * by_right) * by_top +
                           (lower[x0] * by_left + lower[x1] * by_right) * by_bottom;
      }
    }
  }
}

void turn_hue(const FloatPlanes& image, double turns, Isa isa) noexcept {
  for (int y = 0; y < image.height; y++) {
    float* const rows[] = {image.row(0, y), image.row(1, y), image.row(2, y)};
    kernels_for(isa).turn_float_hue(rows, image.width, static_cast<float>(6 * turns));
  }
}

}  // namespace rf::mxnet
