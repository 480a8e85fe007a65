#include "engine/columns/masks.h"

#include "engine/columns/rotation.h"

namespace rf::engine {
namespace {

class MaskColumn final : public Column {
 public:
  MaskColumn(const std::shared_ptr<io::RangeTable>& ranges,
             std::unordered_map<std::size_t, MaskArray> arrays)
      : Column(ranges->size(), ranges), arrays_(std::move(arrays)) {}

  bool needs_image() const override { return true; }
  bool is_spatial() const override { return true; }

  void resolve(std::size_t row, Image& image, Value& value) const override {
    if (!image.info()) return;
    value.mask_row = static_cast<std::int64_t>(row);
    if (const auto found = arrays_.find(row); found != arrays_.end()) {
      return fit_mask(found->second.mask(), 1, image, value);
    }
    value.set(value.stored.bytes().data, value.stored.bytes().size);
    value.issues.push_back({IssueKind::encoded_mask});
  }

 private:
  std::unordered_map<std::size_t, MaskArray> arrays_;
};

}  // namespace

void fit_mask(const Mask& mask, int own_orientation, Image& image, Value& value) {
  const codecs::ImageInfo& info = image.info().value();
  if (mask.size.height < 1 || mask.size.width < 1) {
    return value.issues.push_back(
        {IssueKind::mask_size,
         {static_cast<double>(mask.size.height), static_cast<double>(mask.size.width),
          static_cast<double>(info.shape.height), static_cast<double>(info.shape.width)}});
  }
  plan::Plan own(mask.size, 1);
  own.turn_upright(own_orientation);
  const auto is_upright = own_orientation != 1 ? true : is_upright_by_size(own.size(), info);
  const plan::Plan turn = settle_rotation(
      image, {is_upright, !is_upright && own.size() == stored_size(info)}, value.issues);
  const plan::Size wanted = turn.tracked_from();
  if (!(own.size() == wanted)) {
    return value.issues.push_back({IssueKind::mask_size,
                                   {own.height(), own.width(), static_cast<double>(wanted.height),
                                    static_cast<double>(wanted.width)}});
  }
  value.type = Value::Type::mask;
  value.mask = mask;
  value.mask_turns = own.moves;
  value.mask_turns.insert(value.mask_turns.end(), turn.moves.begin(), turn.moves.end());
}

ColumnPointer mask_column(std::shared_ptr<io::RangeTable> ranges,
                          std::unordered_map<std::size_t, MaskArray> arrays) {
  return std::make_shared<MaskColumn>(ranges, std::move(arrays));
}

}  // namespace rf::engine
