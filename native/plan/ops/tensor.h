// The operations in which torchvision's kernels for uint8 tensors differ from Pillow's. Its AugMix
// uses those even on a Pillow image.
#pragma once

#include "plan/ops/operation.h"

namespace rf::ops {

// A bilinear warp that keeps the size, rounds, and fades out at the image's edge: the matrix of 6,
// as `affine` takes it, whether there is a fill, and a fill for each channel.
Factory make_tensor_affine;
Factory make_tensor_saturation;  // factor: 0 is grey
Factory make_tensor_contrast;    // factor: 0 is the mean grey

}  // namespace rf::ops
