// The core's enumerations and limits.
#include "engine/image.h"
#include "engine/value.h"
#include "kernels/colour/arithmetic.h"
#include "kernels/filter/arithmetic.h"
#include "kernels/mxnet/extension.h"
#include "kernels/mxnet/floats.h"
#include "kernels/resample/arithmetic.h"
#include "python/convert.h"

namespace rf::python {
namespace {

void bind_enumerations(nb::module_& m) {
#define RF_VALUE(Enum, name) .value(#name, Enum::name)
  // clang-format off
  nb::enum_<Status>(m, "Status")
      RF_VALUE(Status, ok) RF_VALUE(Status, unsupported) RF_VALUE(Status, irregular)
      RF_VALUE(Status, cut) RF_VALUE(Status, bad_table) RF_VALUE(Status, bad_plan)
      RF_VALUE(Status, too_large)
      RF_VALUE(Status, out_of_memory) RF_VALUE(Status, os_error) RF_VALUE(Status, missing) RF_VALUE(Status, not_a_file)
      RF_VALUE(Status, replaced) RF_VALUE(Status, oversized) RF_VALUE(Status, past_end)
      RF_VALUE(Status, bad_magic) RF_VALUE(Status, bad_order) RF_VALUE(Status, bad_length)
      RF_VALUE(Status, short_data) RF_VALUE(Status, bad_header) RF_VALUE(Status, checksum);
  using ops::Padding, engine::SeekEntry, mxnet::AnyOp, resample::Filter;
  nb::enum_<SeekEntry>(m, "SeekEntry")
      RF_VALUE(SeekEntry, absent) RF_VALUE(SeekEntry, valid) RF_VALUE(SeekEntry, stale)
      RF_VALUE(SeekEntry, damaged);
  using codecs::Rule;
  nb::enum_<Rule>(m, "Rule")
      RF_VALUE(Rule, by_pillow) RF_VALUE(Rule, if_harmless) RF_VALUE(Rule, allowed);
#define RF_OP(name) RF_VALUE(AnyOp, name)
  nb::enum_<AnyOp>(m, "Op") RF_ALL_OPS(RF_OP);
#undef RF_OP
  nb::enum_<Padding>(m, "Padding")
      RF_VALUE(Padding, constant) RF_VALUE(Padding, edge) RF_VALUE(Padding, reflect)
      RF_VALUE(Padding, symmetric);
  nb::enum_<Filter>(m, "Filter")
      RF_VALUE(Filter, nearest) RF_VALUE(Filter, bilinear) RF_VALUE(Filter, bicubic)
      RF_VALUE(Filter, lanczos) RF_VALUE(Filter, box) RF_VALUE(Filter, hamming);
  using engine::IssueKind, output::Dtype;
#define RF_KIND(name) RF_VALUE(IssueKind, name)
  nb::enum_<IssueKind>(m, "IssueKind") RF_ISSUE_KINDS(RF_KIND);
#undef RF_KIND
  using Kind = io::ByteRange::Kind;
  nb::enum_<Kind>(m, "RangeKind")
      RF_VALUE(Kind, file) RF_VALUE(Kind, record) RF_VALUE(Kind, span) RF_VALUE(Kind, memory)
      RF_VALUE(Kind, payload) RF_VALUE(Kind, frames) RF_VALUE(Kind, failed)
      RF_VALUE(Kind, member);
  nb::enum_<Dtype>(m, "Dtype")
      RF_VALUE(Dtype, uint8) RF_VALUE(Dtype, float32) RF_VALUE(Dtype, float16)
      RF_VALUE(Dtype, bfloat16);
  nb::enum_<SampleType>(m, "SampleType")
      RF_VALUE(SampleType, uint8) RF_VALUE(SampleType, uint16) RF_VALUE(SampleType, int16)
      RF_VALUE(SampleType, float32);
  // clang-format on
#undef RF_VALUE
}

}  // namespace

void bind_constants(nb::module_& m) {
  bind_enumerations(m);
  nb::list names;
  for (const Isa isa : usable_isas()) names.append(name_of(isa));
  m.attr("KERNELS") = nb::tuple(names);
  m.def("wanted_kernels", [] { return nb::bytes(wanted_kernels()); });
  m.attr("MAX_ENCODED_BYTES") = kMaxEncodedBytes;
  m.attr("MAX_BANDS") = kMaxBands;
  m.attr("MAX_SIDE") = ops::kMaxSide;
  m.attr("MAX_WARP_SIDE") = warp::kMaxSide;
  m.attr("MAX_BLUR_RADIUS") = filter::kMaxRadius;
  m.attr("MAX_FACTOR") = colour::kMaxFactor;
  m.attr("MAX_CV_WARP_SIDE") = mxnet::kMaxWarpSide;
}

}  // namespace rf::python
