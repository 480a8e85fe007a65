// A parcel as Python has it: its pictures are known by their view and their row in the batch.
#pragma once

#include "cuda/device_renderer.h"
#include "python/convert.h"

namespace rf::python {

using Memory = nb::ndarray<std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

class Packing {
 public:
  Packing(const Memory& memory, std::size_t views, std::size_t rows, output::Dtype dtype,
          bool interleaved, const std::vector<std::size_t>& host_rows, std::size_t wave_bytes)
      : parcel(memory.data(), memory.size(), views * rows, dtype, interleaved, wave_bytes),
        memory_(memory),
        on_host_(rows),
        isa_(chosen_isa()) {
    for (const std::size_t row : host_rows) on_host_.at(row) = true;
  }

  std::size_t picture(std::size_t view, std::size_t row) const {
    const std::size_t rows = on_host_.size();
    if (row >= rows || view >= parcel.pictures() / rows) throw nb::value_error("no such picture");
    return view * rows + row;
  }

  // The calling thread's own.
  cuda::DeviceRenderer& packer_for(std::size_t picture) {
    thread_local std::unique_ptr<cuda::DeviceRenderer> packers[std::size(kIsaNames)];
    auto& packer = packers[static_cast<int>(isa_)];
    if (!packer) packer = std::make_unique<cuda::DeviceRenderer>(isa_);
    packer->aim(parcel, picture, on_host_[picture % on_host_.size()]);
    return *packer;
  }

  cuda::CommandBuffer parcel;

 private:
  Memory memory_;
  std::vector<bool> on_host_;
  Isa isa_;
};

}  // namespace rf::python
