// Which inputs OpenCV's filters read, and with what weights.
#pragma once

#include <vector>

#include "kernels/mxnet/kernels.h"

namespace rf::mxnet {

// The taps of a filter other than `area`.
int taps_of(Filter filter);

// Their weights, for a point `phase` (0 to 1) past tap `(taps - 1) / 2`.
void weigh(Filter filter, float phase, float* weights);

// Whether `area` really averages. If either side grows, it is a kind of bilinear.
bool averages(Filter filter, int height, int width, int new_height, int new_width);

// One axis of a resize, for `count` outputs from `start` on.
struct Axis {
  Axis(Filter filter, bool is_average, int size, int new_size, int start, int count);

  // Rounds the weights as OpenCV does for bytes.
  void quantize();
  // Moves the weights of taps past the image's ends to the pixels there.
  void fold();

  int outputs() const { return static_cast<int>(first.size()); }
  float& weight(int tap, int output) { return weights[tap * first.size() + output]; }
  // The input that a tap reads, counted from `low`.
  int input(int tap, int output) const { return clamped(first[output] + tap, 0, inputs - 1); }
  Taps view() const { return {first.data(), weights.data(), outputs(), taps}; }

  int taps;
  int low, inputs;  // what is read
  std::vector<int> first;
  std::vector<float> weights;
};

}  // namespace rf::mxnet
