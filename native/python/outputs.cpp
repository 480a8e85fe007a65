// Leased memory, and the output that renders into it.
#include "python/handles.h"
#include "python/owner.h"

namespace rf::python {
namespace {

// Dropping it runs no Python code, in which a Ctrl-C would be lost.
struct Buffer {
  const engine::Lease& memory() const { return lease; }

  engine::Lease lease;
};

using Pool = Handle<engine::BufferPool>;

struct HostOutput : Output {
  HostOutput(output::Dtype dtype, bool interleaved, std::size_t views, std::size_t rows,
             const Pool* pool, const nb::list& offered) {
    if (!rows) throw nb::value_error("an output needs a row");
    std::vector<engine::Lease> leases;
    for (const nb::handle array : offered) leases.push_back(span_of<std::uint8_t>(array));
    own = std::make_shared<engine::HostOutput>(engine::Format{dtype, interleaved}, views, rows,
                                               pool ? pool->own : nullptr, std::move(leases));
  }

  const engine::HostOutput& host() const { return static_cast<const engine::HostOutput&>(*own); }

  // A buffer, and the shape of an image in it.
  nb::object pair_of(const engine::HostOutput::Images& images) const {
    if (!images.memory.data) return nb::none();
    const auto [height, width, channels] = images.shape;
    return nb::make_tuple(Buffer{images.memory}, host().format.interleaved
                                                     ? nb::make_tuple(height, width, channels)
                                                     : nb::make_tuple(channels, height, width));
  }

  nb::tuple images(std::size_t view) const {
    nb::list unstacked;
    for (const auto& image : host().unstacked(view)) unstacked.append(pair_of(image));
    return nb::make_tuple(pair_of(host().stacked(view)), unstacked);
  }
};

// One image that the caller owns: uint8, height x width x channels.
Output image_output(nb::handle image) {
  return {{std::make_shared<engine::HostOutput>(engine::Format{output::Dtype::uint8, true}, 1, 1,
                                                std::make_shared<engine::BufferPool>(0),
                                                std::vector{span_of<std::uint8_t>(image)})}};
}

Status draw_pixels(const Output& output, std::size_t view, std::size_t row, const Pixels& pixels,
                   const plan::Plan& plan) {
  const engine::Picture picture = output.picture(view, row);
  const Isa isa = chosen_isa();
  Status status;
  {
    const WithoutGil released;
    status =
        output.own->draw(picture, {decoder_of(pixels), {}, plan}, engine::Renderer::of_thread(isa));
  }
  output.require_memory();
  return status;
}

Buffer lease(Pool& pool, std::size_t size) {
  try {
    return {pool.own->lease(size)};
  } catch (const std::bad_alloc&) {
    raise_memory_error(size);
  }
}

}  // namespace

void bind_outputs(nb::module_& m) {
  nb::class_<Buffer>(m, "Buffer", as_buffer<Buffer>());
  nb::class_<Pool>(m, "BufferPool")
      .def("__init__",
           [](Pool* self, std::size_t most_idle) {
             new (self) Pool{std::make_shared<engine::BufferPool>(most_idle)};
           })
      .def("lease", lease);
  nb::class_<Output>(m, "Output").def("draw_pixels", draw_pixels);
  nb::class_<HostOutput, Output>(m, "HostOutput")
      .def(nb::init<output::Dtype, bool, std::size_t, std::size_t, const Pool*, const nb::list&>(),
           "dtype"_a, "interleaved"_a, "views"_a, "rows"_a, "pool"_a.none(), "offered"_a)
      .def("images", &HostOutput::images);
  m.def("image_output", image_output);
}

}  // namespace rf::python
