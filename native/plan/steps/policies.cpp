// torchvision's automatic augmentation: operations drawn from a list, at a graded strength.
#include "plan/steps/matrices.h"
#include "plan/steps/mixture.h"
#include "plan/steps/step.h"

namespace rf::plan {
namespace {

// transforms/_policies.py lists them in the same order. Only AutoAugment inverts.
// clang-format off
enum class Operation {
  identity, shear_x, shear_y, translate_x, translate_y, rotate, brightness, saturation, contrast,
  sharpness, posterize, solarize, autocontrast, equalize, invert
};
// clang-format on

// The strongest of each kind of operation.
struct Policy {
  double shear, degrees, factor, dropped_bits;
  double shift_pixels, shift_share;  // of a side
  double kept_bits = 8;              // by the weakest posterizing
  // The scale of the thresholds for solarizing: 1 or 255. It decides those that are a whole level.
  double white = 1;
  bool on_tensor = false;  // whether torchvision uses its kernels for tensors
};

constexpr Policy kImageNet{0.3, 30, 0.9, 4, 0, 150.0 / 331};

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

// An empty `fill` is torchvision's None.
void apply(Plan& plan, Rng& rng, const Policy& policy, Operation operation, Grade grade,
           Interpolation interpolation, const Values& fill) {
  const double sign = rng.below(2) ? -1 : 1;
  const auto up_to = [&](double strongest) { return sign * grade.between(0, strongest); };
  const Values black{0}, &levels = fill.empty() ? black : fill;
  const auto warp = [&](const Values& matrix) {
    const Filter filter = interpolation.drawn(rng);
    if (!policy.on_tensor) return plan.warp(plan.size(), matrix, filter, levels);
    const bool is_shift = matrix[1] == 0 && matrix[3] == 0;  // by whole pixels
    if (is_shift || filter == Filter::nearest) {
      return plan.warp(plan.size(), matrix, Filter::nearest, levels);
    }
    plan.add(Op::tensor_affine, matrix[0], matrix[1], matrix[2], matrix[3], matrix[4], matrix[5],
             !fill.empty());
    plan.extend(plan.each(levels));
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
      if (policy.on_tensor) {
        return warp(
            affine({plan.width() / 2, plan.height() / 2}, -up_to(policy.degrees), {}, 1, {}));
      }
      return rotate(plan, up_to(policy.degrees), interpolation.drawn(rng), levels);
    case Operation::brightness:
      return plan.add(Op::brightness, 1 + up_to(policy.factor));
    case Operation::saturation:
      return plan.add(policy.on_tensor ? Op::tensor_saturation : Op::saturation,
                      1 + up_to(policy.factor));
    case Operation::contrast:
      return plan.add(policy.on_tensor ? Op::tensor_contrast : Op::contrast,
                      1 + up_to(policy.factor));
    case Operation::sharpness:
      return plan.add(Op::sharpness, 1 + up_to(policy.factor));
    case Operation::posterize: {
      const double dropped = static_cast<double>(grade.grade) * policy.dropped_bits /
                             static_cast<double>(grade.bins - 1);
      return plan.posterize(static_cast<int>(rounded(policy.kept_bits - dropped)));
    }
    case Operation::solarize:
      return plan.add(Op::solarize, std::ceil(255 / policy.white * grade.between(policy.white, 0)));
    case Operation::autocontrast:
      return plan.add(Op::autocontrast);
    case Operation::equalize:
      return plan.add(Op::equalize);
    case Operation::invert:
      return plan.add(Op::solarize, 0);
    default:
      return;
  }
}

void apply_one(Plan& plan, Rng& rng, const Policy& policy, Grade grade, Interpolation interpolation,
               const Values& fill) {
  const auto operation = static_cast<Operation>(below(rng, static_cast<Side>(Operation::invert)));
  apply(plan, rng, policy, operation, grade, interpolation, fill);
}

void rand_augment(Plan& plan, Rng& rng, Side num_ops, Side magnitude, Side bins,
                  Interpolation interpolation, const Values& fill) {
  for (Side done = 0; done < num_ops; done++) {
    apply_one(plan, rng, kImageNet, {magnitude, bins}, interpolation, fill);
  }
}

void trivial_augment_wide(Plan& plan, Rng& rng, Side bins, Interpolation interpolation,
                          const Values& fill) {
  apply_one(plan, rng, {0.99, 135, 0.99, 6, 32, 0}, {below(rng, bins), bins}, interpolation, fill);
}

// `table` has pairs of operations, each as its number, its probability and its grade.
void auto_augment(Plan& plan, Rng& rng, const Values& table, double white,
                  Interpolation interpolation, const Values& fill) {
  Policy policy = kImageNet;
  policy.white = white;
  const auto pair = static_cast<std::size_t>(below(rng, static_cast<Side>(table.size() / 6)));
  for (const std::size_t at : {6 * pair, 6 * pair + 3}) {
    if (rng.random() >= table[at + 1]) continue;
    apply(plan, rng, policy, static_cast<Operation>(whole(table[at])), {whole(table[at + 2]), 10},
          interpolation, fill);
  }
}

void aug_mix(Plan& plan, Rng& rng, const Values& operations, Side severity, Side width, Side depth,
             double alpha, Interpolation interpolation, const Values& fill) {
  constexpr Policy kPolicy{0.3, 30, 0.9, 4, 0, 1.0 / 3, 4, 255, true};
  const Values shares = dirichlet(rng, alpha, 2);
  Values weights = dirichlet(rng, alpha, width);
  for (double& weight : weights) weight *= shares[1];
  add_mixture(plan, rng, ops::Mixing::summed, shares[0], weights, depth, [&](Plan& branch) {
    const auto operation = static_cast<Operation>(whole(operations[any_index(rng, operations)]));
    apply(branch, rng, kPolicy, operation, {below(rng, severity), 10}, interpolation, fill);
  });
}

}  // namespace

std::vector<Named> policy_steps() {
  return {RF_STEP(rand_augment), RF_STEP(trivial_augment_wide), RF_STEP(auto_augment),
          RF_STEP(aug_mix)};
}

}  // namespace rf::plan
