#include "kernels/mxnet/filters.h"

#include <cmath>

namespace rf::mxnet {
namespace {

constexpr double kPi = 3.14159265358979323846;

// Keys' cubic, with the slope of -3/4 that OpenCV gives it.
float cubic(float distance) {
  if (distance <= 1) return (1.25f * distance - 2.25f) * distance * distance + 1;
  return ((-0.75f * distance + 3.75f) * distance - 6) * distance + 3;
}

void weigh_lanczos(float phase, float* weights) {
  double values[8], total = 0;
  for (int tap = 0; tap < 8; tap++) {
    const double angle = (phase + 3.0 - tap) * kPi;
    total += values[tap] =
        std::fabs(angle) < 1e-6 ? 0.25 : std::sin(angle) * std::sin(angle / 4) / (angle * angle);
  }
  for (int tap = 0; tap < 8; tap++) weights[tap] = static_cast<float>(values[tap] / total);
}

}  // namespace

int taps_of(Filter filter) {
  return filter == Filter::nearest    ? 1
         : filter == Filter::cubic    ? 4
         : filter == Filter::lanczos4 ? 8
                                      : 2;
}

void weigh(Filter filter, float phase, float* weights) {
  if (filter == Filter::lanczos4) return weigh_lanczos(phase, weights);
  if (filter == Filter::nearest) {
    weights[0] = 1;
  } else if (filter == Filter::cubic) {
    for (int tap = 0; tap < 4; tap++) weights[tap] = cubic(std::fabs(phase + 1 - tap));
  } else {
    weights[0] = 1 - phase;
    weights[1] = phase;
  }
}

bool averages(Filter filter, int height, int width, int new_height, int new_width) {
  return filter == Filter::area && new_height <= height && new_width <= width;
}

Axis::Axis(Filter filter, bool is_average, int size, int new_size, int start, int count)
    : first(count) {
  // Dividing twice, as OpenCV does, decides the ties of `nearest`.
  const double growth = static_cast<double>(new_size) / size, scale = 1 / growth;
  taps = is_average ? (size + new_size - 1) / new_size + (size % new_size != 0) : taps_of(filter);
  weights.resize(static_cast<std::size_t>(taps) * count);
  for (int i = 0; i < count; i++) {
    const int output = start + i;
    const double edge = output * scale;
    if (is_average) {
      first[i] = static_cast<int>(edge + 1e-3);
      for (int tap = 0; tap < taps; tap++) {
        const double from = first[i] + tap,
                     share = least(edge + scale, from + 1) - most(edge, from);
        weight(tap, i) = share > 1e-3 ? static_cast<float>(share / scale) : 0;
      }
      continue;
    }
    int pixel = static_cast<int>(edge);
    float phase = 0, own[8];
    if (filter == Filter::area) {
      phase = most(static_cast<float>(output + 1 - (pixel + 1) * growth), 0.f);
      phase -= std::floor(phase);
    } else if (filter != Filter::nearest) {
      const auto centre = static_cast<float>((output + 0.5) * scale - 0.5);
      pixel = static_cast<int>(std::floor(centre));
      phase = centre - static_cast<float>(pixel);
    }
    first[i] = pixel - (taps - 1) / 2;
    weigh(filter, phase, own);
    for (int tap = 0; tap < taps; tap++) weight(tap, i) = own[tap];
  }
  low = clamped(first.front(), 0, size - 1);
  inputs = clamped(first.back() + taps - 1, 0, size - 1) - low + 1;
  for (int& input : first) input -= low;
}

void Axis::quantize() {
  for (float& value : weights) value = whole(value * kWeightOne) / kWeightOne;
}

void Axis::fold() {
  std::vector<float> folded;
  for (int i = 0; i < outputs(); i++) {
    if (first[i] >= 0 && first[i] + taps <= inputs) continue;
    folded.assign(taps, 0);
    const int start = input(0, i);
    for (int tap = 0; tap < taps; tap++) folded[input(tap, i) - start] += weight(tap, i);
    for (int tap = 0; tap < taps; tap++) weight(tap, i) = folded[tap];
    first[i] = start;
  }
}

}  // namespace rf::mxnet
