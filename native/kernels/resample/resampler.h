// Resizes an image, or just the part of the result that is wanted.
#pragma once

#include <vector>

#include "core/planes.h"
#include "kernels/resample/kernels.h"

namespace rf::resample {

// The part of an axis that is resized. Pillow holds its ends in floats, and their rounding shows.
struct Extent {
  float from, to;
};

struct Box {
  Extent down, across;
};

// How fine the weights are: as Pillow's for levels, as those of torch's kernel for uint8, which
// also always goes across first, or as Pillow's for floats.
enum class Precision { pillow, torch, real };

// The weights that make `count` outputs from `first` on, when `size` samples become `new_size`.
class Axis {
 public:
  // With 0 `weight_bits` there are only `real_weights`.
  Axis(Filter filter, int size, Extent extent, int new_size, int first, int count,
       int weight_bits = kWeightBits);

  bool changes() const { return changes_; }
  // The inputs that are read. The taps count from the first of them.
  int input_first() const { return input_first_; }
  int input_count() const { return input_count_; }
  Taps taps() const;
  const double* real_weights(int output) const {
    return real_weights_.data() + static_cast<std::size_t>(output) * pitch_;
  }

 private:
  bool changes_;
  int input_first_, input_count_, pitch_ = 0;
  std::vector<int> first_, count_, weights_;
  std::vector<double> real_weights_;
};

// For every filter but the nearest.
class Resampler {
 public:
  Resampler(Filter filter, Shape from, Box box, Shape to, Rect wanted,
            Precision precision = Precision::pillow);

  Rect needed() const;
  const Axis& down() const { return down_; }
  const Axis& across() const { return across_; }
  bool goes_down_first() const { return down_first_; }
  // `image` is the needed part of the input, and may be overwritten.
  Planes apply(Planes image, Isa isa, Workspace& workspace) const;

 private:
  Axis down_, across_;
  bool down_first_;
};

// For the nearest filter: the input that each of `count` outputs from `first` on copies.
std::vector<int> nearest_inputs(int size, int new_size, int first, int count);

}  // namespace rf::resample
