// Steps that resize the whole image. A `max_size` of 0 is none.
#include "plan/steps/step.h"

namespace rf::plan {
namespace {

void resize_to(Plan& plan, Rng& rng, double height, double width, Interpolation interpolation) {
  plan.resize({std::max<Side>(whole(height), 1), std::max<Side>(whole(width), 1)},
              interpolation.drawn(rng));
}

void resize(Plan& plan, Rng& rng, Size size, Interpolation interpolation) {
  plan.resize(size, interpolation.drawn(rng));
}

// With a `size` of 0, the longer side becomes `max_size`.
void resize_shorter(Plan& plan, Rng& rng, double size, double max_size,
                    Interpolation interpolation) {
  double shorter = std::min(plan.height(), plan.width());
  double longer = std::max(plan.height(), plan.width());
  if (size > 0) {
    longer = std::floor(size * longer / shorter);
    shorter = size;
  }
  if (max_size > 0 && (size <= 0 || longer > max_size)) {
    shorter = max_size * shorter / longer;
    longer = max_size;
  }
  const bool is_tall = plan.width() <= plan.height();
  resize_to(plan, rng, is_tall ? longer : shorter, is_tall ? shorter : longer, interpolation);
}

void random_resize(Plan& plan, Rng& rng, Side min_size, Side max_size,
                   Interpolation interpolation) {
  const auto size = static_cast<double>(min_size + below(rng, max_size - min_size));
  const double shorter = std::min(plan.height(), plan.width());
  resize_to(plan, rng, size * plan.height() / shorter, size * plan.width() / shorter,
            interpolation);
}

void random_shortest_size(Plan& plan, Rng& rng, const Values& min_size, double max_size,
                          Interpolation interpolation) {
  const double height = plan.height(), width = plan.width();
  double factor = min_size[any_index(rng, min_size)] / std::min(height, width);
  if (max_size > 0) factor = std::min(factor, max_size / std::max(height, width));
  resize_to(plan, rng, height * factor, width * factor, interpolation);
}

double factor_to_fit(const Plan& plan, Size size) {
  return std::min(static_cast<double>(size.height) / plan.height(),
                  static_cast<double>(size.width) / plan.width());
}

void scale_jitter(Plan& plan, Rng& rng, Size size, Range scale, Interpolation interpolation) {
  const double factor = factor_to_fit(plan, size) * scale.drawn(rng);
  resize_to(plan, rng, plan.height() * factor, plan.width() * factor, interpolation);
}

void letterbox(Plan& plan, Rng& rng, Size size, const Values& fill, Interpolation interpolation) {
  const double factor = factor_to_fit(plan, size);
  resize_to(plan, rng, std::nearbyint(plan.height() * factor),
            std::nearbyint(plan.width() * factor), interpolation);
  const Side down = size.height - plan.size().height, across = size.width - plan.size().width;
  plan.pad({across / 2, down / 2, (across + 1) / 2, (down + 1) / 2}, Padding::constant, fill);
}

void dit_center_crop(Plan& plan, Rng&, Side side) {
  while (std::min(plan.size().height, plan.size().width) >= 2 * side) {
    plan.resize({plan.size().height / 2, plan.size().width / 2}, Filter::box);
  }
  const double factor = static_cast<double>(side) / std::min(plan.height(), plan.width());
  plan.resize({rounded(plan.height() * factor), rounded(plan.width() * factor)}, Filter::bicubic);
  plan.crop((plan.size().height - side) / 2, (plan.size().width - side) / 2, {side, side});
}

}  // namespace

std::vector<Named> scaling_steps() {
  return {RF_STEP(resize),         RF_STEP(resize_shorter),
          RF_STEP(random_resize),  RF_STEP(random_shortest_size),
          RF_STEP(scale_jitter),   RF_STEP(letterbox),
          RF_STEP(dit_center_crop)};
}

}  // namespace rf::plan
