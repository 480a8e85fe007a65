#include "kernels/resample/resampler.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "kernels/resample/filters.h"

namespace rf::resample {
namespace {

Planes go_down(const Planes& in, const Taps& taps, const Kernels& kernels, Workspace& workspace) {
  const Planes out = workspace.next({taps.outputs, in.width, in.channels});
  for (int c = 0; c < in.channels; c++) {
    kernels.down({in.plane[c], in.stride, out.plane[c], out.stride, in.width}, taps);
  }
  return out;
}

Planes go_across(const Planes& in, const Taps& taps, const Kernels& kernels, Workspace& workspace) {
  const Planes out = workspace.next({in.height, taps.outputs, in.channels});
  Pass passes[kMaxChannels] = {};
  for (int c = 0; c < in.channels; c++) {
    passes[c] = {in.plane[c], in.stride, out.plane[c], out.stride, in.height};
  }
  kernels.across(passes, in.channels, taps, workspace.scratch(layout_bytes(taps)));
  return out;
}

// torch keeps as many bits as let the largest weight of the whole axis fit in an int16.
int weight_bits_of(Precision precision, Filter filter, int size, int new_size) {
  if (precision != Precision::torch) return precision == Precision::real ? 0 : kWeightBits;
  const Axis whole(filter, size, {0, static_cast<float>(size)}, new_size, 0, new_size);
  const Taps taps = whole.taps();
  const std::size_t count = static_cast<std::size_t>(taps.outputs) * taps.pitch;
  int bits = kWeightBits;
  if (!count) return bits;
  const double largest = *std::max_element(taps.weights, taps.weights + count);
  while (largest / (1 << (kWeightBits - bits)) + 0.5 >= 1 << 15) bits--;
  return bits;
}

// Makes weights of estimated responses. False if the exact ones might round another way.
bool round_surely(const double* responses, int count, int* weights) {
  const double share = 1 / std::accumulate(responses, responses + count, 0.0);
  bool is_sure = true;
  for (int t = 0; t < count; t++) {
    const double weight = responses[t] * share;
    weights[t] = fixed_weight(weight);
    is_sure &= std::abs(weight * (1 << kWeightBits) - weights[t]) < 0.499;
  }
  return is_sure;
}

}  // namespace

Axis::Axis(Filter filter, int size, Extent extent, int new_size, int first, int count,
           int weight_bits)
    : changes_(size != new_size || extent.from != 0 || extent.to != static_cast<float>(size)),
      input_first_(first),
      input_count_(count) {
  if (!changes_) return;
  const double scale = static_cast<double>(extent.to - extent.from) / new_size,
               stretch = std::max(scale, 1.0);
  const double reach = reach_of(filter) * stretch, per_sample = 1 / stretch;
  const auto centre_of = [&](int i) { return extent.from + (first + i + 0.5) * scale; };

  first_.resize(count);
  count_.resize(count);
  for (int i = 0; i < count; i++) {
    first_[i] = std::max(static_cast<int>(centre_of(i) - reach + 0.5), 0);
    count_[i] = std::min(static_cast<int>(centre_of(i) + reach + 0.5), size) - first_[i];
    pitch_ = std::max(pitch_, (count_[i] + 1) & ~1);
  }
  input_first_ = first_.front();
  input_count_ = first_.back() + count_.back() - input_first_;

  weights_.resize(static_cast<std::size_t>(count) * pitch_);
  std::vector<double> responses(pitch_);
  const int unit = 1 << (kWeightBits - weight_bits);
  std::optional<LanczosEstimate> estimate;
  if (filter == Filter::lanczos && unit == 1 && pitch_ <= LanczosEstimate::kMaxTaps)
    estimate.emplace(per_sample);
  for (int i = 0; i < count; i++) {
    const double centre = centre_of(i);
    const auto distance = [&](int t) { return (first_[i] + t - centre + 0.5) * per_sample; };
    int* weights = weights_.data() + static_cast<std::size_t>(i) * pitch_;
    if (estimate) estimate->fill(distance(0), count_[i], responses.data());
    if (!estimate || !round_surely(responses.data(), count_[i], weights)) {
      double total = 0;
      for (int t = 0; t < count_[i]; t++) total += responses[t] = response(filter, distance(t));
      if (total == 0) total = 1;  // rounding has left a box with no input
      for (int t = 0; t < count_[i]; t++)
        weights[t] = fixed_weight(responses[t] / (total * unit)) * unit;
      for (int t = 0; !weight_bits && t < pitch_; t++)
        real_weights_.push_back(responses[t] / total);
    }
    first_[i] -= input_first_;
  }
}

Taps Axis::taps() const {
  return {static_cast<int>(first_.size()), pitch_, first_.data(), count_.data(), weights_.data()};
}

Resampler::Resampler(Filter filter, Shape from, Box box, Shape to, Rect wanted, Precision precision)
    : down_(filter, from.height, box.down, to.height, wanted.top, wanted.height,
            weight_bits_of(precision, filter, from.height, to.height)),
      across_(filter, from.width, box.across, to.width, wanted.left, wanted.width,
              weight_bits_of(precision, filter, from.width, to.width)),
      down_first_(precision != Precision::torch &&
                  resample::goes_down_first(from.height, from.width, to.height, to.width)) {}

Rect Resampler::needed() const {
  return {down_.input_first(), across_.input_first(), down_.input_count(), across_.input_count()};
}

Planes Resampler::apply(Planes image, Isa isa, Workspace& workspace) const {
  if (!down_.changes() && !across_.changes()) return image;
  const Kernels& kernels = kernels_for(isa);
  if (image.channels == 4) combine_with_alpha(image, premultiplied);
  if (down_.changes() && down_first_) image = go_down(image, down_.taps(), kernels, workspace);
  if (across_.changes()) image = go_across(image, across_.taps(), kernels, workspace);
  if (down_.changes() && !down_first_) image = go_down(image, down_.taps(), kernels, workspace);
  if (image.channels == 4) combine_with_alpha(image, unpremultiplied);
  return image;
}

std::vector<int> nearest_inputs(int size, int new_size, int first, int count) {
  // Pillow adds the step up rather than multiplying, and the rounding decides exact ties.
  const double step = static_cast<double>(size) / new_size;
  std::vector<int> inputs(count);
  double position = step * 0.5;
  for (int i = 0; i < first + count; i++, position += step) {
    if (i >= first) inputs[i - first] = std::min(static_cast<int>(position), size - 1);
  }
  return inputs;
}

}  // namespace rf::resample
