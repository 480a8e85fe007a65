#include "cuda/emulator.h"

#include <cstring>

#include "cuda/device_output.h"
#include "cuda/on_host.h"

namespace rf::cuda {

Status emulate(const codecs::Decoder& image, Bytes seek_table, const ops::OpList& plan,
               const output::Target& target) {
  DeviceOutput output({target.dtype, target.interleaved}, 1, 1, {}, {});
  plan::Plan whole({target.shape.height, target.shape.width}, target.shape.channels);
  whole.numbers = plan;
  const Status status =
      output.draw({0, 0}, {image, seek_table, whole}, engine::Renderer::of_thread(best_isa()));
  if (status != Status::ok) return status;
  CommandBuffer& commands = output.commands;
  commands.arrange({0}, 1, target.shape);
  std::vector<std::uint8_t> upload(commands.finish(), 0xA5);
  const Manifest manifest = commands.seal(upload.data(), upload.size());
  std::vector<std::uint8_t> scratch(manifest.scratch_bytes, 0xA5);
  std::memcpy(&upload[manifest.addresses_at], &target.data, sizeof target.data);
  for (const Launch& launch : manifest.launches) {
    run_on_host(launch.kernel, launch.blocks,
                {upload.data(), scratch.data(), launch.stages_at, launch.count},
                upload.size() / kAlignment % 2);
  }
  return upload[manifest.damage_flags_at] ? Status::bad_table : Status::ok;
}

}  // namespace rf::cuda
