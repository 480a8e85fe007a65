// The operations that read each pixel from wherever a matrix says, as Pillow's `transform` does.
#pragma once

#include "plan/ops/operation.h"

namespace rf::ops {

// Both take the new height and width, resample::Filter, the matrix from the output's points to the
// input's by rows, and a fill for each channel.
Factory make_affine;       // a matrix of 6
Factory make_perspective;  // a matrix of 8; the ninth is 1
// As `make_perspective`, but slower and with no GPU kernel: it blends pixels exactly as Pillow
// does, where the others can be one level off.
Factory make_exact_warp;

}  // namespace rf::ops
