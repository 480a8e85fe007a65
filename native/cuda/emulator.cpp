#include "cuda/emulator.h"

#include <cstring>

#include "cuda/device_renderer.h"
#include "cuda/on_host.h"

namespace rf::cuda {

Status rehearse(const output::Target& target,
                const std::function<Status(engine::Renderer&)>& render) {
  static DeviceRenderer packer(best_isa());
  CommandBuffer parcel(nullptr, 0, 1, target.dtype, target.interleaved);
  packer.aim(parcel, 0, false);
  if (const Status status = render(packer); status != Status::ok) return status;
  parcel.arrange({0}, 1, target.shape);
  std::vector<std::uint8_t> upload(parcel.finish(), 0xA5);
  const Manifest manifest = parcel.seal(upload.data(), upload.size());
  std::vector<std::uint8_t> scratch(manifest.scratch_bytes, 0xA5);
  std::memcpy(&upload[manifest.addresses_at], &target.data, sizeof target.data);
  for (const Launch& launch : manifest.launches) {
    run_on_host(launch.kernel, launch.blocks,
                {upload.data(), scratch.data(), launch.stages_at, launch.count},
                upload.size() / kAlignment % 2);
  }
  return upload[manifest.verdicts_at] ? Status::bad_table : Status::ok;
}

}  // namespace rf::cuda
