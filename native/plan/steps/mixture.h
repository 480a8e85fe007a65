// What torchvision's AugMix and timm's share.
#pragma once

#include <numeric>

#include "plan/ops/mixture.h"
#include "plan/steps/step.h"

namespace rf::plan {

// The logarithm of a gamma variate, which for a small `alpha` would itself round to 0. This is
// Marsaglia and Tsang's method for `alpha + 1`, scaled down.
inline double log_gamma_variate(Rng& rng, double alpha) {
  const double d = alpha + 2.0 / 3;
  while (true) {
    const double x = rng.normal(), v = std::pow(1 + x / std::sqrt(9 * d), 3);
    if (v > 0 && std::log(1 - rng.random()) < x * x / 2 + d - d * v + d * std::log(v)) {
      return std::log(d * v) + std::log(1 - rng.random()) / alpha;
    }
  }
}

// `count` shares that add up to 1, rounded to float32 as the libraries have them. It takes one
// draw.
inline Values dirichlet(Rng& rng, double alpha, Side count) {
  if (!(alpha >= 1e-9 && alpha <= 1e9) || count < 1 || count > ops::kMaxBranches) {
    throw std::invalid_argument("a mixture's alpha or width is out of range");
  }
  Rng own(rng.bits());
  Values shares(static_cast<std::size_t>(count));
  for (double& share : shares) share = log_gamma_variate(own, alpha);
  const double largest = *std::max_element(shares.begin(), shares.end());
  for (double& share : shares) share = std::exp(share - largest);
  const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
  for (double& share : shares) share = static_cast<float>(share / total);
  return shares;
}

// Each branch is `depth` calls of `add_operation(branch)`, or with a depth below 1, one to three.
// Boxes and masks stay where they are, with the unchanged image that is part of the mixture.
template <class AddOperation>
void add_mixture(Plan& plan, Rng& rng, ops::Mixing mixing, double share, const Values& weights,
                 Side depth, AddOperation add_operation) {
  plan.add(Op::mixture, mixing, share, weights.size());
  for (const double weight : weights) {
    Plan branch(plan.size(), plan.channels());
    for (Side left = depth > 0 ? depth : 1 + below(rng, 3); left > 0; left--) add_operation(branch);
    plan.extend({weight, static_cast<double>(branch.numbers.size())});
    plan.extend(branch.numbers);
  }
}

}  // namespace rf::plan
