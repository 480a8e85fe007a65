#include <optional>

#include "kernels/mxnet/filters.h"
#include "kernels/mxnet/floats.h"
#include "kernels/mxnet/operations.h"

namespace rf::mxnet {
namespace {

// Goes down and then across, in floats, and hands each finished row to `take(y, row)`.
template <class AddRow, class Take>
void resize_plane(Axis& down, const Axis& across, const Kernels& kernels, AddRow add_row,
                  Take take) {
  std::vector<float> sums(across.inputs + across.taps + kTapSlack), row(across.outputs());
  for (int y = 0; y < down.outputs(); y++) {
    std::fill(sums.begin(), sums.end(), 0.f);
    for (int tap = 0; tap < down.taps; tap++) {
      const float weight = down.weight(tap, y);
      if (weight != 0) add_row(down.input(tap, y), weight, sums.data());
    }
    kernels.sum_across(sums.data(), across.view(), row.data());
    take(y, row.data());
  }
}

short fixed_weight(Axis& axis, int tap, int output) {
  return static_cast<short>(tap < axis.taps ? axis.weight(tap, output) * kWeightOne : 0);
}

class Resize final : public ops::Operation {
 public:
  Resize(Filter filter, Shape from, Shape to) : filter_(filter), from_(from), to_(to) {
    // OpenCV's own shortcut for halving rounds as its bilinear does.
    if (filter == Filter::area && from.height == 2 * to.height && from.width == 2 * to.width) {
      filter_ = Filter::bilinear;
    }
    is_average_ = averages(filter_, from.height, from.width, to.height, to.width);
  }

  Rect prepare(Rect wanted) override {
    down_.emplace(filter_, is_average_, from_.height, to_.height, wanted.top, wanted.height);
    across_.emplace(filter_, is_average_, from_.width, to_.width, wanted.left, wanted.width);
    if (!is_average_) {
      down_->quantize();
      across_->quantize();
    }
    across_->fold();
    return {down_->low, across_->low, down_->inputs, across_->inputs};
  }

  Planes apply(Planes in, ops::Context& context) override {
    const Kernels& kernels = kernels_for(context.isa);
    const Planes out = context.workspace.next({down_->outputs(), across_->outputs(), in.channels});
    if (!is_average_ && down_->taps <= 2) {
      blend(in, out, kernels);
      return out;
    }
    for (int c = 0; c < in.channels; c++) {
      resize_plane(
          *down_, *across_, kernels,
          [&](int y, float weight, float* sums) {
            kernels.add_levels(in.row(c, y), weight, in.width, sums);
          },
          [&](int y, const float* row) { kernels.round(row, out.width, out.row(c, y)); });
    }
    return out;
  }

 private:
  // Two taps at most, in OpenCV's fixed point. Rows that no output uses are never touched.
  void blend(const Planes& in, const Planes& out, const Kernels& kernels) {
    const std::size_t padded = (out.width + 15) / 16 * 16;
    std::vector<int> first(across_->first);
    first.resize(padded, across_->first.back());
    std::vector<short> weights(2 * padded), rows(2 * padded);
    for (int i = 0; i < 2 * out.width; i++) weights[i] = fixed_weight(*across_, i % 2, i / 2);
    const Pairs pairs{first.data(), weights.data(), out.width};
    std::vector<std::uint8_t> room(4 * padded);
    const std::uint8_t* layout = kernels.lay_out(pairs, room.data()) ? room.data() : nullptr;
    for (int c = 0; c < in.channels; c++) {
      int held[2] = {-1, -1};  // an even and an odd row of the input, already blended across
      const auto across = [&](int y) {
        short* row = rows.data() + y % 2 * padded;
        if (held[y % 2] != y) kernels.blend_across(in.row(c, y), pairs, layout, row);
        held[y % 2] = y;
        return row;
      };
      for (int y = 0; y < out.height; y++) {
        const short by[2] = {fixed_weight(*down_, 0, y), fixed_weight(*down_, 1, y)};
        const short* upper = across(down_->input(0, y));
        const short* lower = by[1] ? across(down_->input(1, y)) : upper;
        kernels.blend_down(upper, lower, by, out.width, out.row(c, y));
      }
    }
  }

  Filter filter_;
  bool is_average_;
  Shape from_, to_;
  std::optional<Axis> down_, across_;
};

}  // namespace

void resize(const FloatPlanes& in, const FloatPlanes& out, Filter filter, Isa isa) {
  const Kernels& kernels = kernels_for(isa);
  const bool is_average = averages(filter, in.height, in.width, out.height, out.width);
  Axis down(filter, is_average, in.height, out.height, 0, out.height);
  Axis across(filter, is_average, in.width, out.width, 0, out.width);
  across.fold();
  for (std::size_t c = 0; c < in.count; c++) {
    resize_plane(
        down, across, kernels,
        [&](int y, float weight, float* sums) {
          kernels.add_floats(in.row(c, down.low + y) + across.low, weight, across.inputs, sums);
        },
        [&](int y, const float* row) { std::copy_n(row, out.width, out.row(c, y)); });
  }
}

}  // namespace rf::mxnet

namespace rf::ops {

std::unique_ptr<Operation> make_cv_resize(Arguments& arguments, Shape& shape) {
  const Shape from = shape;
  shape.height = arguments.integer(1, kMaxSide);
  shape.width = arguments.integer(1, kMaxSide);
  return std::make_unique<mxnet::Resize>(arguments.choice(mxnet::Filter::lanczos4), from, shape);
}

}  // namespace rf::ops
