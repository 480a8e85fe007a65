// Recipes, plans' numbers and boxes, between Python and the core.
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
plan::StepSpec recipe_of(nb::handle given);

// Rows `from` to `to` of an array of left, top, right and bottom.
template <class Rows>
plan::Boxes corners_in(const Rows& xyxy, std::size_t from, std::size_t to) {
  plan::Boxes corners;
  for (std::size_t row = from; row < to; row++) {
    corners.boxes.push_back(
        {xyxy(row, 0), xyxy(row, 1), xyxy(row, 2), xyxy(row, 3), static_cast<std::int64_t>(row)});
  }
  return corners;
}

// Some boxes' float32 corners, and the rows at which they first stood.
nb::tuple arrays_of(const std::vector<plan::Box>& boxes);

}  // namespace rf::python
