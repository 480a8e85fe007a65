// timm's RandAugment. Operations have timm's names.
#include <numeric>

#include "plan/steps/matrices.h"
#include "plan/steps/step.h"

namespace rf::plan {
namespace {

struct Turn {
  Plan& plan;
  Rng& rng;
  double strength;  // 1 is timm's magnitude 10
  Interpolation interpolation;
  const Values& fill;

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
    RF_OPERATION(TranslateXRel, t.warp(2, 0.45, t.plan.width())),
    RF_OPERATION(TranslateYRel, t.warp(5, 0.45, t.plan.height())),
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

// With `weights`, operations are drawn without replacement.
void timm_rand_augment(Plan& plan, Rng& rng, const Values& operations, const Values& weights,
                       Side count, double p, double magnitude, double spread, double most,
                       Interpolation interpolation, const Values& fill) {
  Values left = weights, running = weights;
  for (Side done = 0; done < count; done++) {
    std::partial_sum(left.begin(), left.end(), running.begin());
    const std::size_t chosen = left.empty() ? any_index(rng, operations) : by_weight(rng, running);
    if (!left.empty()) left.at(chosen) = 0;
    if (rng.random() >= p) continue;
    const auto number = static_cast<std::size_t>(whole(operations.at(chosen)));
    if (number >= std::size(kOperations)) throw std::invalid_argument("there is no such operation");
    const double strength = strength_of(rng, magnitude, spread, most);
    kOperations[number].apply({plan, rng, strength, interpolation, fill});
  }
}

}  // namespace

std::vector<const char*> timm_operations() {
  std::vector<const char*> names;
  for (const Operation& operation : kOperations) names.push_back(operation.name);
  return names;
}

std::vector<Named> timm_steps() { return {RF_STEP(timm_rand_augment)}; }

}  // namespace rf::plan
