#include <algorithm>

#include "kernels/warp/exact.h"

namespace rf::warp {
namespace {

void pack(const std::uint8_t* const* rows, int count, std::uint8_t* pixels) {
  const std::uint8_t *a = rows[0], *b = rows[1], *c = rows[2], *d = rows[3];
  for (int x = 0; x < count; x++) {
    const std::uint8_t pixel[] = {a[x], b[x], c[x], d[x]};
    std::memcpy(pixels + 4 * x, pixel, 4);
  }
}

template <bool Perspective>
void locate(const Matrix& matrix, int left, int y, Positions positions) {
  for (int i = 0; i < positions.count; i++) {
    const auto of = [&](const Plane& plane) { return height_at(plane, left + i + 0.5, y + 0.5); };
    const double w = Perspective ? of(matrix.w) : 1;
    positions.x[i] = position_of(of(matrix.x) / w);
    positions.y[i] = position_of(of(matrix.y) / w);
  }
}

const std::uint8_t* pixel_at(const Source& source, int x, int y) {
  const std::ptrdiff_t row = y - source.rect.top + kBorder, column = x - source.rect.left + kBorder;
  return source.pixels + 4 * (row * source.pitch + column);
}

// `reader(x, y)` gives a function from a channel to its level.
template <class Reader>
void sample(const Source& source, Positions positions, std::uint8_t* const* rows, Reader reader) {
  const Rect rect = source.rect;
  const int channels = source.channels;
  for (int i = 0; i < positions.count; i++) {
    const int x = positions.x[i], y = positions.y[i];
    const int column = (x >> kPositionBits) - rect.left, row = (y >> kPositionBits) - rect.top;
    if (column < 0 || column >= rect.width || row < 0 || row >= rect.height) {
      for (int c = 0; c < channels; c++) rows[c][i] = source.fill[c];
      continue;
    }
    const auto level_of = reader(x, y);
    for (int c = 0; c < channels; c++) rows[c][i] = static_cast<std::uint8_t>(level_of(c));
  }
}

void nearest(const Source& source, Positions positions, std::uint8_t* const* rows) {
  sample(source, positions, rows, [source](int x, int y) {
    const std::uint8_t* pixel = pixel_at(source, x >> kPositionBits, y >> kPositionBits);
    return [=](int c) { return pixel[c]; };
  });
}

void bilinear(const Source& source, Positions positions, std::uint8_t* const* rows) {
  sample(source, positions, rows, [source](int x, int y) {
    const std::uint8_t* top = pixel_at(source, pixel_before(x), pixel_before(y));
    const std::uint8_t* bottom = top + 4 * source.pitch;
    const Weights w = bilinear_weights(fraction_of(x), fraction_of(y));
    return [=](int c) {
      return (top[c] * w.at[0] + top[4 + c] * w.at[1] + bottom[c] * w.at[2] +
              bottom[4 + c] * w.at[3]) >>
             kWeightBits;
    };
  });
}

void bicubic(const Source& source, Positions positions, std::uint8_t* const* rows) {
  sample(source, positions, rows, [source](int x, int y) {
    const std::uint8_t* corner = pixel_at(source, pixel_before(x) - 1, pixel_before(y) - 1);
    const Weights across = cubic_weights(fraction_of(x)), down = cubic_weights(fraction_of(y));
    return [=, pitch = source.pitch](int c) {
      int sums[4] = {};
      for (int row = 0; row < 4; row++) {
        for (int t = 0; t < 4; t++) sums[row] += corner[4 * (row * pitch + t) + c] * across.at[t];
      }
      return cubic_level(sums, down);
    };
  });
}

struct Levels {
  double of[4];

  static Levels load(const std::uint8_t* pixel) {
    return each([&](int c) { return static_cast<double>(pixel[c]); });
  }

  static std::uint32_t clamped(const Levels& levels) {
    std::uint32_t word = 0;
    for (int c = 0; c < 4; c++) {
      word |= static_cast<std::uint32_t>(std::clamp(levels.of[c], 0.0, 255.0)) << 8 * c;
    }
    return word;
  }

  template <class Function>
  static Levels each(Function level) {
    return {{level(0), level(1), level(2), level(3)}};
  }

  Levels operator+(const Levels& other) const {
    return each([&](int c) { return of[c] + other.of[c]; });
  }
  Levels operator-(const Levels& other) const {
    return each([&](int c) { return of[c] - other.of[c]; });
  }
  Levels operator*(double factor) const {
    return each([&](int c) { return of[c] * factor; });
  }
};

}  // namespace

const Kernels kPortable{pack,
                        locate<false>,
                        locate<true>,
                        nearest,
                        bilinear,
                        bicubic,
                        sample_exactly<Levels, false>,
                        sample_exactly<Levels, true>};

}  // namespace rf::warp
