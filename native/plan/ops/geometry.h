// The operations that move pixels.
#pragma once

#include "kernels/warp/arithmetic.h"
#include "plan/ops/operation.h"

namespace rf::ops {

enum class Padding { constant, edge, reflect, symmetric };

// Which of `size` inputs shows at `at`, which may lie outside them; -1 for the fill.
int padded_input(Padding padding, int size, int at);

// A warp to the nearest pixel that only shifts and scales.
std::unique_ptr<Operation> nearest_along_axes(Shape from, const warp::Matrix& matrix, Fill fill);

Factory make_crop;    // top, left, height, width
Factory make_pad;     // top, left, bottom, right, Padding, a fill for each channel
Factory make_resize;  // height, width, resample::Filter
// As `make_resize`, and then the top, bottom, left and right of the part to resize. They need not
// be whole, and lie at least 1 apart.
Factory make_resize_box;
// As `make_resize`, bilinear or bicubic, as torch resizes a uint8 tensor of 1 or 3 channels.
Factory make_tensor_resize;
Factory make_mirror_x;
Factory make_mirror_y;
Factory make_transpose;

}  // namespace rf::ops
