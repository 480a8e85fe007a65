// Work on pixels that are already decoded.
#include "kernels/mix/mix.h"
#include "kernels/mxnet/floats.h"
#include "python/convert.h"

namespace rf::python {
namespace {

Status render_pixels(const Pixels& pixels, const ops::OpList& plan, const Array& batch,
                     std::size_t row, bool interleaved) {
  const output::Target target = target_in(batch, row, interleaved);
  const Isa isa = chosen_isa();
  const WithoutGil released;
  return engine::Renderer::of_thread(isa).render(decoder_of(pixels), {}, plan, target);
}

void mix_up(const Array& batch, double own_share) {
  const output::Target first = target_in(batch, 0, false);
  if (!(own_share >= 0 && own_share <= 1)) throw nb::value_error("a share runs from 0 to 1");
  const mix::Shares shares{static_cast<float>(own_share), static_cast<float>(1 - own_share)};
  const Isa isa = chosen_isa();
  const WithoutGil released;
  mix::mix_up(first.data, batch.shape(0), batch.size() / batch.shape(0), first.dtype, shares, isa);
}

mxnet::FloatPlanes planes_of(const Floats& array) {
  if (!array.size() || std::max(array.shape(1), array.shape(2)) > ops::kMaxSide) {
    throw nb::value_error("an image must have sides from 1 to 2**24");
  }
  return {array.data(), array.shape(0), static_cast<int>(array.shape(1)),
          static_cast<int>(array.shape(2))};
}

void bind_floats(nb::module_& m) {
  m.def(
      "resize_floats",
      [](const Floats& in, const Floats& out, int filter) {
        const mxnet::FloatPlanes from = planes_of(in), to = planes_of(out);
        if (from.count != to.count || filter < 0 || filter > 4)
          throw nb::value_error("no such resize");
        const Isa isa = chosen_isa();
        const WithoutGil released;
        mxnet::resize(from, to, static_cast<mxnet::Filter>(filter), isa);
      },
      "planes"_a.noconvert(), "out"_a.noconvert(), "filter"_a);
  m.def(
      "rotate_floats",
      [](const Floats& in, const Floats& out, double cosine, double sine) {
        const mxnet::FloatPlanes from = planes_of(in), to = planes_of(out);
        if (from.count != to.count || from.height != to.height || from.width != to.width) {
          throw nb::value_error("a rotation keeps the shape");
        }
        const WithoutGil released;
        mxnet::rotate(from, to, cosine, sine);
      },
      "planes"_a.noconvert(), "out"_a.noconvert(), "cosine"_a, "sine"_a);
  m.def(
      "turn_float_hue",
      [](const Floats& rgb, double turns) {
        const mxnet::FloatPlanes image = planes_of(rgb);
        if (image.count != 3) throw nb::value_error("a hue needs three planes");
        const Isa isa = chosen_isa();
        const WithoutGil released;
        mxnet::turn_hue(image, turns, isa);
      },
      "planes"_a.noconvert(), "turns"_a);
}

}  // namespace

void bind_pixels(nb::module_& m) {
  bind_floats(m);
  m.def("mix_up", mix_up, "batch"_a.noconvert(), "own_share"_a);
  m.def("render_pixels", render_pixels, "pixels"_a, "plan"_a, "batch"_a.noconvert(), "row"_a,
        "interleaved"_a);
}

}  // namespace rf::python
