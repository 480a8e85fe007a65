#include <algorithm>

#include "kernels/filter/kernels.h"

namespace rf::filter {
namespace {

constexpr int kRun = 32;  // a fixed count, which compilers vectorise

void smooth(const std::uint8_t* const* rows, int count, std::uint8_t* out) {
  const std::uint8_t *above = rows[-1], *row = rows[0], *below = rows[1];
  const auto column = [=](int x) { return above[x] + row[x] + below[x]; };
  for (int x = 0; x < count; x++)
    out[x] = smoothed(column(x - 1) + column(x) + column(x + 1), row[x]);
}

void blur_down(const std::uint8_t* const* rows, Weights weights, int count, float* out) {
  for (int x = 0; x < count; x += kRun) {
    float sums[kRun];
    for (int i = 0; i < kRun; i++) sums[i] = weights.at[0] * static_cast<float>(rows[0][x + i]);
    for (int t = 1; t <= weights.radius; t++) {
      const std::uint8_t *above = rows[-t] + x, *below = rows[t] + x;
      for (int i = 0; i < kRun; i++) {
        sums[i] = with_pair(sums[i], weights.at[t], static_cast<float>(above[i] + below[i]));
      }
    }
    std::copy_n(sums, kRun, out + x);
  }
}

void blur_across(const float* row, Weights weights, int count, std::uint8_t* out) {
  for (int x = 0; x < count; x += kRun) {
    const float* centre = row + x;
    float sums[kRun];
    for (int i = 0; i < kRun; i++) sums[i] = weights.at[0] * centre[i];
    for (int t = 1; t <= weights.radius; t++) {
      for (int i = 0; i < kRun; i++) {
        sums[i] = with_pair(sums[i], weights.at[t], centre[i - t] + centre[i + t]);
      }
    }
    std::transform(sums, sums + std::min(kRun, count - x), out + x, level_of);
  }
}

void box(BoxPass pass, Box box) {
  const std::ptrdiff_t beyond = (box.radius + 1) * pass.step;
  for (int y = 0; y < pass.height; y++) {
    for (int x = 0; x < pass.width; x += kRun) {
      const std::uint8_t* centre = pass.in + y * pass.stride + x;
      unsigned sums[kRun] = {};
      for (int t = -box.radius; t <= box.radius; t++) {
        for (int i = 0; i < kRun; i++) sums[i] += centre[t * pass.step + i];
      }
      std::uint8_t levels[kRun];
      for (int i = 0; i < kRun; i++)
        levels[i] = boxed(box, sums[i], centre[i - beyond] + centre[i + beyond]);
      std::copy_n(levels, kRun, pass.out + y * pass.stride + x);
    }
  }
}

}  // namespace

const Kernels kPortable{smooth, blur_down, blur_across, box};

}  // namespace rf::filter
