// Steps that change colours and sharpness.
#include "plan/steps/step.h"

namespace rf::plan {
namespace {

struct Change {
  Op op;
  Range amounts;

  void make(Plan& plan, Rng& rng) const {
    const double amount = amounts.drawn(rng);
    op == Op::hue ? plan.hue(amount) : plan.add(op, amount);
  }
};

// Takes one draw. Its number picks among the orders as a dictionary would list them.
template <class Item>
std::vector<Item> in_any_order(Rng& rng, std::vector<Item> items) {
  Side orders = 1;
  for (std::size_t count = items.size(); count; count--) orders *= static_cast<Side>(count);
  Side number = below(rng, orders);
  for (auto next = items.begin(); next != items.end(); ++next) {
    orders /= items.end() - next;
    const auto chosen = next + static_cast<std::ptrdiff_t>(number / orders);
    std::rotate(next, chosen, chosen + 1);
    number %= orders;
  }
  return items;
}

void color_jitter(Plan& plan, Rng& rng, const Values& brightness, const Values& contrast,
                  const Values& saturation, const Values& hue) {
  std::vector<Change> changes;
  const auto want = [&](Op op, const Values& bounds) {
    if (!bounds.empty()) changes.push_back({op, argument<Range>(bounds)});
  };
  want(Op::brightness, brightness);
  want(Op::contrast, contrast);
  want(Op::saturation, saturation);
  want(Op::hue, hue);
  for (const Change& change : in_any_order(rng, std::move(changes))) change.make(plan, rng);
}

void random_photometric_distort(Plan& plan, Rng& rng, Range brightness, Range contrast,
                                Range saturation, Range hue, double p) {
  Change changes[] = {{Op::brightness, brightness},
                      {Op::contrast, contrast},
                      {Op::saturation, saturation},
                      {Op::hue, hue}};
  if (!rng.below(2)) std::rotate(changes + 1, changes + 2, changes + 4);  // contrast comes last
  for (const Change& change : changes) {
    if (rng.random() < p) change.make(plan, rng);
  }
  if (rng.random() >= p) return;
  const std::vector<int> order = in_any_order<int>(rng, {0, 1, 2});
  if (plan.channels() > 1) plan.add(Op::permute, order[0], order[1], order[2]);
}

void random_hsv(Plan& plan, Rng& rng, double hue, double saturation, double value) {
  const double turns = rng.uniform(-hue, hue), richer = 1 + rng.uniform(-saturation, saturation);
  plan.add(Op::hsv, turns, richer, 1 + rng.uniform(-value, value));
}

void grayscale(Plan& plan, Rng&, int channels) {
  plan.convert(1);
  plan.convert(channels);
}

void random_lighting(Plan& plan, Rng& rng, double alpha) {
  // The principal components of ImageNet's colours: each one's size in levels, and its direction.
  constexpr struct {
    double size, red, green, blue;
  } kComponents[] = {{55.46, -0.5675, -0.5808, -0.5836},
                     {4.794, 0.7192, -0.0045, -0.6948},
                     {1.148, 0.4009, -0.8140, 0.4203}};
  if (plan.channels() == 1) {
    throw Refusal(
        "RandomLighting needs colour, but the image has 1 channel. Open the source with "
        "mode=\"RGB\", or move the step before Grayscale");
  }
  double red = 0, green = 0, blue = 0;
  for (const auto& component : kComponents) {
    const double amount = component.size * alpha * rng.normal();
    red += component.red * amount;
    green += component.green * amount;
    blue += component.blue * amount;
  }
  // What adding an amount to a level comes to, once the sum is truncated and clamped.
  const auto levels = [](double amount) { return std::clamp(std::floor(amount), -255.0, 255.0); };
  plan.add(Op::shift, levels(red), levels(green), levels(blue));
}

void gaussian_blur(Plan& plan, Rng& rng, Size kernel, Range sigma) {
  plan.add(Op::gaussian_blur, kernel.height / 2, kernel.width / 2, sigma.drawn(rng));
}

void pillow_blur(Plan& plan, Rng& rng, Range radius) { plan.add(Op::box_blur, radius.drawn(rng)); }

// `change` is an operation and its arguments, or nothing.
void sometimes(Plan& plan, Rng& rng, double p, const Values& change) {
  if (rng.random() < p) plan.extend(change);
}

}  // namespace

std::vector<Named> colour_steps() {
  return {RF_STEP(color_jitter),  RF_STEP(random_photometric_distort),
          RF_STEP(grayscale),     RF_STEP(random_lighting),
          RF_STEP(gaussian_blur), RF_STEP(pillow_blur),
          RF_STEP(sometimes),     RF_STEP(random_hsv)};
}

}  // namespace rf::plan
