// timm's RandAugment, AutoAugment and AugMix. Operations have timm's names.
#include <numeric>

#include "plan/steps/matrices.h"
#include "plan/steps/mixture.h"
#include "plan/steps/step.h"

namespace rf::plan {
namespace {

struct Turn {
  Plan& plan;
  Rng& rng;
  double strength;  // 1 is timm's magnitude 10
  Interpolation interpolation;
  const Values& fill;
  double shift_share = 0.45, shift_pixels = 0;  // at a strength of 1

  double either_way() const { return rng.below(2) ? -strength : strength; }
  int of(int most) const { return static_cast<int>(strength * most); }

  void enhance(Op op) const { plan.add(op, strength * 1.8 + 0.1); }
  void enhance_increasingly(Op op) const { plan.add(op, std::max(1 + either_way() * 0.9, 0.1)); }

  // Warps by a matrix that differs from the identity in one entry.
  void warp(std::size_t entry, double share, double of_side = 1) const {
    Values matrix{1, 0, 0, 0, 1, 0};
    matrix[entry] = either_way() * share * of_side;
    plan.warp(plan.size(), matrix, interpolation.drawn(rng), fill);
  }

  void turn() const {
    const double degrees = either_way() * 30;
    rotate(plan, degrees, interpolation.drawn(rng), fill);
  }
};

struct Operation {
  const char* name;
  void (*apply)(const Turn&);
};

// clang-format off
#define RF_OPERATION(name, work) {#name, [](const Turn& t) { work; }}
constexpr Operation kOperations[] = {
    RF_OPERATION(AutoContrast, t.plan.add(Op::autocontrast)),
    RF_OPERATION(Equalize, t.plan.add(Op::equalize)),
    RF_OPERATION(Invert, t.plan.add(Op::solarize, 0)),
    RF_OPERATION(Posterize, t.plan.posterize(t.of(4))),
    RF_OPERATION(PosterizeIncreasing, t.plan.posterize(std::max(4 - t.of(4), 0))),
    RF_OPERATION(Solarize, t.plan.add(Op::solarize, std::min(t.of(256), 256))),
    RF_OPERATION(SolarizeIncreasing, t.plan.add(Op::solarize, std::max(256 - t.of(256), 0))),
    RF_OPERATION(SolarizeAdd, t.plan.add(Op::lift_shadows, std::min(t.of(110), 128))),
    RF_OPERATION(Desaturate,
                 t.plan.add(Op::saturation, std::max(1 - (0.5 + 0.5 * t.strength), 0.0))),
    RF_OPERATION(GaussianBlur, t.plan.add(Op::box_blur, std::min(0.1 + 1.9 * t.strength, 2.0))),
    RF_OPERATION(Color, t.enhance(Op::saturation)),
    RF_OPERATION(Contrast, t.enhance(Op::contrast)),
    RF_OPERATION(Brightness, t.enhance(Op::brightness)),
    RF_OPERATION(Sharpness, t.enhance(Op::sharpness)),
    RF_OPERATION(ColorIncreasing, t.enhance_increasingly(Op::saturation)),
    RF_OPERATION(ContrastIncreasing, t.enhance_increasingly(Op::contrast)),
    RF_OPERATION(BrightnessIncreasing, t.enhance_increasingly(Op::brightness)),
    RF_OPERATION(SharpnessIncreasing, t.enhance_increasingly(Op::sharpness)),
    RF_OPERATION(Rotate, t.turn()),
    RF_OPERATION(ShearX, t.warp(1, 0.3)),
    RF_OPERATION(ShearY, t.warp(3, 0.3)),
    RF_OPERATION(TranslateXRel, t.warp(2, t.shift_share, t.plan.width())),
    RF_OPERATION(TranslateYRel, t.warp(5, t.shift_share, t.plan.height())),
    RF_OPERATION(TranslateX, t.warp(2, t.shift_pixels)),
    RF_OPERATION(TranslateY, t.warp(5, t.shift_pixels)),
    RF_OPERATION(PosterizeOriginal, t.plan.posterize(t.of(4) + 4)),
    RF_OPERATION(GaussianBlurRand,
                 t.plan.add(Op::box_blur, t.rng.uniform(0.1, 2 * std::min(t.strength, 1.0)))),
};
#undef RF_OPERATION
// clang-format on

double strength_of(Rng& rng, double magnitude, double spread, double most) {
  if (spread > 100) {  // timm's way of asking for a uniform draw
    magnitude *= rng.random();
  } else if (spread > 0) {
    magnitude += spread * rng.normal();
  }
  return std::min(std::max(magnitude, 0.0), most) / 10;
}

const Operation& operation_of(double number) {
  const auto at = static_cast<std::size_t>(whole(number));
  if (at >= std::size(kOperations)) throw std::invalid_argument("there is no such operation");
  return kOperations[at];
}

// Calls `use` with `count` indices of `items`. With `weights`, they are drawn without replacement.
template <class Items, class Use>
void draw_several(Rng& rng, const Items& items, const Values& weights, Side count, Use use) {
  Values left = weights, running = weights;
  for (Side done = 0; done < count; done++) {
    std::partial_sum(left.begin(), left.end(), running.begin());
    const std::size_t chosen = left.empty() ? any_index(rng, items) : by_weight(rng, running);
    if (!left.empty()) left.at(chosen) = 0;
    use(chosen);
  }
}

// RandAugment from a string, whose operations all have the same settings.
void timm_rand_augment(Plan& plan, Rng& rng, const Values& operations, const Values& weights,
                       Side count, double p, double magnitude, double spread, double most,
                       Interpolation interpolation, const Values& fill) {
  draw_several(rng, operations, weights, count, [&](std::size_t chosen) {
    if (rng.random() >= p) return;
    const double strength = strength_of(rng, magnitude, spread, most);
    operation_of(operations.at(chosen)).apply({plan, rng, strength, interpolation, fill});
  });
}

// timm's `AugmentOp`. The two steps below have these as their members.
void timm_operation(Plan& plan, Rng& rng, double number, double p, double magnitude, double spread,
                    double most, double shift_share, double shift_pixels,
                    Interpolation interpolation, const Values& fill) {
  if (p < 1 && rng.random() >= p) return;
  const double strength = strength_of(rng, magnitude, spread, most);
  operation_of(number).apply({plan, rng, strength, interpolation, fill, shift_share, shift_pixels});
}

// Its arguments are the members' weights, or none, and how many members are applied.
void timm_several(const StepSpec& spec, Plan& plan, Rng& rng) {
  draw_several(rng, spec.members, spec.arguments.at(0), argument<Side>(spec.arguments.at(1)),
               [&](std::size_t chosen) { spec.members.at(chosen).describe(plan, rng); });
}

// Its arguments are alpha, the width, the depth, and whether the branches are blended in turn.
void timm_aug_mix(const StepSpec& spec, Plan& plan, Rng& rng) {
  const double alpha = argument<double>(spec.arguments.at(0));
  const bool in_turn = argument<bool>(spec.arguments.at(3));
  Values weights = dirichlet(rng, alpha, argument<Side>(spec.arguments.at(1)));
  const double share = dirichlet(rng, alpha, 2)[0];
  // In turn, each branch is thinned by those that come after it.
  float left = 1;
  for (auto weight = weights.rbegin(); in_turn && weight != weights.rend(); ++weight) {
    const auto wanted = static_cast<float>(*weight * share);
    const float factor = wanted < left ? wanted / left : 1;
    *weight = factor;
    left *= 1 - factor;
  }
  add_mixture(plan, rng, in_turn ? ops::Mixing::in_turn : ops::Mixing::then_blend, share, weights,
              argument<Side>(spec.arguments.at(2)), [&](Plan& branch) {
                spec.members[any_index(rng, spec.members)].describe(branch, rng);
              });
}

}  // namespace

std::vector<const char*> timm_operations() {
  std::vector<const char*> names;
  for (const Operation& operation : kOperations) names.push_back(operation.name);
  return names;
}

std::vector<Named> timm_steps() {
  return {RF_STEP(timm_rand_augment),
          RF_STEP(timm_operation),
          {"timm_several", timm_several},
          {"timm_aug_mix", timm_aug_mix}};
}

}  // namespace rf::plan
