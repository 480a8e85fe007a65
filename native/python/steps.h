// Step specs and plans' numbers, between Python and the core.
#pragma once

#include "plan/step_spec.h"
#include "python/convert.h"

namespace rf::python {

// Most numbers are ints, for each of which nanobind would make a float.
inline plan::Values values_of(nb::handle numbers) {
  const nb::tuple items(numbers);
  plan::Values values;
  values.reserve(items.size());
  for (const nb::handle number : items) {
    values.push_back(PyLong_CheckExact(number.ptr()) ? PyLong_AsDouble(number.ptr())
                                                     : PyFloat_AsDouble(number.ptr()));
    if (values.back() == -1 && PyErr_Occurred()) throw nb::python_error();
  }
  return values;
}

// From the nested tuples that `recfeed.transforms._step` describes.
plan::StepSpec step_spec_of(nb::handle given);

// From the key, and the bucket's height and width.
plan::BatchInfo batch_info_of(nb::handle given);

}  // namespace rf::python
