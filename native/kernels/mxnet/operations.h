// The operations that give MXNet's pixels. Those on colour leave alpha alone.
#pragma once

#include "kernels/mxnet/arithmetic.h"
#include "kernels/output/transfer.h"
#include "plan/program.h"

namespace rf::ops {

// As OpenCV's `resize`: height, width, mxnet::Filter.
Factory make_cv_resize;
// As OpenCV's `warpAffine`: height, width, mxnet::Filter, the matrix of 6 from the output's pixels
// to the input's, whose centres are at whole numbers, and a fill for each channel.
Factory make_cv_affine;

// To one channel. As a plan's first operation, it makes a JPEG give its luma as it is stored.
Factory make_luma;

// These three take a factor, and what to add before truncating: a half rounds.
Factory make_mx_brightness;
Factory make_mx_contrast;
Factory make_mx_saturation;
Factory make_mx_hue;     // turns, from 0 to 1
Factory make_mx_hls;     // amounts for OpenCV's 8-bit hue, lightness and saturation
Factory make_mx_light;   // levels to add to red, green and blue, before truncating
Factory make_mx_signed;  // for each channel, a level to subtract; the bytes are then int8

// The operation `standardize`, which takes the place of `normalize`: mxnet::Formula, then a
// mxnet::Standard for each channel.
class Standardizing final : public Writer {
 public:
  Standardizing(Arguments& arguments, int channels);

  // Throws BadPlan unless the target is float32 or float16, by planes.
  void write(const Planes& image, const output::Target& target, Isa isa) const override;

 private:
  mxnet::Formula formula_;
  mxnet::Standard standards_[kMaxChannels] = {{0, 1, 0}, {0, 1, 0}, {0, 1, 0}, {0, 1, 0}};
};

}  // namespace rf::ops
