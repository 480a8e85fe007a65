// The arithmetic of warps. Positions are Pillow's doubles to the last bit, so the same pixels get
// the fill. Weights are fixed-point, which moves a few results by one level. Needs a compiler that
// does not fuse multiplies and adds. It includes nothing, so that a compiler with no standard
// library can use it.
#pragma once

namespace rf::warp {

// JPEG's own limit. With it a position fits in an int, and a pixel's index in an unsigned.
constexpr int kMaxSide = 65500;
constexpr int kPositionBits = 15, kWeightBits = 14;
constexpr int kPixel = 1 << kPositionBits, kOne = 1 << kWeightBits;

struct Plane {
  double by_x, by_y, offset;
};

// The output's point p shows the input's (x(p) / w(p), y(p) / w(p)). Pixel centres are at halves.
struct Matrix {
  Plane x, y, w;
};

static inline double height_at(const Plane& plane, double x, double y) {
  return plane.by_x * x + plane.by_y * y + plane.offset;
}

// Rounds down to kPositionBits. Negative for whatever is outside every image.
static inline int position_of(double coordinate) {
  return coordinate >= 0 && coordinate < kMaxSide ? static_cast<int>(coordinate * kPixel) : -1;
}

// Of the pixels whose centres are at or before the position, the last. It may be -1.
static inline int pixel_before(int position) { return (position - kPixel / 2) >> kPositionBits; }

// How far the position is past that centre: 0 to kOne.
static inline int fraction_of(int position) {
  return (((position - kPixel / 2) & (kPixel - 1)) + 1) >> 1;
}

static inline int product(int a, int b) { return (a * b + kOne / 2) >> kWeightBits; }

// Weights add up to exactly kOne: results are truncated, and a flat area must keep its level.
struct Weights {
  int at[4];
};

// Top left, top right, bottom left, bottom right.
static inline Weights bilinear_weights(int across, int down) {
  const int both = product(across, down);
  return {{kOne - across - down + both, across - both, down - both, both}};
}

// Keys' cubic with a = -1, which Pillow uses in warps but not in resizing.
static inline Weights cubic_weights(int fraction) {
  const int rest = kOne - fraction, bulge = product(fraction, rest);
  const int before = product(bulge, rest), after = bulge - before;
  return {{-before, rest + before, fraction + after, -after}};
}

// From the weighted sums of four rows, and those rows' weights.
static inline unsigned char cubic_level(const int (&sums)[4], const Weights& down) {
  const auto term = [&](int i) {
    return static_cast<float>(sums[i]) * static_cast<float>(down.at[i]);
  };
  const int level = static_cast<int>(((term(0) + term(1)) + (term(2) + term(3))) * 0x1p-28f);
  return static_cast<unsigned char>(level < 0 ? 0 : level > 255 ? 255 : level);
}

}  // namespace rf::warp
