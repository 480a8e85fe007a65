#include "cuda/device_renderer.h"

#include "plan/program.h"

namespace rf::cuda {
namespace {

// Decoded pixels go up only while they are not much more than the finished picture would be.
constexpr std::size_t kFewBytes = std::size_t{1} << 20;

}  // namespace

template <class Load, class Render>
Status DeviceRenderer::pack(Shape shape, const ops::OpList& plan, Load load,
                            Render render) noexcept {
  return ops::attempt([&] {
    const ops::Program program = ops::compile(plan, shape, parcel_->dtype());
    try {
      if (on_host_ || program.writer) throw NotForDevice{};
      load(program);
      for (const auto& operation : program.operations) {
        if (!operation->record(recorder_)) throw NotForDevice{};
      }
      recorder_.write(program.scaling);
      for (const output::Patch& patch : program.patches) recorder_.overwrite(patch);
      parcel_->add(picture_, program.result, recorder_);
      return Status::ok;
    } catch (const NotForDevice&) {
      return render({parcel_->add_rendered(picture_, program.result), program.result,
                     parcel_->dtype(), parcel_->interleaved()});
    }
  });
}

Status DeviceRenderer::render_jpeg(Bytes file, const jpeg::Header& header, Bytes table,
                                   const ops::OpList& plan, const output::Target&) noexcept {
  return pack(
      {header.height, header.width, header.components}, plan,
      [&](const ops::Program& program) {
        if (header.is_progressive) throw NotForDevice{};
        recorder_.decode(file, header, table, program.needed);
      },
      [&](const output::Target& target) {
        return Renderer::render_jpeg(file, header, table, plan, target);
      });
}

Status DeviceRenderer::render_pixels(const std::uint8_t* pixels, Shape shape,
                                     const ops::OpList& plan, const output::Target&) noexcept {
  return pack(
      shape, plan,
      [&](const ops::Program& program) {
        const Rect needed = program.needed;
        const auto bytes = static_cast<std::size_t>(needed.height) * needed.width * shape.channels;
        if (bytes > kFewBytes + parcel_->bytes_of(program.result)) throw NotForDevice{};
        recorder_.unpack(pixels, shape, needed);
      },
      [&](const output::Target& target) {
        return Renderer::render_pixels(pixels, shape, plan, target);
      });
}

}  // namespace rf::cuda
