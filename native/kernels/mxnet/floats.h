// The Gluon transforms that are slow in NumPy, for unclamped float32 images.
#pragma once

#include "kernels/mxnet/kernels.h"

namespace rf::mxnet {

// A caller's array of `count` planes, contiguous and not empty.
struct FloatPlanes {
  float* data;
  std::size_t count;
  int height, width;

  float* row(std::size_t plane, int y) const { return data + (plane * height + y) * width; }
};

// As OpenCV's `resize`. Throws std::bad_alloc.
void resize(const FloatPlanes& in, const FloatPlanes& out, Filter filter, Isa isa);

// A pixel at (u, v) from the centre shows (u * cosine - v * sine, u * sine + v * cosine): bilinear,
// with zeros outside. Both images have one shape.
void rotate(const FloatPlanes& in, const FloatPlanes& out, double cosine, double sine) noexcept;

// For red, green and blue planes, by 0 to 1 turns.
void turn_hue(const FloatPlanes& image, double turns, Isa isa) noexcept;

}  // namespace rf::mxnet
