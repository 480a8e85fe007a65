#include "engine/renderer.h"

#include "plan/program.h"

namespace rf::engine {

template <class Load>
Status Renderer::render(Shape shape, const OpList& plan, const output::Target& target,
                        Load load) noexcept {
  const Status status = ops::attempt([&] {
    const ops::Program program = ops::compile(plan, shape, target.dtype, target.shape);
    Planes image;
    if (const Status loaded = load(program, image); loaded != Status::ok) return loaded;
    ops::Context context{isa_, workspace_};
    for (const auto& operation : program.operations) image = operation->apply(image, context);
    if (program.writer) {
      program.writer->write(image, target, isa_);
    } else {
      output::write(image, program.scaling, target, isa_, workspace_);
    }
    for (const auto& patch : program.patches) output::overwrite(patch, target, isa_, workspace_);
    return Status::ok;
  });
  decoder_.trim();
  workspace_.trim();
  return status;
}

Status Renderer::learn(Bytes file, const jpeg::Header& header,
                       std::vector<std::uint8_t>& table) noexcept {
  try {
    return decoder_.learn(file, header, table);
  } catch (const std::bad_alloc&) {
    return Status::out_of_memory;
  }
}

Status Renderer::render_jpeg(Bytes file, const jpeg::Header& header, Bytes table,
                             const OpList& plan, const output::Target& target) noexcept {
  return render({header.height, header.width, header.components}, plan, target,
                [&](const ops::Program& program, Planes& image) {
                  return decoder_.decode(file, header, table, program.needed, workspace_, image,
                                         program.wants_luma);
                });
}

Status Renderer::render_pixels(const std::uint8_t* pixels, Shape shape, const OpList& plan,
                               const output::Target& target) noexcept {
  return render(shape, plan, target, [&](const ops::Program& program, Planes& image) {
    image = output::read(pixels, shape, program.needed, isa_, workspace_);
    return Status::ok;
  });
}

}  // namespace rf::engine
