// The shapes of Pillow's filters, to the last bit. Needs a compiler that does not fuse multiplies
// and adds.
#pragma once

#include <cmath>

#include "kernels/resample/arithmetic.h"

namespace rf::resample {

constexpr double kPi = 3.14159265358979323846;

inline double reach_of(Filter filter) {
  return filter == Filter::lanczos   ? 3
         : filter == Filter::bicubic ? 2
         : filter == Filter::box     ? 0.5
                                     : 1;
}

inline double sinc(double x) { return x == 0 ? 1 : std::sin(x * kPi) / (x * kPi); }

inline double response(Filter filter, double distance) {
  const double x = std::abs(distance);
  switch (filter) {
    case Filter::bicubic:  // Keys' cubic with a = -0.5
      if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
      return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
    case Filter::lanczos:
      return distance >= -3 && distance < 3 ? sinc(x) * sinc(x / 3) : 0;
    case Filter::box:
      return distance > -0.5 && distance <= 0.5;
    case Filter::hamming:  // whose constants are floats in Pillow
      return x == 0 ? 1 : x < 1 ? sinc(x) * (0.54f + 0.46f * std::cos(x * kPi)) : 0;
    default:
      return x < 1 ? 1 - x : 0;
  }
}

// Lanczos' responses at evenly spaced distances, with two sines in all and not two for each.
class LanczosEstimate {
 public:
  static constexpr int kMaxTaps = 64;  // up to which the error is under 1e-11

  explicit LanczosEstimate(double step)
      : step_(step), step_sine_(std::sin(step * kPi / 3)), step_cosine_(std::cos(step * kPi / 3)) {}

  void fill(double distance, int count, double* responses) const {
    double sine = std::sin(distance * kPi / 3), cosine = std::cos(distance * kPi / 3);
    for (int t = 0; t < count; t++) {
      const double x = distance + t * step_, square = sine * sine;
      // sin(3a) = sin(a) (3 - 4 sin^2(a)). Near zero, the division would magnify the error.
      responses[t] = std::abs(x) < 0.01 || std::abs(x) >= 3
                         ? response(Filter::lanczos, x)
                         : square * (3 - 4 * square) * (3 / (kPi * kPi)) / (x * x);
      const double next_sine = sine * step_cosine_ + cosine * step_sine_;
      cosine = cosine * step_cosine_ - sine * step_sine_;
      sine = next_sine;
    }
  }

 private:
  double step_, step_sine_, step_cosine_;
};

inline int fixed_weight(double weight) {
  return static_cast<int>(weight * (1 << kWeightBits) + (weight < 0 ? -0.5 : 0.5));
}

}  // namespace rf::resample
