// Between Python's objects and the core's.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include <cstdlib>
#include <cstring>

#include "engine/mask.h"
#include "io/file.h"
#include "plan/ops/geometry.h"
#include "python/gil.h"

namespace rf::python {

namespace nb = nanobind;
using namespace nb::literals;

using Array = nb::ndarray<nb::c_contig, nb::device::cpu>;
using Pixels = nb::ndarray<const std::uint8_t, nb::ndim<3>, nb::c_contig, nb::device::cpu>;
using Floats = nb::ndarray<float, nb::ndim<3>, nb::c_contig, nb::device::cpu>;
using Integers = nb::ndarray<std::int64_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

inline Bytes view_of(nb::handle object) {
  const auto bytes = nb::cast<nb::bytes>(object);
  return {static_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
}

inline std::string path_of(nb::handle object) {
  const auto bytes = nb::cast<nb::bytes>(object);
  return {bytes.c_str(), bytes.size()};
}

inline nb::object bytes_or_none(Bytes bytes) {
  return bytes.size ? nb::object(nb::bytes(bytes.data, bytes.size)) : nb::none();
}

// For `np.frombuffer`, whose arrays may then be written to.
template <class Value>
nb::bytearray memory_of(const std::vector<Value>& values) {
  return nb::bytearray(values.data(), values.size() * sizeof(Value));
}

constexpr const char* kIsaNames[] = {"portable", "avx2", "avx512", "neon"};

inline const char* name_of(Isa isa) { return kIsaNames[static_cast<int>(isa)]; }

// Those of this processor, with the best last.
inline const std::vector<Isa>& usable_isas() {
  static const std::vector<Isa> usable = [best = best_isa()] {
    std::vector<Isa> found{Isa::portable};
    if (best == Isa::avx512) found.push_back(Isa::avx2);
    if (best != Isa::portable) found.push_back(best);
    return found;
  }();
  return usable;
}

// This and the next need the GIL, without which Python may be changing the environment.
inline const char* wanted_kernels() {
  const char* const wanted = std::getenv("RECFEED_KERNELS");
  return wanted && *wanted ? wanted : name_of(usable_isas().back());
}

// It is `recfeed._core.kernels` that refuses an unknown name.
inline Isa chosen_isa() {
  const char* const wanted = wanted_kernels();
  for (const Isa isa : usable_isas()) {
    if (std::strcmp(wanted, name_of(isa)) == 0) return isa;
  }
  return Isa::portable;
}

inline nb::tuple tuple_of(const io::Problem& problem) {
  return nb::make_tuple(problem.status, problem.first, problem.second);
}

template <class Enum, std::size_t kCount>
Enum named(const char* const (&names)[kCount], std::string_view name) {
  const auto found = std::find(names, names + kCount, name);
  if (found == names + kCount) throw nb::value_error("there is nothing of that name");
  return static_cast<Enum>(found - names);
}

inline plan::Size size_of(const Pixels& pixels) {
  return {static_cast<plan::Side>(pixels.shape(0)), static_cast<plan::Side>(pixels.shape(1))};
}

inline codecs::RawDecoder decoder_of(const Pixels& pixels) {
  const auto channels = static_cast<int>(std::min<std::size_t>(pixels.shape(2), 255));
  return {pixels.data(), plan::shape_of(size_of(pixels), channels)};
}

// The last axis has the bytes of each value, and `fill` those of one.
inline engine::Mask mask_of(const Pixels& values, nb::handle fill) {
  if (view_of(fill).size != values.shape(2)) throw nb::value_error("the fill is not one value");
  return {values.data(), size_of(values), view_of(fill)};
}

// Row `row` of a batch of images.
inline output::Target target_in(const Array& batch, std::size_t row, bool interleaved) {
  if (batch.ndim() != 4 || row >= batch.shape(0)) throw nb::value_error("no such row of images");
  output::Target target{};
  const nb::dlpack::dtype half{static_cast<std::uint8_t>(nb::dlpack::dtype_code::Float), 16, 1};
  if (batch.dtype() == nb::dtype<std::uint8_t>()) {
    target.dtype = output::Dtype::uint8;
  } else if (batch.dtype() == nb::dtype<float>()) {
    target.dtype = output::Dtype::float32;
  } else if (batch.dtype() == half) {
    target.dtype = output::Dtype::float16;
  } else if (batch.dtype() == nb::dtype<std::int16_t>()) {  // NumPy has no bfloat16
    target.dtype = output::Dtype::bfloat16;
  } else {
    throw nb::value_error("images cannot have this dtype");
  }
  const auto side = [&](std::size_t axis) {
    return static_cast<int>(std::min<std::size_t>(batch.shape(axis), ops::kMaxSide + 1));
  };
  target.shape = interleaved ? Shape{side(1), side(2), side(3)} : Shape{side(2), side(3), side(1)};
  target.data = static_cast<std::uint8_t*>(batch.data()) + row * (batch.nbytes() / batch.shape(0));
  target.interleaved = interleaved;
  return target;
}

}  // namespace rf::python
