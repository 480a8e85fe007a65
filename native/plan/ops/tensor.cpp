#include "plan/ops/tensor.h"

#include <cstring>
#include <vector>

#include "kernels/colour/arithmetic.h"
#include "plan/ops/whole_image.h"

namespace rf::ops {
namespace {

// The rows and columns of black around a warp's input. Every position outside reads only those.
constexpr int kMargin = 2;

// Where a row of a warp's output lies along one axis of its input.
struct Positions {
  explicit Positions(int count) : pixel(count), fraction(count), inside(count) {}

  void locate(double first, double step, int size) {
    const auto end = static_cast<float>(size);
    for (int x = 0, count = static_cast<int>(pixel.size()); x < count; x++) {
      const double exact = std::min(std::max(first + step * x, -1.0), size + 0.0);
      pixel[x] = static_cast<int>(exact + kMargin);
      fraction[x] = static_cast<float>(exact + kMargin - pixel[x]);
      const auto at = static_cast<float>(exact);
      inside[x] = std::min(std::min(at + 1, end - at), 1.0f);
    }
  }

  std::vector<int> pixel;  // counted from the start of the margin
  std::vector<float> fraction;
  std::vector<float> inside;  // the share of the two pixels' weight that is on the image
};

struct Affine {
  std::array<double, 6> matrix;
  bool has_fill;
  Fill fill;

  void operator()(const Planes& image, const Planes&, Context& context) const {
    const int width = image.width;
    const std::size_t pitch = width + 2 * kMargin, plane = pitch * (image.height + 2 * kMargin);
    std::uint8_t* const padded = context.workspace.scratch(plane * image.channels);
    std::memset(padded, 0, plane * image.channels);
    for (int c = 0; c < image.channels; c++) {
      for (int y = 0; y < image.height; y++) {
        std::memcpy(padded + c * plane + (y + kMargin) * pitch + kMargin, image.row(c, y), width);
      }
    }
    Positions across(width), down(width);
    std::vector<std::uint32_t> neighbours(width);
    for (int y = 0; y < image.height; y++) {
      // The matrix has pixel centres at halves.
      const auto first = [&](int row) {
        return matrix[row] * 0.5 + matrix[row + 1] * (y + 0.5) + matrix[row + 2] - 0.5;
      };
      across.locate(first(0), matrix[0], width);
      down.locate(first(3), matrix[3], image.height);
      for (int c = 0; c < image.channels; c++) {
        for (int x = 0; x < width; x++) {
          const std::uint8_t* at = padded + c * plane + down.pixel[x] * pitch + across.pixel[x];
          std::uint16_t upper, lower;
          std::memcpy(&upper, at, 2);
          std::memcpy(&lower, at + pitch, 2);
          neighbours[x] = upper | std::uint32_t{lower} << 16;
        }
        interpolate(neighbours.data(), across, down, fill[c], width, image.row(c, y));
      }
    }
  }

  // The bytes of each of `neighbours`, from the lowest, are two pixels and the two below them.
  void interpolate(const std::uint32_t* neighbours, const Positions& across, const Positions& down,
                   float background, int count, std::uint8_t* __restrict out) const {
    const float least_cover = has_fill ? 0.0f : 1.0f;
    for (int x = 0; x < count; x++) {
      const auto level = [&](int byte) {
        return static_cast<float>(static_cast<int>(neighbours[x] >> 8 * byte & 255));
      };
      const float upper = level(0) + across.fraction[x] * (level(1) - level(0));
      const float lower = level(2) + across.fraction[x] * (level(3) - level(2));
      const float value = upper + down.fraction[x] * (lower - upper);
      // With a fill, torchvision fades the edge a second time.
      const float cover = std::max(across.inside[x] * down.inside[x], least_cover);
      const float faded = (value - background) * cover + background;
      constexpr float kToEven = 1 << 23;  // a float this large has no fraction
      out[x] = static_cast<std::uint8_t>(static_cast<int>(faded + kToEven) & 255);
    }
  }
};

// A fused multiply and add, as torch's `add` with an `alpha` is on most processors.
float plus(float value, float alpha, float other) {
  return static_cast<float>(value + static_cast<double>(alpha) * other);
}

void grey_row(const Planes& image, int y, float* greys) {
  const std::uint8_t *red = image.row(0, y), *green = image.row(1 % image.channels, y),
                     *blue = image.row(2 % image.channels, y);
  if (image.channels == 1) return void(std::copy_n(red, image.width, greys));
  for (int x = 0, width = image.width; x < width; x++) {
    const float grey = plus(plus(red[x] * 0.2989f, 0.587f, green[x]), 0.114f, blue[x]);
    greys[x] = static_cast<float>(static_cast<int>(grey));
  }
}

void blend_row(const Planes& image, int y, const float* greys, double factor) {
  const auto own = static_cast<float>(factor), rest = static_cast<float>(1 - factor);
  for (int c = 0; c < colours_of(image); c++) {
    std::uint8_t* const row = image.row(c, y);
    for (int x = 0, width = image.width; x < width; x++) {
      const int level = static_cast<int>(plus(row[x] * own, rest, greys[x]));
      row[x] = static_cast<std::uint8_t>(colour::clamped(level, 0, 255));
    }
  }
}

}  // namespace

std::unique_ptr<Operation> make_tensor_affine(Arguments& arguments, Shape& shape) {
  Affine affine;
  for (double& number : affine.matrix) number = arguments.real(-1e100, 1e100);
  affine.has_fill = arguments.integer(0, 1) == 1;
  affine.fill = arguments.fill(shape.channels);
  return by_whole(shape, affine);
}

std::unique_ptr<Operation> make_tensor_saturation(Arguments& arguments, Shape& shape) {
  const double factor = arguments.real(0, colour::kMaxFactor);
  return by_whole(shape, [=](const Planes&, const Planes& part, Context&) {
    std::vector<float> greys(part.width);
    for (int y = 0; part.channels > 1 && y < part.height; y++) {
      grey_row(part, y, greys.data());
      blend_row(part, y, greys.data(), factor);
    }
  });
}

std::unique_ptr<Operation> make_tensor_contrast(Arguments& arguments, Shape& shape) {
  const double factor = arguments.real(0, colour::kMaxFactor);
  return by_whole(shape, [=](const Planes& whole, const Planes& part, Context&) {
    std::vector<float> greys(whole.width);
    std::int64_t total = 0;
    for (int y = 0; y < whole.height; y++) {
      grey_row(whole, y, greys.data());
      for (const float grey : greys) total += static_cast<int>(grey);
    }
    const double mean = static_cast<double>(total) / whole.height / whole.width;
    std::fill(greys.begin(), greys.end(), static_cast<float>(mean));
    for (int y = 0; y < part.height; y++) blend_row(part, y, greys.data(), factor);
  });
}

}  // namespace rf::ops
