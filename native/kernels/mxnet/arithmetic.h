// The arithmetic of MXNet's pixels, much of which is OpenCV's. It includes nothing, so that a
// compiler with no standard library can use it.
#pragma once

namespace rf::mxnet {

// The numbers are OpenCV's.
enum class Filter { nearest, bilinear, cubic, area, lanczos4 };

// OpenCV's limit on the sides of a warp.
constexpr int kMaxWarpSide = 32767;
// Keeps a level times a factor far inside an int.
constexpr float kMaxFactor = 65536;

// A resize's weights have 11 bits. A warp's positions have 10, of which 5 are used.
constexpr int kWeightOne = 2048, kPositionBits = 10, kPhaseBits = 5, kPhases = 1 << kPhaseBits;

constexpr float kGreyWeights[3] = {0.299f, 0.587f, 0.114f};

template <class Number>
static inline Number least(Number a, Number b) {
  return a < b ? a : b;
}

template <class Number>
static inline Number most(Number a, Number b) {
  return a > b ? a : b;
}

template <class Number>
static inline Number clamped(Number value, Number low, Number high) {
  return least(most(value, low), high);
}

static inline unsigned char truncated(float value) {
  return static_cast<unsigned char>(clamped(static_cast<int>(value), 0, 255));
}

// Ties go to even, as in OpenCV: the sum has no bits left for a fraction.
static inline float whole(float value) { return (value + 12582912.f) - 12582912.f; }

// The two halves of a bilinear resize, with OpenCV's truncations.
static inline short blend_across(int left, int right, int left_weight, int right_weight) {
  return static_cast<short>((left * left_weight + right * right_weight) >> 4);
}

static inline unsigned char blend_down(short upper, short lower, short upper_weight,
                                       short lower_weight) {
  const int sum = (upper * upper_weight >> 16) + (lower * lower_weight >> 16);
  return static_cast<unsigned char>((sum + 2) >> 2);
}

// A warp's bilinear sample, at phases from 0 to 31.
static inline unsigned char blend_four(int top_left, int top_right, int bottom_left,
                                       int bottom_right, int x, int y) {
  const int top = top_left * (kPhases - x) + top_right * x;
  const int bottom = bottom_left * (kPhases - x) + bottom_right * x;
  return static_cast<unsigned char>((top * (kPhases - y) + bottom * y + 512) >> 10);
}

struct Rgb {
  float red, green, blue;
};

static inline float grey_of(Rgb c) {
  return c.red * kGreyWeights[0] + c.green * kGreyWeights[1] + c.blue * kGreyWeights[2];
}

// By three weights and a number to add.
static inline float weighed(Rgb c, const float* by) {
  return c.red * by[0] + c.green * by[1] + c.blue * by[2] + by[3];
}

static inline float highest(Rgb c) { return most(c.red, most(c.green, c.blue)); }
static inline float lowest(Rgb c) { return least(c.red, least(c.green, c.blue)); }

// In sixths of a turn, from 0 to 6.
static inline float hue_of(Rgb c) {
  const float high = highest(c), span = most(high - lowest(c), 1e-30f);
  const bool is_red = high == c.red, is_green = high == c.green;
  const float rise = is_red ? c.green - c.blue : is_green ? c.blue - c.red : c.red - c.green;
  const float hue = rise / span + (is_red ? 0.f : is_green ? 2.f : 4.f);
  return hue + (hue < 0 ? 6.f : 0.f);
}

// How much red a hue from 0 to 12 has, from 0 to 1.
static inline float redness(float hue) {
  const float off = hue - (hue >= 6 ? 9.f : 3.f);
  return clamped(most(off, -off) - 1, 0.f, 1.f);
}

static inline Rgb with_hue(float hue, float low, float high) {
  const float span = high - low;
  return {low + span * redness(hue), low + span * redness(hue + 4), low + span * redness(hue + 2)};
}

// By 0 to 6 sixths of a turn.
static inline Rgb turned(Rgb c, float sixths) {
  const float hue = hue_of(c) + sixths;
  return with_hue(hue - (hue >= 6 ? 6.f : 0.f), lowest(c), highest(c));
}

// To OpenCV's 8-bit HLS, where the three amounts are added and clamped, and back.
static inline Rgb shifted_hls(Rgb c, float by_hue, float by_lightness, float by_saturation) {
  const float sum = highest(c) + lowest(c), span = highest(c) - lowest(c);
  const float saturation = whole(span * 255 / most(least(sum, 510 - sum), 1.f));
  const float hue = clamped(whole(hue_of(c) * 30) + by_hue, 0.f, 180.f);
  // The way through 0 to 1 decides the ties, which half of all pixels are.
  const float middle = (highest(c) * (1 / 255.f) + lowest(c) * (1 / 255.f)) * 0.5f;
  const float lightness = clamped(whole(middle * 255) + by_lightness, 0.f, 255.f);
  const float reach = least(lightness, 255 - lightness) *
                      (clamped(saturation + by_saturation, 0.f, 255.f) * (1 / 255.f));
  return with_hue(hue * (1 / 30.f), lightness - reach, lightness + reach);
}

// The floats of a batch. MXNet has two formulas, which round differently.
enum class Formula { iterator, gluon };

struct Standard {
  float mean, spread, bias;
};

template <class Floats>
static inline Floats standardized(Floats level, Formula formula, Standard by) {
  return formula == Formula::iterator ? (level - by.mean) * by.spread + by.bias
                                      : (level / 255.f - by.mean) / by.spread;
}

}  // namespace rf::mxnet
