// The engine's second output: it records each picture's work in a command buffer for a GPU, and
// renders on the host only what no kernel covers.
#pragma once

#include "cuda/command_buffer.h"
#include "engine/output.h"

namespace rf::cuda {

class DeviceOutput final : public engine::Output {
 public:
  // The commands go into `memory` for as long as that is large enough. `host_rows` are rendered on
  // the host whatever their plans.
  DeviceOutput(engine::Format format, std::size_t view_count, std::size_t row_count,
               engine::Lease memory, const std::vector<std::size_t>& host_rows,
               std::size_t wave_bytes = kWaveBytes);

  Status draw(engine::Picture picture, const engine::Drawing& drawing,
              engine::Renderer& renderer) noexcept override;

  // Its number in the command buffer. Throws std::invalid_argument if there is no such picture.
  std::size_t number_of(engine::Picture picture) const;

  CommandBuffer commands;

 private:
  engine::Lease memory_;
  std::vector<bool> is_on_host_;
};

}  // namespace rf::cuda
