#include "plan/ops/filter.h"

#include <cstring>
#include <vector>

#include "cuda/recorder.h"
#include "kernels/colour/kernels.h"
#include "kernels/filter/kernels.h"
#include "plan/ops/geometry.h"

namespace rf::ops {
namespace {

// An operation that reads so many rows and columns on each side of a pixel.
class Neighbourhood : public Operation {
 public:
  Neighbourhood(Shape shape, int rows, int columns)
      : shape_(shape), rows_(rows), columns_(columns) {}

  Rect prepare(Rect wanted) final {
    needed_ = grown(wanted, rows_, columns_, shape_);
    part_ = {wanted.top - needed_.top, wanted.left - needed_.left, wanted.height, wanted.width};
    return needed_;
  }

 protected:
  // The wanted part of the input. An edge of the input that it can reach is an edge of the image.
  Rect part() const { return part_; }
  Rect needed() const { return needed_; }

 private:
  Shape shape_;
  int rows_, columns_;
  Rect needed_, part_;
};

class Sharpness final : public Neighbourhood {
 public:
  Sharpness(Shape shape, float factor) : Neighbourhood(shape, 1, 1), factor_(factor) {}

  Planes apply(Planes in, Context& context) override {
    const Planes out = context.workspace.next({in.height, in.width, in.channels});
    for (int c = 0; c < in.channels; c++) {
      for (int y = 0; y < in.height; y++) {
        const std::uint8_t* row = in.row(c, y);
        std::uint8_t* to = out.row(c, y);
        // Pillow leaves the outermost pixels as they are.
        if (c >= colours_of(in) || y == 0 || y == in.height - 1) {
          std::memcpy(to, row, in.width);
          continue;
        }
        const std::uint8_t* rows[] = {in.row(c, y - 1), row, in.row(c, y + 1)};
        filter::kernels_for(context.isa).smooth(rows + 1, in.width, to);
        colour::kernels_for(context.isa).blend(to, row, in.width, factor_, to);
        to[0] = row[0];
        to[in.width - 1] = row[in.width - 1];
      }
    }
    return out.view(part());
  }

  bool record(cuda::Recorder& recorder) const override {
    recorder.sharpen(factor_, part());
    return true;
  }

 private:
  float factor_;
};

// The right half, without the taps that are too faint to change a float.
std::vector<float> gaussian_weights(int radius, double sigma) {
  std::vector<double> heights{1};
  double total = 1;
  for (int t = 1; t <= radius; t++) {
    const double height = std::exp(-0.5 * (t / sigma) * (t / sigma));
    if (height < 1e-8) break;
    heights.push_back(height);
    total += 2 * height;
  }
  std::vector<float> weights;
  for (const double height : heights) weights.push_back(static_cast<float>(height / total));
  return weights;
}

int radius_of(const std::vector<float>& weights) { return static_cast<int>(weights.size()) - 1; }

// The rows of a channel, and `radius` reflected ones at each end.
std::vector<const std::uint8_t*> padded_rows(const Planes& image, int channel, int radius) {
  std::vector<const std::uint8_t*> rows(image.height + 2 * radius);
  for (int y = -radius; y < image.height + radius; y++) {
    rows[radius + y] = image.row(channel, padded_input(Padding::reflect, image.height, y));
  }
  return rows;
}

class GaussianBlur final : public Neighbourhood {
 public:
  GaussianBlur(Shape shape, const std::vector<float>& down, const std::vector<float>& across)
      : Neighbourhood(shape, radius_of(down), radius_of(across)), down_(down), across_(across) {}

  Planes apply(Planes in, Context& context) override {
    const filter::Kernels& kernels = filter::kernels_for(context.isa);
    const filter::Weights down{down_.data(), radius_of(down_)};
    const filter::Weights across{across_.data(), radius_of(across_)};
    const Rect wanted = part();
    const Planes out = context.workspace.next({wanted.height, wanted.width, in.channels});
    std::vector<float> padded(in.width + 2 * across.radius + 32);
    float* line = padded.data() + across.radius;
    std::vector<std::pair<int, int>> reflections;
    for (int t = 1; t <= across.radius; t++) {
      for (const int x : {-t, in.width - 1 + t}) {
        reflections.emplace_back(x, padded_input(Padding::reflect, in.width, x));
      }
    }
    for (int c = 0; c < in.channels; c++) {
      const auto rows = padded_rows(in, c, down.radius);
      for (int y = 0; y < wanted.height; y++) {
        kernels.blur_down(&rows[down.radius + wanted.top + y], down, in.width, line);
        for (const auto& [to, from] : reflections) line[to] = line[from];
        kernels.blur_across(line + wanted.left, across, wanted.width, out.row(c, y));
      }
    }
    return out;
  }

  bool record(cuda::Recorder& recorder) const override {
    const auto reflected = [](int first, int count, int radius, int size) {
      std::vector<int> inputs;
      for (int at = first - radius; at < first + count + radius; at++) {
        inputs.push_back(padded_input(Padding::reflect, size, at));
      }
      return inputs;
    };
    const Rect wanted = part();
    recorder.blur(down_, reflected(wanted.top, wanted.height, radius_of(down_), needed().height),
                  across_, reflected(wanted.left, wanted.width, radius_of(across_), needed().width),
                  wanted);
    return true;
  }

 private:
  std::vector<float> down_, across_;
};

class BoxBlur final : public Neighbourhood {
 public:
  static constexpr int kPasses = 3;

  BoxBlur(Shape shape, filter::Box box)
      : Neighbourhood(shape, kPasses * (box.radius + 1), kPasses * (box.radius + 1)), box_(box) {}

  Planes apply(Planes in, Context& context) override {
    Planes image = with_margins(in, context);
    for (int c = 0; c < in.channels; c++) {
      for (int y = 0; y < in.height; y++) std::memcpy(image.row(c, y), in.row(c, y), in.width);
    }
    for (int pass = 0; pass < 2 * kPasses; pass++) {
      const Planes out = with_margins(image, context);
      const bool goes_down = pass >= kPasses;
      for (int c = 0; c < in.channels; c++) {
        goes_down ? repeat_rows(image, c) : repeat_columns(image, c);
        filter::kernels_for(context.isa)
            .box({image.plane[c], out.plane[c], image.stride, goes_down ? image.stride : 1,
                  in.height, in.width},
                 box_);
      }
      image = out;
    }
    return image.view(part());
  }

  bool record(cuda::Recorder& recorder) const override {
    for (int pass = 0; pass < 2 * kPasses; pass++) recorder.box(box_, pass >= kPasses);
    recorder.crop(part());
    return true;
  }

 private:
  int reach() const { return box_.radius + 1; }

  // The next image, with room around it for the taps that pass its edges.
  Planes with_margins(const Planes& like, Context& context) const {
    return context.workspace
        .next({like.height + 2 * reach(), like.width + 2 * reach(), like.channels})
        .view({reach(), reach(), like.height, like.width});
  }

  void repeat_columns(const Planes image, int channel) const {
    for (int t = reach(); t > 0; t--) {
      std::uint8_t* row = image.plane[channel];
      for (int y = 0; y < image.height; y++, row += image.stride) {
        row[-t] = row[0];
        row[image.width - 1 + t] = row[image.width - 1];
      }
    }
  }

  void repeat_rows(const Planes& image, int channel) const {
    const int last = image.height - 1;
    for (int t = reach(); t > 0; t--) {
      std::memcpy(image.row(channel, -t), image.row(channel, 0), image.width);
      std::memcpy(image.row(channel, last + t), image.row(channel, last), image.width);
    }
  }

  filter::Box box_;
};

// How far a box with fractional ends must reach to have this variance (Gwosdek and others, 2011).
float reach_for(float variance) {
  const auto length = static_cast<float>(std::sqrt(12.0 * variance + 1));
  const float whole = std::floor((length - 1) / 2);
  return whole + (2 * whole + 1) * (whole * (whole + 1) - 3 * variance) /
                     (6 * (variance - (whole + 1) * (whole + 1)));
}

}  // namespace

std::unique_ptr<Operation> make_sharpness(Arguments& arguments, Shape& shape) {
  const auto factor = static_cast<float>(arguments.real(0, colour::kMaxFactor));
  return std::make_unique<Sharpness>(shape, factor);
}

std::unique_ptr<Operation> make_gaussian_blur(Arguments& arguments, Shape& shape) {
  const int down = arguments.integer(0, filter::kMaxRadius);
  const int across = arguments.integer(0, filter::kMaxRadius);
  const double sigma = arguments.real(1e-30);
  return std::make_unique<GaussianBlur>(shape, gaussian_weights(down, sigma),
                                        gaussian_weights(across, sigma));
}

std::unique_ptr<Operation> make_box_blur(Arguments& arguments, Shape& shape) {
  const auto sigma = static_cast<float>(arguments.real(0, filter::kMaxRadius));
  return std::make_unique<BoxBlur>(shape,
                                   filter::box_of(reach_for(sigma * sigma / BoxBlur::kPasses)));
}

}  // namespace rf::ops
