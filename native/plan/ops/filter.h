// The operations that mix each pixel with its neighbours.
#pragma once

#include "plan/ops/operation.h"

namespace rf::ops {

Factory make_sharpness;      // factor: 0 is Pillow's SMOOTH, and 1 changes nothing
Factory make_gaussian_blur;  // radius down, radius across, sigma; edges are reflected
Factory make_box_blur;       // sigma: Pillow's GaussianBlur, which is three boxes each way

}  // namespace rf::ops
