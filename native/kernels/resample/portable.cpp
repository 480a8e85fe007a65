#include <algorithm>

#include "kernels/resample/kernels.h"

namespace rf::resample {
namespace {

const int* weights_of(const Taps& taps, int output) {
  return taps.weights + static_cast<std::ptrdiff_t>(output) * taps.pitch;
}

void across(const Pass* channels, int count, const Taps& taps, std::uint8_t*) {
  for (const Pass* pass = channels; pass < channels + count; pass++) {
    for (int y = 0; y < pass->lines; y++) {
      for (int x = 0; x < taps.outputs; x++) {
        const std::uint8_t* in = pass->in + y * pass->in_stride + taps.first[x];
        const int* weights = weights_of(taps, x);
        int sum = kHalfLevel;
        for (int t = 0; t < taps.count[x]; t++) sum += in[t] * weights[t];
        pass->out[y * pass->out_stride + x] = level_of(sum);
      }
    }
  }
}

void down(const Pass& pass, const Taps& taps) {
  constexpr int kRun = 32;  // a fixed count, which compilers vectorise
  for (int y = 0; y < taps.outputs; y++) {
    const int* weights = weights_of(taps, y);
    for (int x = 0; x < pass.lines; x += kRun) {
      int sums[kRun];
      std::fill_n(sums, kRun, kHalfLevel);
      for (int t = 0; t < taps.count[y]; t++) {
        const std::uint8_t* in = pass.in + (taps.first[y] + t) * pass.in_stride + x;
        for (int i = 0; i < kRun; i++) sums[i] += in[i] * weights[t];
      }
      std::transform(sums, sums + kRun, pass.out + y * pass.out_stride + x, level_of);
    }
  }
}

}  // namespace

const Kernels kPortable{across, down};

}  // namespace rf::resample
