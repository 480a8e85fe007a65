// The pixels of GluonCV's SSD transform, whose colours are never rounded or clamped.
#pragma once

#include "kernels/mxnet/filters.h"
#include "kernels/output/transfer.h"
#include "plan/program.h"

namespace rf::ops {

// The operation `float_resize`, which ends a plan. It turns RGB levels into floats, lays them on an
// endless canvas of zeros, and resizes a window of that as OpenCV does. Only the rows and columns
// that show the image are worked on.
//
// Arguments: the window's top, left, height and width; the new height and width; mxnet::Filter;
// whether to mirror left to right; and for each channel, the weights of red, green and blue and a
// number to add.
class FloatResize final : public Writer {
 public:
  FloatResize(Arguments& arguments, Shape& shape);

  Rect needed(Shape) const override {
    return {down_.low, across_.low, down_.inputs, across_.inputs};
  }

  // `image` is that part. Throws BadPlan unless the target is float32, by planes.
  void write(const Planes& image, const output::Target& target, Isa isa) const override;

 private:
  // Of one axis, the run of outputs that the image reaches.
  struct Reach {
    Reach() = default;
    Reach(mxnet::Axis axis, int origin, int size, bool is_mirrored);

    int outputs() const { return static_cast<int>(first.size()); }

    int start = 0, taps = 0;
    int low = 0, inputs = 1;     // what is read of the image
    std::vector<int> first;      // counted from `taps` before `low`
    std::vector<float> weights;  // as in mxnet::Taps
  };

  Reach down_, across_;
  float colours_[12];
};

}  // namespace rf::ops
