#include "kernels/bands/bands.h"
#include "kernels/warp/exact.h"

namespace rf::bands {
namespace {

// A step that is known at compile time lets the compiler make vector code.
template <class Value, int kStep = 0>
void read_as(const Samples& samples, int band, const Band& out) {
  const std::ptrdiff_t step = kStep ? kStep * std::ptrdiff_t{sizeof(Value)} : samples.pixel_stride;
  if constexpr (kStep == 0) {
    if (step == sizeof(Value)) return read_as<Value, 1>(samples, band, out);
    if (step == 4 * sizeof(Value)) return read_as<Value, 4>(samples, band, out);
  }
  for (int y = 0; y < out.height; y++) {
    const std::uint8_t* __restrict from =
        samples.first + band * samples.band_stride + y * samples.row_stride;
    float* __restrict to = out.row(y);
    for (int x = 0, width = out.width; x < width; x++) {
      Value value;
      std::memcpy(&value, from + x * step, sizeof value);
      to[x] = static_cast<float>(value);
    }
  }
}

template <class Stored, class Convert>
void write_as(const Band& in, const output::Target& target, int channel, Convert convert) {
  const std::size_t width = in.width, step = target.interleaved ? target.shape.channels : 1;
  Stored* to =
      static_cast<Stored*>(target.data) + channel * (target.interleaved ? 1 : in.height * width);
  for (int y = 0; y < in.height; y++, to += width * step) {
    const float* from = in.row(y);
    if (step == 1) {
      std::transform(from, from + width, to, convert);
    } else {
      for (std::size_t x = 0; x < width; x++) to[x * step] = convert(from[x]);
    }
  }
}

Band go_across(const Band& in, const resample::Axis& axis, BandWorkspace& workspace) {
  const resample::Taps taps = axis.taps();
  const Band out = workspace.next(in.height, taps.outputs);
  constexpr int kRows = 4;  // whose sums hide each other's latency
  for (int top = 0; top < in.height; top += kRows) {
    const auto y = [&](int row) { return std::min(top + row, in.height - 1); };
    const float* from[kRows] = {in.row(y(0)), in.row(y(1)), in.row(y(2)), in.row(y(3))};
    float* to[kRows] = {out.row(y(0)), out.row(y(1)), out.row(y(2)), out.row(y(3))};
    for (int x = 0; x < out.width; x++) {
      const double* weights = axis.real_weights(x);
      double sums[kRows] = {};
      for (int t = 0; t < taps.count[x]; t++) {
        for (int row = 0; row < kRows; row++)
          sums[row] += from[row][taps.first[x] + t] * weights[t];
      }
      for (int row = 0; row < kRows; row++) to[row][x] = static_cast<float>(sums[row]);
    }
  }
  return out;
}

Band go_down(const Band& in, const resample::Axis& axis, BandWorkspace& workspace) {
  const resample::Taps taps = axis.taps();
  const Band out = workspace.next(taps.outputs, in.width);
  std::vector<double> sums;
  for (int y = 0; y < out.height; y++) {
    sums.assign(in.width, 0);
    for (int t = 0; t < taps.count[y]; t++) {
      const float* from = in.row(taps.first[y] + t);
      const double weight = axis.real_weights(y)[t];
      for (int x = 0; x < in.width; x++) sums[x] += from[x] * weight;
    }
    std::transform(sums.begin(), sums.end(), out.row(y),
                   [](double sum) { return static_cast<float>(sum); });
  }
  return out;
}

// At (x, y), which counts from the band's corner. Pixel centres are at halves.
template <bool Cubic>
float between(const Band& in, double x, double y) {
  const int left = x < 0.5 ? -1 : static_cast<int>(x - 0.5),
            top = y < 0.5 ? -1 : static_cast<int>(y - 0.5);
  const auto along = [&](int down) {
    const float* row = in.row(std::clamp(top + down, 0, in.height - 1));
    const auto tap = [&](int across) { return row[std::clamp(left + across, 0, in.width - 1)]; };
    return warp::interpolated<Cubic>(tap, x - 0.5 - left);
  };
  return static_cast<float>(warp::interpolated<Cubic>(along, y - 0.5 - top));
}

}  // namespace

void read(const Samples& samples, int band, const Band& out) {
  switch (samples.type) {
    case SampleType::uint8:
      return read_as<std::uint8_t>(samples, band, out);
    case SampleType::uint16:
      return read_as<std::uint16_t>(samples, band, out);
    case SampleType::int16:
      return read_as<std::int16_t>(samples, band, out);
    case SampleType::float32:
      return read_as<float>(samples, band, out);
  }
}

void write(const Band& in, float scale, float bias, const output::Target& target, int channel) {
  const auto scaled = [=](float value) { return value * scale + bias; };
  if (target.dtype == output::Dtype::float32) return write_as<float>(in, target, channel, scaled);
  const bool is_half = target.dtype == output::Dtype::float16;
  write_as<std::uint16_t>(in, target, channel, [=](float stored) -> std::uint16_t {
    constexpr std::uint16_t kNotANumber = 0x7FFF;  // in both types
    const float value = scaled(stored);
    unsigned bits;
    std::memcpy(&bits, &value, sizeof bits);
    if (value != value) return kNotANumber;
    return is_half ? output::to_float16(bits) : output::to_bfloat16(bits);
  });
}

Band resize(Band in, const resample::Resampler& resampler, BandWorkspace& workspace) {
  const resample::Axis &down = resampler.down(), &across = resampler.across();
  if (down.changes() && resampler.goes_down_first()) in = go_down(in, down, workspace);
  if (across.changes()) in = go_across(in, across, workspace);
  if (down.changes() && !resampler.goes_down_first()) in = go_down(in, down, workspace);
  return in;
}

void warp(const Band& in, Rect needed, const warp::Matrix& matrix, resample::Filter filter,
          float fill, Rect wanted, const Band& out) {
  for (int row = 0; row < out.height; row++) {
    float* to = out.row(row);
    for (int column = 0; column < out.width; column++) {
      const auto of = [&](const warp::Plane& plane) {
        return height_at(plane, wanted.left + column + 0.5, wanted.top + row + 0.5);
      };
      const double w = of(matrix.w), x = of(matrix.x) / w - needed.left,
                   y = of(matrix.y) / w - needed.top;
      if (!(x >= 0 && x < in.width && y >= 0 && y < in.height)) {
        to[column] = fill;
      } else if (filter == resample::Filter::nearest) {
        to[column] = in.row(static_cast<int>(y))[static_cast<int>(x)];
      } else {
        const bool is_cubic = filter == resample::Filter::bicubic;
        to[column] = is_cubic ? between<true>(in, x, y) : between<false>(in, x, y);
      }
    }
  }
}

}  // namespace rf::bands
