#include "engine/renderer.h"

#include <climits>
#include <numeric>

#include "plan/program.h"

namespace rf::engine {

Renderer& Renderer::of_thread(Isa isa) {
  thread_local std::unique_ptr<Renderer> renderers[kIsaCount];
  std::unique_ptr<Renderer>& own = renderers[static_cast<int>(isa)];
  if (!own) own = std::make_unique<Renderer>(isa);
  return *own;
}

Status Renderer::build_table(const codecs::Decoder& image,
                             std::vector<std::uint8_t>& table) noexcept {
  return ops::attempt([&] { return image.build_table(scratch_, table); });
}

Status Renderer::render(const codecs::Decoder& image, Bytes seek_table, const ops::OpList& plan,
                        const output::Target& target, int reduction) noexcept {
  const Status status = ops::attempt([&] {
    const ops::Program program =
        ops::compile(plan, image.shape_at(reduction), target.dtype, target.shape);
    Planes planes;
    const Status decoded =
        image.decode({program.needed, seek_table, program.wants_luma, reduction}, scratch_, planes);
    if (decoded != Status::ok) return decoded;
    Workspace& workspace = scratch_.workspace;
    ops::Context context{isa(), workspace};
    for (const auto& operation : program.operations) planes = operation->apply(planes, context);
    if (program.writer) {
      program.writer->write(planes, target, isa());
    } else {
      output::write(planes, program.scaling, target, isa(), workspace);
    }
    for (const auto& patch : program.patches) output::overwrite(patch, target, isa(), workspace);
    return Status::ok;
  });
  scratch_.trim();
  return status;
}

Status Renderer::move_mask(const Mask& mask, const std::vector<plan::Move>& moves,
                           std::uint8_t* out) noexcept {
  // Each byte of a value is a channel. Nearest neighbours are copied, so the values stay whole.
  const auto move_as_pixels = [&](const void* values, Bytes fill, void* to) {
    const int channels = static_cast<int>(fill.size);
    plan::Plan nearest(mask.size, channels);
    for (const plan::Move& move : moves) nearest.repeat(move, {fill.data, fill.data + fill.size});
    const codecs::RawDecoder image(static_cast<const std::uint8_t*>(values),
                                   plan::shape_of(mask.size, channels));
    return render(image, {}, nearest.numbers, {to, nearest.shape(), output::Dtype::uint8, true});
  };
  return ops::attempt([&] {
    const std::size_t width = mask.fill.size;
    if (width == 1 || width == 3 || width == 4) return move_as_pixels(mask.values, mask.fill, out);
    // A value that cannot pass for a pixel is looked up by its position.
    const plan::Size result = moves.empty() ? mask.size : moves.back().size;
    if (mask.size.height * mask.size.width > INT_MAX) return Status::too_large;
    std::vector<std::int32_t> before(static_cast<std::size_t>(mask.size.height * mask.size.width));
    std::vector<std::int32_t> after(static_cast<std::size_t>(result.height * result.width));
    std::iota(before.begin(), before.end(), 0);
    static constexpr std::uint8_t kOutside[4] = {255, 255, 255, 255};
    const Status status = move_as_pixels(before.data(), {kOutside, 4}, after.data());
    for (std::size_t at = 0; status == Status::ok && at < after.size(); at++) {
      const std::uint8_t* value = after[at] < 0 ? mask.fill.data : mask.values + after[at] * width;
      std::copy_n(value, width, out + at * width);
    }
    return status;
  });
}

}  // namespace rf::engine
