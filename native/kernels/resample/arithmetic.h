// Pillow's antialiased resampling, to the last bit. It includes nothing, so that a compiler with no
// standard library can use it.
#pragma once

namespace rf::resample {

// A warp takes only the first three, as in Pillow.
enum class Filter { nearest, bilinear, bicubic, lanczos, box, hamming };

constexpr int kWeightBits = 22;
constexpr int kHalfLevel = 1 << (kWeightBits - 1);

// `sum` starts at kHalfLevel.
static inline unsigned char level_of(int sum) {
  const int level = sum >> kWeightBits;
  return static_cast<unsigned char>(level < 0 ? 0 : level > 255 ? 255 : level);
}

// Levels are rounded between the two passes, so their order shows. This is Pillow 13's choice;
// earlier versions go across first.
static inline bool goes_down_first(int height, int width, int new_height, int new_width) {
  return height > new_height && height - new_height > 2 * (width - new_width);
}

// Colour is weighted by alpha while an RGBA image is resampled.
static inline unsigned char premultiplied(int level, int alpha) {
  const int product = level * alpha + 128;
  return static_cast<unsigned char>((product + (product >> 8)) >> 8);
}

static inline unsigned char unpremultiplied(int level, int alpha) {
  const int full = alpha == 0 ? level : 255 * level / alpha;
  return static_cast<unsigned char>(full > 255 ? 255 : full);
}

}  // namespace rf::resample
