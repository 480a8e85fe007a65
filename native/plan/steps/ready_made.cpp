// The resizes and crops of timm, open_clip and transformers that torchvision has no transform for.
#include "plan/steps/step.h"

namespace rf::plan {
namespace {

// Keeps a window of the image, and pads where that overhangs.
void keep_window(Plan& plan, Side top, Side left, Size size, Padding mode, const Values& fill) {
  const Side bottom = top + size.height - plan.size().height;
  plan.pad({-left, -top, left + size.width - plan.size().width, bottom}, mode, fill);
}

// Where a central window starts, if what is cut or padded along a side is odd.
enum class Centring { as_torchvision, towards_zero, downwards };

void center_crop_or_pad(Plan& plan, Rng&, Size size, Centring centring, Padding mode,
                        const Values& fill) {
  const auto start = [&](Side spare) {
    const double half = static_cast<double>(spare) / 2;
    if (centring == Centring::downwards) return whole(std::floor(half));
    return centring == Centring::as_torchvision && spare > 0 ? rounded(half) : whole(half);
  };
  keep_window(plan, start(plan.size().height - size.height), start(plan.size().width - size.width),
              size, mode, fill);
}

void random_crop_or_pad(Plan& plan, Rng& rng, Size size, Padding mode, const Values& fill) {
  const auto start = [&](Side spare) {
    return spare < 0 ? -below(rng, 1 - spare) : below(rng, spare + 1);
  };
  const Side top = start(plan.size().height - size.height);
  keep_window(plan, top, start(plan.size().width - size.width), size, mode, fill);
}

// With a `longest` of 0 the image covers `size`, and with 1 it fits inside.
void resize_keep_ratio(Plan& plan, Rng& rng, Size size, double longest, double scale_p, Range scale,
                       bool scales_area, double aspect_p, Range aspect,
                       Interpolation interpolation) {
  double factor = 1, stretch = 1;
  if (scale_p > 0 && rng.random() < scale_p) {
    factor = scales_area ? 1 / std::sqrt(scale.drawn(rng)) : scale.drawn(rng);
  }
  if (aspect_p > 0 && rng.random() < aspect_p) {
    stretch = std::sqrt(std::exp(rng.uniform(std::log(aspect.low), std::log(aspect.high))));
  }
  resize_to(plan, rng, interpolation, [&] {
    const double down = plan.height() / static_cast<double>(size.height);
    const double across = plan.width() / static_cast<double>(size.width);
    const double ratio = std::max(down, across) * longest + std::min(down, across) * (1 - longest);
    const auto side = [&](double scaled) { return std::max<Side>(rounded(scaled / ratio), 1); };
    return Size{side(plan.height() * (factor / stretch)), side(plan.width() * (factor * stretch))};
  });
}

// The largest size of whole patches, of the image's shape, that has at most `most_patches`. The
// search is timm's, since where it stops decides the size.
void resize_to_sequence(Plan& plan, Rng& rng, Size patch, double most_patches,
                        Interpolation interpolation) {
  const auto patches = [&](double factor) {
    return Size{whole(std::ceil(plan.height() * factor / static_cast<double>(patch.height))),
                whole(std::ceil(plan.width() * factor / static_cast<double>(patch.width)))};
  };
  resize_to(plan, rng, interpolation, [&] {
    double low = 1e-5 / 10;
    for (double high = 100; high - low >= 1e-5;) {
      const double middle = (low + high) / 2;
      const Size grid = patches(middle);
      (static_cast<double>(grid.height * grid.width) <= most_patches ? low : high) = middle;
    }
    const Size grid = patches(low);
    return Size{grid.height * patch.height, grid.width * patch.width};
  });
}

// As `random_resized_crop` crops, but `ratio` is relative to the image's own.
void random_relative_crop(Plan& plan, Rng& rng, Range scale, Range ratio) {
  const double own = plan.width() / plan.height();
  crop_window(plan, rng, scale, {ratio.low * own, ratio.high * own});
}

// To (height, width), or so that the shorter side is the one number.
void tensor_resize(Plan& plan, Rng&, const Values& sides, Filter filter) {
  const auto new_size = [&] {
    if (sides.size() != 1) return argument<Size>(sides);
    const double shorter = std::min(plan.height(), plan.width());
    return Size{whole(sides[0] * plan.height() / shorter),
                whole(sides[0] * plan.width() / shorter)};
  };
  plan.draft(new_size());
  const Size size = new_size();  // a draft may have changed the image's shape a little
  if (size == plan.size()) return;
  plan.add(Op::tensor_resize, size.height, size.width, filter);
  plan.note({Move::resize, size}, filter);
}

void to_rgb(Plan& plan, Rng&) {
  if (plan.channels() != 3) plan.convert(3);
}

void without_alpha(const StepSpec& spec, Plan& plan, Rng& rng) {
  if (plan.channels() == 4)
    throw Refusal(
        "an image processor takes grey or RGB images, not RGBA. Open the source with mode=\"RGB\"");
  for (const StepSpec& member : spec.members) member.describe(plan, rng);
}

}  // namespace

std::vector<Named> ready_made_steps() {
  return {RF_STEP(center_crop_or_pad),
          RF_STEP(random_crop_or_pad),
          RF_STEP(resize_keep_ratio),
          RF_STEP(resize_to_sequence),
          RF_STEP(random_relative_crop),
          RF_STEP(tensor_resize),
          RF_STEP(to_rgb),
          {"without_alpha", without_alpha}};
}

}  // namespace rf::plan
