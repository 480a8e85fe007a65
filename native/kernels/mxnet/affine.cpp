#include "kernels/mxnet/filters.h"
#include "kernels/mxnet/operations.h"

namespace rf::mxnet {
namespace {

// OpenCV rounds the part of a position that the column gives apart from the part that the row does.
struct Coordinate {
  double by_x, by_y, offset;
  std::vector<int> of_column, of_row;

  // The first and the count of the pixels, of `size`, that `wanted` reads. Positions then count
  // from the border before that first one.
  std::pair<int, int> prepare(Rect wanted, int taps, int size) {
    const auto fixed = [](double value) {
      return static_cast<int>(std::lrint(clamped(value * (1 << kPositionBits), -0x1p29, 0x1p29)));
    };
    const int half = 1 << (kPositionBits - 1 - (taps == 1 ? 0 : kPhaseBits));
    for (int x = 0; x < wanted.width; x++) of_column.push_back(fixed(by_x * (wanted.left + x)));
    for (int y = 0; y < wanted.height; y++) {
      of_row.push_back(fixed(by_y * (wanted.top + y) + offset) + half);
    }
    const int low =
        least(of_column.front(), of_column.back()) + least(of_row.front(), of_row.back());
    const int high =
        most(of_column.front(), of_column.back()) + most(of_row.front(), of_row.back());
    const int first = clamped((low >> kPositionBits) - (taps - 1) / 2, 0, size - 1);
    const int last = clamped((high >> kPositionBits) + taps / 2, 0, size - 1);
    for (int& position : of_row) position += (taps - first) * (1 << kPositionBits);
    of_column.resize(wanted.width + 8);
    return {first, last - first + 1};
  }
};

class Affine final : public ops::Operation {
 public:
  Affine(Shape from, Filter filter, Coordinate x, Coordinate y, ops::Fill fill)
      : from_(from),
        filter_(filter),
        taps_(taps_of(filter)),
        x_(std::move(x)),
        y_(std::move(y)),
        fill_(fill) {}

  Rect prepare(Rect wanted) override {
    wanted_ = wanted;
    const auto [top, height] = y_.prepare(wanted, taps_, from_.height);
    const auto [left, width] = x_.prepare(wanted, taps_, from_.width);
    return {top, left, height, width};
  }

  Planes apply(Planes in, ops::Context& context) override {
    const Kernels& kernels = kernels_for(context.isa);
    const Packed source = pack(in, kernels, context.workspace);
    const Planes out = context.workspace.next({wanted_.height, wanted_.width, in.channels});
    float weights[kPhases * 8];
    for (int phase = 0; phase < kPhases; phase++) {
      weigh(filter_, static_cast<float>(phase) / kPhases, weights + phase * taps_);
    }
    std::vector<std::uint8_t> unused(out.width + kSlack);
    for (int y = 0; y < out.height; y++) {
      std::uint8_t* rows[4];
      for (int c = 0; c < 4; c++) rows[c] = c < out.channels ? out.row(c, y) : unused.data();
      const Line line{x_.of_column.data(), y_.of_column.data(), x_.of_row[y], y_.of_row[y],
                      out.width};
      if (taps_ == 2) {
        kernels.warp_bilinear(source, line, rows);
      } else {
        kernels.warp_any(source, line, weights, taps_, rows);
      }
    }
    return out;
  }

 private:
  // A tap outside the needed part is outside the image too, so the border can be the fill.
  Packed pack(const Planes& in, const Kernels& kernels, Workspace& workspace) const {
    const int height = in.height + 2 * taps_, width = in.width + 2 * taps_;
    auto* pixels =
        reinterpret_cast<std::uint32_t*>(workspace.scratch(std::size_t{4} * height * width));
    const std::uint32_t fill = load_le32(fill_.data());
    std::uint32_t* filled_to = pixels;
    for (int y = 0; y < in.height; y++) {
      std::uint8_t* rows[4];
      for (int c = 0; c < 4; c++) rows[c] = in.row(c < in.channels ? c : 0, y);
      std::uint32_t* start = pixels + (y + taps_) * width + taps_;
      std::fill(filled_to, start, fill);
      kernels.pack(rows, in.width, start);
      filled_to = start + in.width;
    }
    std::fill(filled_to, pixels + height * width, fill);
    return {pixels, height, width};
  }

  Shape from_;
  Filter filter_;
  int taps_;
  Coordinate x_, y_;
  ops::Fill fill_;
  Rect wanted_;
};

}  // namespace
}  // namespace rf::mxnet

namespace rf::ops {

std::unique_ptr<Operation> make_cv_affine(Arguments& arguments, Shape& shape) {
  const Shape from = shape;
  if (from.height > mxnet::kMaxWarpSide || from.width > mxnet::kMaxWarpSide) throw BadPlan{};
  shape.height = arguments.integer(1, mxnet::kMaxWarpSide);
  shape.width = arguments.integer(1, mxnet::kMaxWarpSide);
  const auto filter = arguments.choice(mxnet::Filter::lanczos4);
  const auto next = [&] { return arguments.real(-1e100, 1e100); };
  const mxnet::Coordinate x{next(), next(), next(), {}, {}}, y{next(), next(), next(), {}, {}};
  return std::make_unique<mxnet::Affine>(from, filter, x, y, arguments.fill(shape.channels));
}

}  // namespace rf::ops
