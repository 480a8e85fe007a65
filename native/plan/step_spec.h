// The built-in steps as data, so that a whole chunk can be planned without the GIL.
//
// Saved loader states depend on the order of the draws in this folder.
#pragma once

#include <string_view>

#include "core/rng.h"
#include "plan/plan.h"

namespace rf::plan {

// A step with its arguments, which `recfeed.transforms` has checked.
struct StepSpec {
  using Logic = void (*)(const StepSpec&, Plan&, Rng&);

  // Throws `Refusal`, or `std::logic_error` if the arguments are not the step's.
  void describe(Plan& plan, Rng& rng) const { logic(*this, plan, rng); }

  Logic logic;
  std::vector<Values> arguments;  // each is a number, several, or none
  std::vector<StepSpec> members;
};

// Throws `std::invalid_argument` if no step has the name.
StepSpec::Logic logic_of(std::string_view name);

// In the order of the numbers by which timm's steps take them.
std::vector<const char*> timm_operations();

}  // namespace rf::plan
