// The numbers of the operations that the MXNet and GluonCV layers add to the core's.
#pragma once

#include "plan/op.h"

namespace rf::mxnet {

// operations.h declares a factory for each.
// clang-format off
#define RF_MXNET_OPERATIONS(X)                                                    \
  X(luma) X(cv_resize) X(cv_affine) X(mx_brightness) X(mx_contrast)               \
  X(mx_saturation) X(mx_hue) X(mx_hls) X(mx_light) X(mx_signed)

// Every operation in the order of its number. `standardize` takes the arguments of `Standardizing`,
// and `float_resize` those of `FloatResize`.
#define RF_ALL_OPS(X) \
  RF_OPERATIONS(X) X(normalize) X(overwrite) X(stored) RF_MXNET_OPERATIONS(X) X(standardize) X(float_resize)
// clang-format on

#define RF_OP(name) name,
enum class AnyOp { RF_ALL_OPS(RF_OP) };
#undef RF_OP

static_assert(static_cast<int>(AnyOp::luma) == static_cast<int>(ops::Op::first_extension));

}  // namespace rf::mxnet
