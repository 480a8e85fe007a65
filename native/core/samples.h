// Images that keep their stored depth and bands, as `mode="stored"` asks.
#pragma once

#include "core/planes.h"

namespace rf {

// Far above the few hundred of a hyperspectral camera.
constexpr int kMaxBands = 4096;

enum class SampleType { uint8, uint16, int16, float32 };

constexpr int bytes_of(SampleType type) {
  return type == SampleType::uint8 ? 1 : type == SampleType::float32 ? 4 : 2;
}

// A view of stored values. The strides are in bytes, and nothing need be aligned.
struct Samples {
  SampleType type = SampleType::uint8;
  const std::uint8_t* first = nullptr;
  std::ptrdiff_t row_stride = 0, pixel_stride = 0, band_stride = 0;
};

// A view of one band, while operations work on it. The stride is negative if it is upside down.
struct Band {
  float* row(int y) const { return first + y * stride; }

  float* first;
  std::ptrdiff_t stride;
  int height, width;
};

// As `Workspace`, for one band at a time.
class BandWorkspace {
 public:
  Band next(int height, int width) {
    constexpr int kFloat = sizeof(float);
    const Planes bytes = bytes_.next({height, width * kFloat, 1});
    return {reinterpret_cast<float*>(bytes.plane[0]), bytes.stride / kFloat, height, width};
  }

  void trim() noexcept { bytes_.trim(); }

 private:
  Workspace bytes_;
};

}  // namespace rf
