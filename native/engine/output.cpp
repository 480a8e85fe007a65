#include "engine/output.h"

namespace rf::engine {

std::size_t Format::bytes_of(Shape shape) const {
  using output::Dtype;
  const std::size_t each = dtype == Dtype::uint8 ? 1 : dtype == Dtype::float32 ? 4 : 2;
  return each * static_cast<std::size_t>(shape.height) * shape.width * shape.channels;
}

Status Output::draw_views(std::size_t row, const codecs::Decoder& image, Bytes seek_table,
                          const std::vector<plan::Plan>& plans, Renderer& renderer) noexcept {
  Status status = Status::ok;
  for (std::size_t view = 0; view < views && status == Status::ok; view++) {
    status = draw({view, row}, {image, seek_table, plans[view]}, renderer);
  }
  return status;
}

HostOutput::HostOutput(Format given, std::size_t view_count, std::size_t row_count,
                       std::shared_ptr<BufferPool> pool, std::vector<Lease> offered)
    : Output(view_count, row_count), format(given), pool_(std::move(pool)), views_(view_count) {
  for (std::size_t view = 0; view < std::min(views, offered.size()); view++) {
    views_[view].offered = std::move(offered[view]);
  }
}

Status HostOutput::draw(Picture picture, const Drawing& drawing, Renderer& renderer) noexcept {
  return ops::attempt([&] {
    const output::Target target = target_for(picture, drawing.plan.shape());
    return renderer.render(drawing.image, drawing.seek_table, drawing.plan.numbers, target,
                           drawing.plan.reduction());
  });
}

Status HostOutput::draw_views(std::size_t row, const codecs::Decoder& image, Bytes seek_table,
                              const std::vector<plan::Plan>& plans, Renderer& renderer) noexcept {
  if (views == 1) return draw({0, row}, {image, seek_table, plans[0]}, renderer);
  return ops::attempt([&] {
    std::vector<output::Target> targets;
    for (std::size_t view = 0; view < views; view++) {
      targets.push_back(target_for({view, row}, plans[view].shape()));
    }
    return renderer.render_views(image, seek_table, plans, targets);
  });
}

output::Target HostOutput::target_for(Picture picture, Shape shape) {
  if (std::max(shape.height, shape.width) > ops::kMaxSide) throw ops::BadPlan{};
  return {memory_for(picture, shape), shape, format.dtype, format.interleaved};
}

std::uint8_t* HostOutput::memory_for(Picture picture, Shape shape) {
  const std::size_t bytes = format.bytes_of(shape);
  const std::lock_guard lock(mutex_);
  View& view = views_[picture.view];
  if (pool_ && !view.stacked.memory.data) {
    const std::size_t total = bytes > SIZE_MAX / rows ? SIZE_MAX : rows * bytes;
    try {
      view.stacked = {view.offered.size >= total ? view.offered : pool_->lease(total), shape};
    } catch (const std::bad_alloc&) {
      refused_bytes = total;
      throw;
    }
  }
  if (!view.unstacked.empty()) view.unstacked[picture.row] = {};
  if (pool_ && view.stacked.shape == shape) return view.stacked.memory.data + picture.row * bytes;
  view.unstacked.resize(rows);
  view.unstacked[picture.row] = {allocate(bytes), shape};
  return view.unstacked[picture.row].memory.data;
}

}  // namespace rf::engine
