#include "kernels/mxnet/float_resize.h"

namespace rf::ops {
namespace {

// Keeps every sum finite, and so the same from each kernel.
constexpr double kMaxColour = 1e15;

}  // namespace

FloatResize::Reach::Reach(mxnet::Axis axis, int origin, int size, bool is_mirrored)
    : taps(axis.taps) {
  axis.fold();
  const int base = origin + axis.low;
  const int from = std::max(base, 0), to = std::min(base + axis.inputs, size);
  const auto first_from = [&](int input) {
    const auto found = std::lower_bound(axis.first.begin(), axis.first.end(), input - base);
    return static_cast<int>(found - axis.first.begin());
  };
  const int begin = first_from(from - taps + 1), end = first_from(to), count = end - begin;
  if (from >= to || count <= 0) return;
  low = from;
  inputs = to - from;
  start = is_mirrored ? axis.outputs() - end : begin;
  first.resize(count);
  weights.resize(first.size() * taps);
  for (int i = 0; i < count; i++) {
    const int output = is_mirrored ? end - 1 - i : begin + i;
    first[i] = base + axis.first[output] - low + taps;
    for (int tap = 0; tap < taps; tap++) weights[tap * first.size() + i] = axis.weight(tap, output);
  }
}

FloatResize::FloatResize(Arguments& arguments, Shape& shape) {
  const int top = arguments.integer(-kMaxSide, kMaxSide);
  const int left = arguments.integer(-kMaxSide, kMaxSide);
  const auto side = [&] { return arguments.integer(1, kMaxSide); };
  const int rows = side(), columns = side(), height = side(), width = side();
  const auto filter = arguments.choice(mxnet::Filter::lanczos4);
  const bool is_mirrored = arguments.integer(0, 1);
  for (float& value : colours_) value = static_cast<float>(arguments.real(-kMaxColour, kMaxColour));
  if (shape.channels != 3 || !arguments.empty()) throw BadPlan{};
  const bool averages = mxnet::averages(filter, rows, columns, height, width);
  down_ = {{filter, averages, rows, height, 0, height}, top, shape.height, false};
  across_ = {{filter, averages, columns, width, 0, width}, left, shape.width, is_mirrored};
  shape = {height, width, 3};
}

// Across first, so that a row which several outputs use pays for the dear pass once.
void FloatResize::write(const Planes& image, const output::Target& target, Isa isa) const {
  if (target.interleaved || target.dtype != output::Dtype::float32) throw BadPlan{};
  const mxnet::Kernels& kernels = mxnet::kernels_for(isa);
  const int height = target.shape.height, width = target.shape.width, seen = across_.outputs();
  const std::size_t line = image.width + 2 * across_.taps + mxnet::kTapSlack;
  const int ring = std::min(down_.taps, image.height);
  std::vector<float> lines(3 * line), resized(std::size_t{3} * ring * seen), result(width), weights;
  std::vector<int> held(ring, -1);
  std::vector<const float*> rows;

  const auto resized_row = [&](int y) {
    float* const out = resized.data() + std::size_t{3} * (y % ring) * seen;
    if (held[y % ring] == y) return out;
    held[y % ring] = y;
    std::uint8_t* const levels[] = {image.row(0, y), image.row(1, y), image.row(2, y)};
    const mxnet::Taps taps{across_.first.data(), across_.weights.data(), seen, across_.taps};
    float* const inside = lines.data() + across_.taps;
    kernels.recolour(levels, image.width, colours_, inside, inside + line, inside + 2 * line);
    for (int c = 0; c < 3; c++) kernels.sum_across(lines.data() + c * line, taps, out + c * seen);
    return out;
  };

  for (int y = 0; y < height; y++) {
    rows.clear();
    weights.clear();
    const int i = y - down_.start;
    for (int tap = 0; seen && i >= 0 && i < down_.outputs() && tap < down_.taps; tap++) {
      const int input = down_.first[i] - down_.taps + tap;
      const float weight = down_.weights[tap * down_.first.size() + i];
      if (weight == 0 || input < 0 || input >= image.height) continue;
      rows.push_back(resized_row(input));
      weights.push_back(weight);
    }
    for (std::size_t c = 0; c < 3; c++) {
      kernels.sum_down(rows.data(), weights.data(), static_cast<int>(rows.size()), seen,
                       result.data() + across_.start);
      kernels.put(result.data(), width,
                  static_cast<float*>(target.data) + (c * height + y) * width);
      for (const float*& row : rows) row += seen;
    }
  }
  kernels.flush();
}

}  // namespace rf::ops
