// AugMix's mixing: an image, blended with what several short plans make of it.
#pragma once

#include "plan/ops/operation.h"

namespace rf::ops {

// Libraries round the same mixture in different places.
enum class Mixing {
  summed,      // `share` of the image plus each branch times its weight, truncated once
  then_blend,  // the branches' weighted sum is truncated, and `share` of it blended into the image
  in_turn,     // each branch is blended, by its weight, into the mixture so far
};

constexpr int kMaxBranches = 1000;

// Mixing, share, the number of branches, and for each: its weight, the length of its plan, and that
// plan, which keeps the image's shape.
Factory make_mixture;

}  // namespace rf::ops
