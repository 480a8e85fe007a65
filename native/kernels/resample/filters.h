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

inline int fixed_weight(double weight) {
  return static_cast<int>(weight * (1 << kWeightBits) + (weight < 0 ? -0.5 : 0.5));
}

}  // namespace rf::resample
