#include <functional>

#include "kernels/mxnet/kernels.h"
#include "kernels/mxnet/operations.h"
#include "plan/ops/whole_image.h"

namespace rf::ops {
namespace {

using mxnet::Kernels, mxnet::Rows;

// Changes each pixel where it is.
class ByRow final : public Operation {
 public:
  using Change = std::function<void(const Kernels& kernels, Rows rows, int width)>;

  explicit ByRow(Change change) : change_(std::move(change)) {}

  Rect prepare(Rect wanted) override { return wanted; }

  Planes apply(Planes image, Context& context) override {
    for (int y = 0; y < image.height; y++) {
      std::uint8_t* rows[kMaxChannels] = {};
      for (int c = 0; c < image.channels; c++) rows[c] = image.row(c, y);
      change_(mxnet::kernels_for(context.isa), rows, image.width);
    }
    return image;
  }

 private:
  Change change_;
};

// Leaves a grey image as it is.
std::unique_ptr<Operation> on_rgb(Shape shape, ByRow::Change change) {
  if (shape.channels == 1) change = [](const Kernels&, Rows, int) {};
  return std::make_unique<ByRow>(std::move(change));
}

struct Tone {
  explicit Tone(Arguments& arguments)
      : factor(static_cast<float>(arguments.real(-mxnet::kMaxFactor, mxnet::kMaxFactor))),
        base(static_cast<float>(arguments.real(0, 0.5))) {}

  float factor, base;
};

float mean_grey(const Planes& image, const Kernels& kernels) {
  double mean = 0;
  for (int c = 0; c < colours_of(image); c++) {
    std::uint64_t total = 0;
    for (int y = 0; y < image.height; y++) total += kernels.sum(image.row(c, y), image.width);
    const double weight = image.channels == 1 ? 1 : mxnet::kGreyWeights[c];
    mean += weight * static_cast<double>(total) / image.height / image.width;
  }
  return static_cast<float>(mean);
}

class Luma final : public Operation {
 public:
  Rect prepare(Rect wanted) override { return wanted; }

  Planes apply(Planes image, Context& context) override {
    for (int y = 0; image.channels > 1 && y < image.height; y++) {
      std::uint8_t* const rows[] = {image.row(0, y), image.row(1, y), image.row(2, y)};
      mxnet::kernels_for(context.isa).saturate(rows, image.width, 0, 0.5f);
    }
    image.channels = 1;
    return image;
  }
};

}  // namespace

std::unique_ptr<Operation> make_luma(Arguments&, Shape& shape) {
  shape.channels = 1;
  return std::make_unique<Luma>();
}

std::unique_ptr<Operation> make_mx_brightness(Arguments& arguments, Shape& shape) {
  const Tone tone(arguments);
  const int colours = std::min(shape.channels, 3);
  return std::make_unique<ByRow>([=](const Kernels& kernels, Rows rows, int width) {
    for (int c = 0; c < colours; c++) kernels.stretch(rows[c], width, tone.factor, tone.base);
  });
}

std::unique_ptr<Operation> make_mx_contrast(Arguments& arguments, Shape& shape) {
  const Tone tone(arguments);
  return by_whole(shape, [=](const Planes& whole, const Planes& part, Context& context) {
    const Kernels& kernels = mxnet::kernels_for(context.isa);
    const float base = mean_grey(whole, kernels) * (1 - tone.factor) + tone.base;
    for (int c = 0; c < colours_of(part); c++) {
      for (int y = 0; y < part.height; y++) {
        kernels.stretch(part.row(c, y), part.width, tone.factor, base);
      }
    }
  });
}

std::unique_ptr<Operation> make_mx_saturation(Arguments& arguments, Shape& shape) {
  const Tone tone(arguments);
  return on_rgb(shape, [=](const Kernels& kernels, Rows rows, int width) {
    kernels.saturate(rows, width, tone.factor, tone.base);
  });
}

std::unique_ptr<Operation> make_mx_hue(Arguments& arguments, Shape& shape) {
  const auto sixths = static_cast<float>(6 * arguments.real(0, 1));
  return on_rgb(shape, [=](const Kernels& kernels, Rows rows, int width) {
    kernels.turn_hue(rows, width, sixths);
  });
}

std::unique_ptr<Operation> make_mx_hls(Arguments& arguments, Shape& shape) {
  std::array<int, 3> amounts;
  for (int& amount : amounts) amount = arguments.integer(-255, 255);
  return on_rgb(shape, [=](const Kernels& kernels, Rows rows, int width) {
    kernels.shift_hls(rows, width, amounts[0], amounts[1], amounts[2]);
  });
}

std::unique_ptr<Operation> make_mx_light(Arguments& arguments, Shape& shape) {
  std::array<int, 3> amounts;
  for (int& amount : amounts) {
    amount = static_cast<int>(std::floor(std::clamp(arguments.real(), -255.0, 255.0)));
  }
  return on_rgb(shape, [=](const Kernels& kernels, Rows rows, int width) {
    for (int c = 0; c < 3; c++) kernels.add(rows[c], width, amounts[c], 0);
  });
}

std::unique_ptr<Operation> make_mx_signed(Arguments& arguments, Shape& shape) {
  const int channels = shape.channels;
  std::array<int, kMaxChannels> means{};
  for (int c = 0; c < channels; c++) means[c] = arguments.integer(-512, 512);
  return std::make_unique<ByRow>([=](const Kernels& kernels, Rows rows, int width) {
    for (int c = 0; c < channels; c++) kernels.add(rows[c], width, -means[c], -128);
  });
}

Standardizing::Standardizing(Arguments& arguments, int channels)
    : formula_(arguments.choice(mxnet::Formula::gluon)) {
  const auto next = [&] { return static_cast<float>(arguments.real()); };
  for (int c = 0; c < channels; c++) {
    standards_[c] = {next(), next(), next()};
    if (formula_ == mxnet::Formula::gluon && standards_[c].spread == 0) throw BadPlan{};
  }
}

void Standardizing::write(const Planes& image, const output::Target& target, Isa isa) const {
  const bool is_half = target.dtype == output::Dtype::float16;
  if (target.interleaved || (!is_half && target.dtype != output::Dtype::float32)) throw BadPlan{};
  const Kernels& kernels = mxnet::kernels_for(isa);
  std::size_t at = 0;
  for (int c = 0; c < image.channels; c++) {
    for (int y = 0; y < image.height; y++, at += image.width) {
      if (is_half) {
        kernels.to_float16(image.row(c, y), image.width, formula_, standards_[c],
                           static_cast<std::uint16_t*>(target.data) + at);
      } else {
        kernels.to_float32(image.row(c, y), image.width, formula_, standards_[c],
                           static_cast<float*>(target.data) + at);
      }
    }
  }
  kernels.flush();
}

}  // namespace rf::ops
