// Plans, and the built-in steps that write them.
#include "python/steps.h"

#include <nanobind/stl/array.h>
#include <nanobind/stl/string_view.h>

namespace rf::python {
namespace {

using plan::Filter, plan::Move, plan::Padding, plan::Plan, plan::Side, plan::Values, plan::Op;

constexpr const char* kFilters[] = {"nearest", "bilinear", "bicubic"};
constexpr const char* kPaddings[] = {"constant", "edge", "reflect", "symmetric"};

template <class Enum, std::size_t kCount>
Enum named(const char* const (&names)[kCount], std::string_view name) {
  const auto found = std::find(names, names + kCount, name);
  if (found == names + kCount) throw nb::value_error("there is no such filter or padding");
  return static_cast<Enum>(found - names);
}

// Whole numbers become ints.
nb::tuple tuple_of(const double* from, const double* to) {
  nb::list items;
  for (; from < to; from++) {
    const bool is_whole = std::abs(*from) < 0x1p53 && *from == std::floor(*from);
    is_whole ? items.append(static_cast<std::int64_t>(*from)) : items.append(*from);
  }
  return nb::tuple(items);
}

nb::tuple tuple_of(const Values& values) {
  return tuple_of(values.data(), values.data() + values.size());
}

// The name of the verb's method, and those of its arguments that say where the pixels go.
nb::tuple tuple_of(const Move& move) {
  const auto [height, width] = move.size;
  const auto call = [](const char* verb, auto... arguments) {
    return nb::make_tuple(verb, nb::make_tuple(arguments...));
  };
  const auto given = [&](std::size_t at) { return plan::whole(move.given.at(at)); };
  switch (move.kind) {
    case Move::crop:
      return call("crop", given(0), given(1), height, width);
    case Move::pad:
      return call("pad", nb::make_tuple(given(0), given(1), given(2), given(3)),
                  kPaddings[given(4)]);
    case Move::resize:
      return call("resize", height, width);
    case Move::warp:
      return call("warp", height, width, tuple_of(move.given));
    case Move::mirror_x:
      return call("mirror_x");
    case Move::mirror_y:
      return call("mirror_y");
    default:
      return call("transpose");
  }
}

void watch(Plan& plan, const nb::ndarray<const double, nb::shape<-1, 4>, nb::device::cpu>& xyxy) {
  plan.moves.clear();
  plan.corners.reset();
  if (xyxy.is_valid()) plan.corners = corners_in(xyxy, 0, xyxy.shape(0));
}

void bind_state(nb::class_<Plan>& plan) {
  plan.def("__init__", [](Plan* self, Side height, Side width,
                          int channels) { new (self) Plan({height, width}, channels); })
      .def("restart", [](Plan& self, Side height, Side width,
                         int channels) { self = Plan({height, width}, channels); })
      .def_prop_ro("height", [](const Plan& self) { return self.size().height; })
      .def_prop_ro("width", [](const Plan& self) { return self.size().width; })
      .def_prop_ro("channels", &Plan::channels)
      .def_prop_ro("scaling", [](const Plan& self) { return tuple_of(self.scaling()); })
      .def_prop_rw(
          "numbers", [](const Plan& self) { return tuple_of(self.numbers); },
          [](Plan& self, nb::handle numbers) { self.numbers = values_of(numbers); })
      .def("add", [](Plan& self, const nb::args& numbers) { self.extend(values_of(numbers)); })
      .def("watch", watch, "xyxy"_a.none())
      .def("corners", [](const Plan& self) { return arrays_of(self.corners.value().boxes); })
      .def("moves", [](const Plan& self) {
        nb::list moves;
        for (const Move& move : self.moves) moves.append(tuple_of(move));
        return moves;
      });
}

void bind_verbs(nb::class_<Plan>& plan) {
  plan.def("crop", [](Plan& self, Side top, Side left, Side height,
                      Side width) { self.crop(top, left, {height, width}); })
      .def("pad",
           [](Plan& self, plan::Sides sides, std::string_view mode, const Values& fill) {
             for (const Side side : sides) plan::whole(static_cast<double>(side));
             self.pad(sides, named<Padding>(kPaddings, mode), fill);
           })
      .def("resize",
           [](Plan& self, Side height, Side width, std::string_view filter) {
             self.resize({height, width}, named<Filter>(kFilters, filter));
           })
      .def("warp",
           [](Plan& self, Side height, Side width, const Values& matrix, std::string_view filter,
              const Values& fill) {
             self.warp({height, width}, matrix, named<Filter>(kFilters, filter), fill);
           })
      .def("note_resize",
           [](Plan& self, Side height, Side width) { self.note({Move::resize, {height, width}}); })
      .def("note_warp",
           [](Plan& self, Side height, Side width, const Values& matrix) {
             self.note({Move::warp, {height, width}, matrix});
           })
      .def("mirror_x", &Plan::mirror_x)
      .def("mirror_y", &Plan::mirror_y)
      .def("transpose", &Plan::transpose)
      .def("turn_upright", &Plan::turn_upright)
      .def("convert", &Plan::convert);
}

void raise_as_fault(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const plan::Refusal& refusal) {
    const nb::object kind = nb::module_::import_("recfeed._core.errors").attr("SampleFault");
    PyErr_SetObject(kind.ptr(), kind("steps", refusal.what()).ptr());
  }
}

}  // namespace

plan::StepSpec recipe_of(nb::handle given) {
  const auto fields = nb::cast<nb::tuple>(given);
  plan::StepSpec recipe{plan::logic_of(nb::cast<std::string_view>(fields[0])), {}, {}};
  for (const nb::handle each : nb::cast<nb::tuple>(fields[1])) {
    recipe.arguments.push_back(values_of(each));
  }
  for (const nb::handle each : nb::cast<nb::tuple>(fields[2])) {
    recipe.members.push_back(recipe_of(each));
  }
  return recipe;
}

nb::tuple arrays_of(const std::vector<plan::Box>& boxes) {
  std::vector<float> corners;
  std::vector<std::int64_t> rows;
  for (const plan::Box& box : boxes) {
    for (const double edge : {box.left, box.top, box.right, box.bottom}) {
      corners.push_back(static_cast<float>(edge));
    }
    rows.push_back(box.row);
  }
  return nb::make_tuple(memory_of(corners), memory_of(rows));
}

void bind_steps(nb::module_& m) {
  nb::register_exception_translator(raise_as_fault);
  nb::class_<Plan> plan(m, "Plan");
  bind_state(plan);
  bind_verbs(plan);
  m.def("describe",
        [](nb::handle recipe, Plan& self, Rng& rng) { recipe_of(recipe).describe(self, rng); });
  nb::list names;
  for (const char* const name : plan::timm_operations()) names.append(name);
  m.attr("TIMM_OPERATIONS") = nb::tuple(names);
}

}  // namespace rf::python
