// torchvision's automatic augmentation: operations drawn from a list, at a graded strength.
#include "plan/steps/matrices.h"
#include "plan/steps/step.h"

namespace rf::plan {
namespace {

// clang-format off
enum class Operation {
  identity, shear_x, shear_y, translate_x, translate_y, rotate, brightness, saturation, contrast,
  sharpness, posterize, solarize, autocontrast, equalize, count
};
// clang-format on

// The strongest of each kind of operation.
struct Policy {
  double shear, degrees, factor, dropped_bits;
  double shift_pixels, shift_share;  // of a side
};

struct Grade {
  Side grade, bins;

  // As `torch.linspace` rounds it. Truncation follows, so the last bit can move a pixel.
  double between(double weakest, double strongest) const {
    const auto first = static_cast<float>(weakest), last = static_cast<float>(strongest);
    const double step = (last - first) / static_cast<float>(bins - 1);
    return static_cast<float>(grade < bins / 2
                                  ? first + step * static_cast<double>(grade)
                                  : last + step * static_cast<double>(grade - bins + 1));
  }
};

void apply_one(Plan& plan, Rng& rng, const Policy& policy, Grade grade, Interpolation interpolation,
               const Values& fill) {
  const auto operation = static_cast<Operation>(below(rng, static_cast<Side>(Operation::count)));
  const double sign = rng.below(2) ? -1 : 1;
  const auto up_to = [&](double strongest) { return sign * grade.between(0, strongest); };
  const auto warp = [&](const Values& matrix) {
    plan.warp(plan.size(), matrix, interpolation.drawn(rng), fill);
  };
  const auto lean = [&] { return std::atan(up_to(policy.shear)) * (180 / kPi); };
  const auto back = [&](double side) {
    return -std::trunc(up_to(policy.shift_pixels + policy.shift_share * side));
  };
  switch (operation) {
    case Operation::shear_x:
      return warp(affine({}, 0, {}, 1, {lean(), 0}));
    case Operation::shear_y:
      return warp(affine({}, 0, {}, 1, {0, lean()}));
    case Operation::translate_x:
      return warp({1, 0, back(plan.width()), 0, 1, 0});
    case Operation::translate_y:
      return warp({1, 0, 0, 0, 1, back(plan.height())});
    case Operation::rotate:
      return rotate(plan, up_to(policy.degrees), interpolation.drawn(rng), fill);
    case Operation::brightness:
      return plan.add(Op::brightness, 1 + up_to(policy.factor));
    case Operation::saturation:
      return plan.add(Op::saturation, 1 + up_to(policy.factor));
    case Operation::contrast:
      return plan.add(Op::contrast, 1 + up_to(policy.factor));
    case Operation::sharpness:
      return plan.add(Op::sharpness, 1 + up_to(policy.factor));
    case Operation::posterize: {
      const double dropped = static_cast<double>(grade.grade) * policy.dropped_bits /
                             static_cast<double>(grade.bins - 1);
      return plan.posterize(static_cast<int>(rounded(8 - dropped)));
    }
    case Operation::solarize:
      return plan.add(Op::solarize, std::ceil(255 * grade.between(1, 0)));
    case Operation::autocontrast:
      return plan.add(Op::autocontrast);
    case Operation::equalize:
      return plan.add(Op::equalize);
    default:
      return;
  }
}

void rand_augment(Plan& plan, Rng& rng, Side num_ops, Side magnitude, Side bins,
                  Interpolation interpolation, const Values& fill) {
  for (Side done = 0; done < num_ops; done++) {
    apply_one(plan, rng, {0.3, 30, 0.9, 4, 0, 150.0 / 331}, {magnitude, bins}, interpolation, fill);
  }
}

void trivial_augment_wide(Plan& plan, Rng& rng, Side bins, Interpolation interpolation,
                          const Values& fill) {
  apply_one(plan, rng, {0.99, 135, 0.99, 6, 32, 0}, {below(rng, bins), bins}, interpolation, fill);
}

}  // namespace

std::vector<Named> policy_steps() { return {RF_STEP(rand_augment), RF_STEP(trivial_augment_wide)}; }

}  // namespace rf::plan
