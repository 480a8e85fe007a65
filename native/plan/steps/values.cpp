// Steps on the values that a model takes.
#include "plan/steps/step.h"

namespace rf::plan {
namespace {

void normalize(Plan& plan, Rng&, const Values& mean, const Values& deviation) {
  const Values means = plan.each(mean), stds = plan.each(deviation), &before = plan.scaling();
  const double unit = plan.is_stored() ? 1 : 1.0 / 255;
  Values scaling;
  scaling.reserve(2 * means.size());
  for (std::size_t channel = 0; channel < means.size(); channel++) {
    const double scale = before.empty() ? unit : before.at(2 * channel);
    const double bias = before.empty() ? 0 : before.at(2 * channel + 1);
    scaling.push_back(scale / stds[channel]);
    scaling.push_back((bias - means[channel]) / stds[channel]);
  }
  plan.normalize(std::move(scaling));
}

void require_levels(const Values& values) {
  for (const double value : values) {
    if (0 <= value && value <= 255 && value == std::floor(value)) continue;
    throw Refusal("RandomErasing has value=" + text_of(value) +
                  ", but with no Normalize before it a value is a whole level from 0 to 255. "
                  "Give a level, or move it after Normalize");
  }
}

// Ten tries at a rectangle that fits. With no `value`, it erases with noise.
void erase_anywhere(Plan& plan, Rng& rng, Range scale, Range ratio, const Values& value) {
  const Range logs{std::log(ratio.low), std::log(ratio.high)};
  for (int trial = 0; trial < 10; trial++) {
    const double area = plan.height() * plan.width() * scale.drawn(rng);
    const double aspect = std::exp(logs.drawn(rng));
    const double rows = std::nearbyint(std::sqrt(area * aspect));
    const double columns = std::nearbyint(std::sqrt(area / aspect));
    if (!(rows < plan.height() && columns < plan.width())) continue;
    const Size size{whole(rows), whole(columns)};
    const Side top = below(rng, plan.size().height - size.height + 1);
    const Side left = below(rng, plan.size().width - size.width + 1);
    const Side noise_key = value.empty() ? 1 + below(rng, 0x7FFFFFFF) : 0;
    if (size.height && size.width) {
      plan.erase(top, left, size, value.empty() ? Values{0} : value, noise_key);
    }
    return;
  }
}

void random_erasing(Plan& plan, Rng& rng, double p, Range scale, Range ratio, const Values& value) {
  if (rng.random() >= p) return;
  if (plan.scaling().empty()) require_levels(value);
  erase_anywhere(plan, rng, scale, ratio, value);
}

// What timm's modes "const", "rand" and "pixel" erase with.
enum class Erasure { zero, one_colour, noise };

// Several rectangles share the area.
void timm_random_erasing(Plan& plan, Rng& rng, double p, Range scale, Range ratio, Side fewest,
                         Side most, Erasure erasure) {
  if (rng.random() >= p) return;
  const Side count = fewest == most ? most : fewest + below(rng, most - fewest + 1);
  const Range each{scale.low / static_cast<double>(count), scale.high / static_cast<double>(count)};
  Values value(erasure == Erasure::noise ? 0 : static_cast<std::size_t>(plan.channels()));
  for (Side done = 0; done < count; done++) {
    for (double& channel : value) channel = erasure == Erasure::one_colour ? rng.normal() : 0;
    erase_anywhere(plan, rng, each, ratio, value);
  }
}

}  // namespace

std::vector<Named> value_steps() {
  return {RF_STEP(normalize), RF_STEP(random_erasing), RF_STEP(timm_random_erasing)};
}

}  // namespace rf::plan
