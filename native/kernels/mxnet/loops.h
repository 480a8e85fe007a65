// The kernels as plain loops. Each instruction set compiles its own copy, which the compiler
// vectorises, and replaces those that gain from being written by hand.
#pragma once

#include "kernels/mxnet/kernels.h"
#include "kernels/output/arithmetic.h"

namespace rf::mxnet::loops {

static inline void blend_row_across(const std::uint8_t* row, const Pairs& pairs,
                                    const std::uint8_t*, short* __restrict out) {
  for (int i = 0; i < pairs.count; i++) {
    const std::uint8_t* at = row + pairs.first[i];
    out[i] = blend_across(at[0], at[1], pairs.weights[2 * i], pairs.weights[2 * i + 1]);
  }
}

static inline void blend_rows_down(const short* upper, const short* lower, const short* weights,
                                   int count, std::uint8_t* __restrict out) {
  for (int i = 0; i < count; i++) out[i] = blend_down(upper[i], lower[i], weights[0], weights[1]);
}

template <class Value>
static void add_row(const Value* row, float weight, int count, float* __restrict sums) {
  for (int i = 0; i < count; i++) sums[i] += static_cast<float>(row[i]) * weight;
}

static inline float sum_taps(const float* row, const Taps& taps, int i) {
  float sum = 0;
  for (int tap = 0; tap < taps.taps; tap++) {
    sum += row[taps.first[i] + tap] * taps.weights[static_cast<std::size_t>(tap) * taps.count + i];
  }
  return sum;
}

static inline void recolour(Rows rgb, int count, const float* matrix, float* __restrict red,
                            float* __restrict green, float* __restrict blue) {
  const std::uint8_t *const r = rgb[0], *const g = rgb[1], *const b = rgb[2];
  float m[12];
  std::memcpy(m, matrix, sizeof m);
  for (int i = 0; i < count; i++) {
    const Rgb c{static_cast<float>(r[i]), static_cast<float>(g[i]), static_cast<float>(b[i])};
    red[i] = weighed(c, m);
    green[i] = weighed(c, m + 4);
    blue[i] = weighed(c, m + 8);
  }
}

static inline void round_row(const float* row, int count, std::uint8_t* __restrict out) {
  for (int i = 0; i < count; i++) out[i] = truncated(whole(row[i]));
}

static inline void pack(Rows rows, int count, std::uint32_t* __restrict pixels) {
  const std::uint8_t *a = rows[0], *b = rows[1], *c = rows[2], *d = rows[3];
  for (int i = 0; i < count; i++) {
    pixels[i] = a[i] | b[i] << 8 | c[i] << 16 | static_cast<std::uint32_t>(d[i]) << 24;
  }
}

struct Spot {
  const std::uint32_t* first;  // the top left tap
  int phase_x, phase_y;
};

// The border is `taps` wide, so a point far outside can move into it.
static inline Spot spot_of(const Packed& source, const Line& line, int i, int taps) {
  const int x = (line.xs[i] + line.x) >> (kPositionBits - kPhaseBits);
  const int y = (line.ys[i] + line.y) >> (kPositionBits - kPhaseBits);
  const int before = (taps - 1) / 2;
  const int left = clamped((x >> kPhaseBits) - before, 0, source.width - taps);
  const int top = clamped((y >> kPhaseBits) - before, 0, source.height - taps);
  return {source.pixels + top * source.width + left, x & (kPhases - 1), y & (kPhases - 1)};
}

static inline void warp_any(const Packed& source, const Line& line, const float* weights, int taps,
                            Rows out) {
  for (int i = 0; i < line.count; i++) {
    const Spot spot = spot_of(source, line, i, taps);
    const float *across = weights + spot.phase_x * taps, *down = weights + spot.phase_y * taps;
    float sums[4] = {};
    for (int x = 0; x < taps; x++) {
      float column[4] = {};
      for (int y = 0; y < taps; y++) {
        const std::uint32_t pixel = spot.first[y * source.width + x];
        for (int c = 0; c < 4; c++) column[c] += static_cast<float>(pixel >> 8 * c & 255) * down[y];
      }
      for (int c = 0; c < 4; c++) sums[c] += column[c] * across[x];
    }
    for (int c = 0; c < 4; c++) out[c][i] = truncated(whole(sums[c]));
  }
}

static inline std::uint64_t sum(const std::uint8_t* row, int count) {
  std::uint32_t total = 0;  // a row has 2^24 levels at most
  for (int i = 0; i < count; i++) total += row[i];
  return total;
}

static inline void stretch(std::uint8_t* row, int count, float factor, float base) {
  for (int i = 0; i < count; i++) row[i] = truncated(static_cast<float>(row[i]) * factor + base);
}

RF_INLINE void put(float value, std::uint8_t& to) { to = truncated(value); }
RF_INLINE void put(float value, float& to) { to = value; }

template <class Value, class Change>
static void each_colour(Value* __restrict red, Value* __restrict green, Value* __restrict blue,
                        int count, Change change) {
  for (int i = 0; i < count; i++) {
    const Rgb result = change(
        Rgb{static_cast<float>(red[i]), static_cast<float>(green[i]), static_cast<float>(blue[i])});
    put(result.red, red[i]);
    put(result.green, green[i]);
    put(result.blue, blue[i]);
  }
}

static inline void saturate(Rows rgb, int count, float factor, float base) {
  each_colour(rgb[0], rgb[1], rgb[2], count, [=](Rgb c) {
    const float rest = grey_of(c) * (1 - factor) + base;
    return Rgb{c.red * factor + rest, c.green * factor + rest, c.blue * factor + rest};
  });
}

template <class Value>
static void turn_hue(Value* const* rgb, int count, float sixths) {
  each_colour(rgb[0], rgb[1], rgb[2], count, [=](Rgb c) { return turned(c, sixths); });
}

static inline void shift_hls(Rows rgb, int count, int hue, int lightness, int saturation) {
  each_colour(rgb[0], rgb[1], rgb[2], count, [=](Rgb c) {
    const Rgb result = shifted_hls(c, static_cast<float>(hue), static_cast<float>(lightness),
                                   static_cast<float>(saturation));
    return Rgb{whole(result.red), whole(result.green), whole(result.blue)};
  });
}

static inline void add(std::uint8_t* row, int count, int amount, int low) {
  const auto by = static_cast<short>(amount), floor = static_cast<short>(low);
  const auto ceiling = static_cast<short>(low + 255);
  for (int i = 0; i < count; i++) {
    row[i] = static_cast<std::uint8_t>(clamped(static_cast<short>(row[i] + by), floor, ceiling));
  }
}

static inline void to_float32(const std::uint8_t* row, int count, Formula formula, Standard by,
                              float* __restrict out) {
  for (int i = 0; i < count; i++) out[i] = standardized(static_cast<float>(row[i]), formula, by);
}

static inline void to_float16(const std::uint8_t* row, int count, Formula formula, Standard by,
                              std::uint16_t* __restrict out) {
  for (int i = 0; i < count; i++) {
    const float value = standardized(static_cast<float>(row[i]), formula, by);
    unsigned bits;
    std::memcpy(&bits, &value, sizeof bits);
    out[i] = output::to_float16(bits);
  }
}

}  // namespace rf::mxnet::loops
