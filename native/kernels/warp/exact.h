// Pillow's bilinear and bicubic warps in its own doubles, and so to the last bit.
#pragma once

#include "kernels/warp/kernels.h"

namespace rf::warp {

// The level between `tap(0)` and `tap(1)`. `Real` is a double, or a vector of them.
template <bool Cubic, class Tap, class Real>
RF_INLINE Real interpolated(const Tap& tap, Real fraction) {
  const Real here = tap(0), next = tap(1);
  if constexpr (Cubic) {
    const Real before = tap(-1), after = tap(2), fall = before - here;
    const Real square = fall + fall + next - after, cube = here - before - next + after;
    return here + (next - before + (square + cube * fraction) * fraction) * fraction;
  } else {
    return here + (next - here) * fraction;
  }
}

}  // namespace rf::warp
