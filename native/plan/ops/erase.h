// Erasing a rectangle: among the levels, or among the normalised values.
#pragma once

#include "kernels/output/transfer.h"
#include "plan/op.h"
#include "plan/ops/operation.h"

namespace rf::ops {

// Top, left, height, width, the key of the noise or 0 for none, then a level for each channel.
// Noise is added to the level, truncated and wrapped, as a cast to uint8 does in torch.
Factory make_erase;

// The same arguments, with normalised values in place of levels.
output::Patch read_patch(Arguments& arguments, Shape shape);

// A patch is written last, so the operations that come after it are applied to it instead. Only
// mirrors and another `normalize` can be.
void follow(output::Patch& patch, Op op, Shape shape);
void rescale(output::Patch& patch, const output::Scaling& from, const output::Scaling& to);

}  // namespace rf::ops
