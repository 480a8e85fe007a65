// A renderer that puts the work into a parcel, and does itself only what no kernel covers.
#pragma once

#include "cuda/command_buffer.h"
#include "engine/renderer.h"

namespace rf::cuda {

// It ignores the targets that it is given: a picture's shape is its plan's, and the parcel has the
// dtype and the layout.
class DeviceRenderer final : public engine::Renderer {
 public:
  explicit DeviceRenderer(Isa isa) : Renderer(isa), recorder_(isa) {}

  // Says which picture the next plans make, and whether the host must render it.
  void aim(CommandBuffer& parcel, std::size_t picture, bool on_host) {
    parcel_ = &parcel;
    picture_ = picture;
    on_host_ = on_host;
  }

  Status render_jpeg(Bytes file, const jpeg::Header& header, Bytes table, const ops::OpList& plan,
                     const output::Target&) noexcept override;
  Status render_pixels(const std::uint8_t* pixels, Shape shape, const ops::OpList& plan,
                       const output::Target&) noexcept override;

 private:
  template <class Load, class Render>
  Status pack(Shape shape, const ops::OpList& plan, Load load, Render render) noexcept;

  Recorder recorder_;
  CommandBuffer* parcel_ = nullptr;
  std::size_t picture_ = 0;
  bool on_host_ = false;
};

}  // namespace rf::cuda
