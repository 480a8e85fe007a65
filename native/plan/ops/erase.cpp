#include "plan/ops/erase.h"

#include <climits>
#include <cstring>

#include "cuda/recorder.h"

namespace rf::ops {
namespace {

class Erase final : public Operation {
 public:
  Erase(Rect rect, unsigned key, Fill fill) : rect_(rect), key_(key), fill_(fill) {}

  Rect prepare(Rect wanted) override { return wanted_ = wanted; }

  Planes apply(Planes image, Context& context) override {
    const int top = std::max(rect_.top, wanted_.top), left = std::max(rect_.left, wanted_.left);
    const int bottom = std::min(rect_.top + rect_.height, wanted_.top + wanted_.height);
    const int width = std::min(rect_.left + rect_.width, wanted_.left + wanted_.width) - left;
    for (int c = 0; width > 0 && c < image.channels; c++) {
      const int level = fill_[c];
      for (int y = top; y < bottom; y++) {
        std::uint8_t* out = image.row(c, y - wanted_.top) + (left - wanted_.left);
        if (!key_) {
          std::memset(out, level, width);
          continue;
        }
        const float* noise =
            output::noise_row(key_, rect_, c, y - rect_.top, context.isa, context.workspace) +
            (left - rect_.left);
        for (int x = 0; x < width; x++) {
          out[x] = static_cast<std::uint8_t>(level + static_cast<int>(noise[x]));
        }
      }
    }
    return image;
  }

  bool record(cuda::Recorder& recorder) const override {
    recorder.erase({rect_.top - wanted_.top, rect_.left - wanted_.left, rect_.height, rect_.width},
                   key_, fill_.data());
    return true;
  }

 private:
  Rect rect_, wanted_;
  unsigned key_;
  Fill fill_;
};

unsigned read_key(Arguments& arguments) {
  return static_cast<unsigned>(arguments.integer(0, INT_MAX));
}

float bounded(double value) {
  if (!(std::fabs(value) <= 1e30)) throw BadPlan{};
  return static_cast<float>(value);
}

}  // namespace

std::unique_ptr<Operation> make_erase(Arguments& arguments, Shape& shape) {
  const Rect rect = arguments.rect(shape);
  const unsigned key = read_key(arguments);
  return std::make_unique<Erase>(rect, key, arguments.fill(shape.channels));
}

output::Patch read_patch(Arguments& arguments, Shape shape) {
  output::Patch patch;
  patch.rect = arguments.rect(shape);
  patch.key = read_key(arguments);
  for (int c = 0; c < shape.channels; c++) {
    patch.scaling.scale[c] = patch.key ? 1 : 0;
    patch.scaling.bias[c] = static_cast<float>(arguments.real());
  }
  return patch;
}

void follow(output::Patch& patch, Op op, Shape shape) {
  Rect& rect = patch.rect;
  if (op == Op::mirror_x) {
    rect.left = shape.width - rect.left - rect.width;
    patch.mirrored_x ^= true;
  } else if (op == Op::mirror_y) {
    rect.top = shape.height - rect.top - rect.height;
    patch.mirrored_y ^= true;
  } else {
    throw BadPlan{};
  }
}

void rescale(output::Patch& patch, const output::Scaling& from, const output::Scaling& to) {
  for (int c = 0; c < kMaxChannels; c++) {
    const double ratio = static_cast<double>(to.scale[c]) / from.scale[c];
    const double distance = static_cast<double>(patch.scaling.bias[c]) - from.bias[c];
    patch.scaling.scale[c] = bounded(patch.scaling.scale[c] * ratio);
    patch.scaling.bias[c] = bounded(distance * ratio + to.bias[c]);
  }
}

}  // namespace rf::ops
