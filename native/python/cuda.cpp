// The GPU path: command buffers, the kernels' sources, and the one call that puts a batch on a
// stream. Nothing here links to CUDA.
#include <nanobind/stl/array.h>

#include "cuda/device_output.h"
#include "cuda/staging.h"
#include "kernel_sources.h"
#include "python/handles.h"
#include "python/owner.h"

namespace rf::python {
namespace {

using Numbers = std::vector<std::size_t>;
using Memory = nb::ndarray<std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

struct DeviceOutput : Output {
  DeviceOutput(output::Dtype dtype, bool interleaved, std::size_t views, std::size_t rows,
               nb::handle memory, const Numbers& host_rows, std::size_t wave_bytes) {
    own =
        std::make_shared<cuda::DeviceOutput>(engine::Format{dtype, interleaved}, views, rows,
                                             span_of<std::uint8_t>(memory), host_rows, wave_bytes);
  }

  cuda::DeviceOutput& device() const { return static_cast<cuda::DeviceOutput&>(*own); }
  cuda::CommandBuffer& commands() const { return device().commands; }

  Numbers pictures(std::size_t view, Numbers rows) const {
    for (std::size_t& row : rows) row = device().number_of({view, row});
    return rows;
  }

  // A run of equal shapes is one tuple, so that a set of them is quick to make.
  nb::list shapes(std::size_t view, const Numbers& rows) const {
    nb::list shapes;
    nb::object last;
    Shape known;
    for (const std::size_t picture : pictures(view, rows)) {
      const Shape shape = commands().shape(picture);
      if (!last.is_valid() || !(shape == known)) {
        last = nb::make_tuple(shape.height, shape.width, shape.channels);
      }
      known = shape;
      shapes.append(last);
    }
    return shapes;
  }

  nb::tuple ways(const Numbers& rows) const {
    int counts[3] = {};
    for (const std::size_t row : rows) {
      cuda::Way way = cuda::Way::from_jpeg;
      for (std::size_t view = 0; view < own->views; view++) {
        way = std::max(way, commands().way(device().number_of({view, row})));
      }
      counts[static_cast<int>(way) - 1]++;
    }
    return nb::make_tuple(counts[0], counts[1], counts[2]);
  }

  nb::tuple seal(const Memory& memory) const {
    const cuda::Manifest manifest = [&] {
      const WithoutGil released;
      return commands().seal(memory.data(), memory.size());
    }();
    nb::list launches;
    for (const cuda::Launch& launch : manifest.launches) {
      const bool is_pixels = launch.kernel == cuda::Kernel::pixels;
      launches.append(nb::make_tuple(static_cast<int>(launch.kernel), launch.blocks,
                                     is_pixels ? cuda::kPixelThreads : cuda::kSegmentThreads,
                                     launch.stages_at, launch.count));
    }
    return nb::make_tuple(launches, manifest.scratch_bytes, manifest.addresses_at,
                          manifest.damage_flags_at);
  }
};

// cuMemcpyAsync, cuLaunchKernel and cuEventRecord.
using CopyCall = int(std::uint64_t to, std::uint64_t from, std::size_t size, void* stream);
using LaunchCall = int(void* function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                       unsigned shared_bytes, void* stream, void** parameters, void** extra);
using RecordCall = int(void* event, void* stream);

using Copies = std::vector<cuda::Copy>;
using Launches = std::vector<std::array<std::uint64_t, 7>>;

// A call from Python for each would queue for the GIL each time, behind every worker's planning.
int enqueue(std::array<std::uintptr_t, 3> calls, std::uintptr_t stream, const Copies& staged,
            const Copies& before, const Launches& launches, const Copies& after,
            std::uintptr_t event) {
  const WithoutGil released;
  const auto handle = [](std::uintptr_t number) { return reinterpret_cast<void*>(number); };
  int status = 0;
  const auto copy = [&](const Copies& copies) {
    for (const auto& [to, from, size] : copies) {
      if (!status) status = reinterpret_cast<CopyCall*>(calls[0])(to, from, size, handle(stream));
    }
  };
  cuda::stage(staged);
  copy(before);
  for (auto [function, blocks, threads, upload, scratch, stages_at, count] : launches) {
    if (status) break;
    auto stages = static_cast<unsigned>(count);
    void* parameters[] = {&upload, &scratch, &stages_at, &stages};
    status = reinterpret_cast<LaunchCall*>(calls[1])(
        handle(function), static_cast<unsigned>(blocks), 1, 1, static_cast<unsigned>(threads), 1, 1,
        0, handle(stream), parameters, nullptr);
  }
  copy(after);
  return status ? status : reinterpret_cast<RecordCall*>(calls[2])(handle(event), handle(stream));
}

}  // namespace

void bind_cuda(nb::module_& m) {
  m.attr("WAVE_BYTES") = cuda::kWaveBytes;
  nb::class_<DeviceOutput, Output>(m, "DeviceOutput")
      .def(nb::init<output::Dtype, bool, std::size_t, std::size_t, nb::handle, const Numbers&,
                    std::size_t>())
      .def("shapes", &DeviceOutput::shapes)
      .def("ways", &DeviceOutput::ways)
      .def("arrange",
           [](DeviceOutput& self, std::size_t view, const Numbers& rows, std::size_t count,
              std::array<int, 3> shape) {
             return self.commands().arrange(self.pictures(view, rows), count,
                                            {shape[0], shape[1], shape[2]});
           })
      .def("blend", [](DeviceOutput& self, int array, int rows,
                       double own_share) { self.commands().blend(array, rows, own_share); })
      .def("paste",
           [](DeviceOutput& self, int array, int rows, int top, int left, int height, int width) {
             self.commands().paste(array, rows, {top, left, height, width});
           })
      .def(
          "finish", [](DeviceOutput& self) { return self.commands().finish(); },
          nb::call_guard<WithoutGil>())
      .def("seal", &DeviceOutput::seal, "memory"_a.noconvert());
  m.def("enqueue", enqueue);
  m.def("kernel_sources", [] {
    nb::dict sources;
    for (const auto& [name, text] : kKernelSources) sources[name] = text;
    return sources;
  });
}

}  // namespace rf::python
