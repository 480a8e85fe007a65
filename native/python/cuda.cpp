// The GPU path: parcels, the kernels' sources, and the one call that puts a batch on a stream.
// Nothing here links to CUDA.
#include <nanobind/stl/array.h>

#include "cuda/staging.h"
#include "kernel_sources.h"
#include "python/packing.h"

namespace rf::python {
namespace {

using Numbers = std::vector<std::size_t>;

Status render_pixels(Packing& packing, const Pixels& pixels, const ops::OpList& plan,
                     std::size_t view, std::size_t row, bool) {
  const auto side = [&](std::size_t axis) {
    return static_cast<int>(std::min<std::size_t>(pixels.shape(axis), ops::kMaxSide + 1));
  };
  cuda::DeviceRenderer& packer = packing.packer_for(packing.picture(view, row));
  const WithoutGil released;
  return packer.render_pixels(pixels.data(), {side(0), side(1), side(2)}, plan, {});
}

Numbers pictures_of(const Packing& packing, std::size_t view, Numbers rows) {
  for (std::size_t& row : rows) row = packing.picture(view, row);
  return rows;
}

nb::list shapes(const Packing& packing, std::size_t view, const Numbers& rows) {
  nb::list shapes;
  for (const std::size_t picture : pictures_of(packing, view, rows)) {
    const Shape shape = packing.parcel.shape(picture);
    shapes.append(nb::make_tuple(shape.height, shape.width, shape.channels));
  }
  return shapes;
}

nb::tuple ways(const Packing& packing, std::size_t views, const Numbers& rows) {
  int counts[3] = {};
  for (const std::size_t row : rows) {
    cuda::Way way = cuda::Way::from_jpeg;
    for (std::size_t view = 0; view < views; view++) {
      way = std::max(way, packing.parcel.way(packing.picture(view, row)));
    }
    counts[static_cast<int>(way) - 1]++;
  }
  return nb::make_tuple(counts[0], counts[1], counts[2]);
}

nb::tuple seal(Packing& packing, const Memory& memory) {
  const cuda::Manifest manifest = [&] {
    const WithoutGil released;
    return packing.parcel.seal(memory.data(), memory.size());
  }();
  nb::list launches;
  for (const cuda::Launch& launch : manifest.launches) {
    const bool is_pixels = launch.kernel == cuda::Kernel::pixels;
    launches.append(nb::make_tuple(static_cast<int>(launch.kernel), launch.blocks,
                                   is_pixels ? cuda::kPixelThreads : cuda::kSegmentThreads,
                                   launch.stages_at, launch.count));
  }
  return nb::make_tuple(launches, manifest.scratch_bytes, manifest.addresses_at,
                        manifest.verdicts_at);
}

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
  nb::enum_<output::Dtype>(m, "Dtype")
      .value("uint8", output::Dtype::uint8)
      .value("float32", output::Dtype::float32)
      .value("float16", output::Dtype::float16)
      .value("bfloat16", output::Dtype::bfloat16);
  m.attr("WAVE_BYTES") = cuda::kWaveBytes;
  nb::class_<Packing>(m, "CommandBuffer")
      .def(nb::init<const Memory&, std::size_t, std::size_t, output::Dtype, bool, const Numbers&,
                    std::size_t>(),
           "memory"_a.noconvert(), "views"_a, "rows"_a, "dtype"_a, "interleaved"_a, "host_rows"_a,
           "wave_bytes"_a)
      .def("render_pixels", render_pixels)
      .def("shapes", shapes)
      .def("ways", ways)
      .def("arrange",
           [](Packing& self, std::size_t view, const Numbers& rows, std::size_t count,
              std::array<int, 3> shape) {
             return self.parcel.arrange(pictures_of(self, view, rows), count,
                                        {shape[0], shape[1], shape[2]});
           })
      .def("blend", [](Packing& self, int array, int rows,
                       double own_share) { self.parcel.blend(array, rows, own_share); })
      .def("paste", [](Packing& self, int array, int rows, int top, int left, int height,
                       int width) { self.parcel.paste(array, rows, {top, left, height, width}); })
      .def(
          "finish", [](Packing& self) { return self.parcel.finish(); },
          nb::call_guard<WithoutGil>())
      .def("seal", seal, "memory"_a.noconvert());
  m.def("enqueue", enqueue);
  m.def("kernel_sources", [] {
    nb::dict sources;
    for (const auto& [name, text] : kKernelSources) sources[name] = text;
    return sources;
  });
}

}  // namespace rf::python
