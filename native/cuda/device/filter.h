// The stages that mix each pixel with its neighbours.
#pragma once

#include "cuda/device/share.h"
#include "kernels/colour/arithmetic.h"

namespace rf::cuda {

static inline void run_sharpen(const Share& share) {
  const Filtering filtering = share.stage.filtering;
  const Image in = share.image(share.stage.in);
  share.draw([&](int row, int column) {
    const int y = filtering.top + row, x = filtering.left + column;
    const Pixel centre = in(y, x);
    if (y == 0 || y == in.height - 1 || x == 0 || x == in.width - 1) return centre;
    int sums[3] = {};
    RF_UNROLL
    for (int t = 0; t < 9; t++) {
      const Pixel pixel = in(y - 1 + t / 3, x - 1 + t % 3);
      RF_UNROLL
      for (int c = 0; c < 3; c++) sums[c] += level_in(pixel, c);
    }
    return each_colour(centre, [&](int c) {
      const int level = level_in(centre, c);
      return colour::blended(filter::smoothed(sums[c], level), level, filtering.factor);
    });
  });
}

struct alignas(16) Floats {
  float at[4];
};

// One pass of a Gaussian blur. `fetch(input)` gives a row or a column of those that `inputs_at`
// lists, from `radius` before the first output on.
template <class Fetch>
static inline Floats blurred(const Share& share, const Filtering& blur, int output, Fetch fetch) {
  const float* weights = share.uploaded<float>(blur.weights_at);
  const int* inputs = share.uploaded<int>(blur.inputs_at) + blur.radius + output;
  Floats sums = fetch(inputs[0]);
  RF_UNROLL
  for (int c = 0; c < 4; c++) sums.at[c] = weights[0] * sums.at[c];
  for (int t = 1; t <= blur.radius; t++) {
    const Floats before = fetch(inputs[-t]), after = fetch(inputs[t]);
    RF_UNROLL
    for (int c = 0; c < 4; c++) {
      sums.at[c] = filter::with_pair(sums.at[c], weights[t], before.at[c] + after.at[c]);
    }
  }
  return sums;
}

// To floats, as wide as the input.
static inline void run_blur_down(const Share& share) {
  const Filtering blur = share.stage.filtering;
  const Image in = share.image(share.stage.in);
  Floats* floats = share.in_scratch<Floats>(blur.floats_in_scratch);
  share.each_place([&](int y, int x) {
    floats[y * in.width + x] = blurred(share, blur, y, [&](int row) {
      const auto of = [pixel = in(row, x)](int c) {
        return static_cast<float>(level_in(pixel, c));
      };
      return Floats{{of(0), of(1), of(2), of(3)}};
    });
  });
}

static inline void run_blur_across(const Share& share) {
  const Filtering blur = share.stage.filtering;
  const int width = share.stage.in.width;
  const Floats* floats = share.in_scratch<Floats>(blur.floats_in_scratch);
  share.draw([&](int y, int x) {
    const Floats sums =
        blurred(share, blur, x, [&](int column) { return floats[y * width + column]; });
    return each_channel([&](int c) { return filter::level_of(sums.at[c]); });
  });
}

// One pass along one axis.
static inline void run_box(const Share& share) {
  const filter::Box box = share.stage.filtering.box;
  const bool goes_down = share.stage.filtering.goes_down;
  const Image in = share.image(share.stage.in);
  share.draw([&](int y, int x) {
    const auto tap = [&](int t) {
      return goes_down ? in(within(y + t, in.height), x) : in(y, within(x + t, in.width));
    };
    unsigned sums[4] = {};
    for (int t = -box.radius; t <= box.radius; t++) {
      const Pixel pixel = tap(t);
      RF_UNROLL
      for (int c = 0; c < 4; c++) sums[c] += level_in(pixel, c);
    }
    const Pixel before = tap(-box.radius - 1), after = tap(box.radius + 1);
    return each_channel([&](int c) {
      return filter::boxed(box, sums[c], level_in(before, c) + level_in(after, c));
    });
  });
}

}  // namespace rf::cuda
