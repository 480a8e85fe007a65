// The arithmetic of blurs. Needs a compiler that does not fuse multiplies and adds. It includes
// nothing, so that a compiler with no standard library can use it.
#pragma once

namespace rf::filter {

constexpr int kMaxRadius = 500;

// Pillow's SMOOTH, from the sum of a pixel and its eight neighbours.
static inline unsigned char smoothed(int nine, int centre) {
  return static_cast<unsigned char>((nine + 4 * centre + 6) / 13);
}

// A Gaussian blur goes down, then across, in floats. Each sum starts at the centre and works
// outwards, taking the two values at one distance together.
static inline float with_pair(float sum, float weight, float pair) { return sum + weight * pair; }

// The weights add up to one, so this cannot overflow.
static inline unsigned char level_of(float sum) { return static_cast<unsigned char>(sum + 0.5f); }

// One pass of Pillow's box blur. The pixels within `radius` count fully, and the next two in part.
struct Box {
  int radius;
  unsigned full, part;  // in units of 2^-24
};

static inline Box box_of(float reach) {
  const int radius = static_cast<int>(reach);
  const auto full = static_cast<unsigned>(16777216.f / (reach * 2 + 1));
  return {radius, full, ((1u << 24) - (2 * radius + 1) * full) / 2};
}

static inline unsigned char boxed(Box box, unsigned within, unsigned next_two) {
  return static_cast<unsigned char>((within * box.full + next_two * box.part + (1u << 23)) >> 24);
}

}  // namespace rf::filter
