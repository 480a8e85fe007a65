#include "engine/columns/masks.h"

#include "engine/columns/rotation.h"

namespace rf::engine {
namespace {

// A row with no file of its own has it in the image's record.
Bytes file_of(const Image& image, const Value& value) {
  return value.stored.bytes().size ? value.stored.bytes() : image.target_file();
}

class MaskColumn final : public Column {
 public:
  MaskColumn(const std::shared_ptr<io::RangeTable>& ranges,
             std::unordered_map<std::size_t, MaskArray> arrays, std::string table)
      : Column(ranges->size(), ranges), arrays_(std::move(arrays)), table_(std::move(table)) {
    const std::size_t width = table_.size() / 257;
    require_fitting(table_.size() == 257 * width && width <= 8 && !(width & (width - 1)));
  }

  bool needs_image() const override { return true; }
  bool is_spatial() const override { return true; }

  void resolve(std::size_t row, Image& image, Value& value) const override {
    if (!image.info()) return;
    value.mask_row = static_cast<std::int64_t>(row);
    if (const auto found = arrays_.find(row); found != arrays_.end()) {
      return fit_mask(found->second.mask(), 1, image, value);
    }
    const auto* const table = reinterpret_cast<const std::uint8_t*>(table_.data());
    const std::size_t width = table_.size() / 257;
    value.mask = {nullptr, {}, {table + 256 * width, width}, {table, 256 * width}};
    value.set_encoded(Value::Type::mask, file_of(image, value));
  }

 private:
  std::unordered_map<std::size_t, MaskArray> arrays_;
  std::string table_;
};

class PartnerColumn final : public Column {
 public:
  explicit PartnerColumn(const std::shared_ptr<io::RangeTable>& ranges)
      : Column(ranges->size(), ranges) {}

  bool needs_image() const override { return true; }
  bool is_spatial() const override { return true; }

  void resolve(std::size_t, Image& image, Value& value) const override {
    if (image.info()) value.set_encoded(Value::Type::partner, file_of(image, value));
  }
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

void open_encoded(Image& image, Value& value, Isa isa, codecs::Conversion of_images) {
  if (value.issues.size() != 1 || value.issues[0].kind != IssueKind::encoded) return;
  constexpr codecs::Conversion kAnything{codecs::Rule::allowed, codecs::Rule::allowed};
  const bool is_mask = value.type == Value::Type::mask;
  value.image.examine(value.encoded, value.stored.entry(), isa, image.exif(),
                      is_mask ? kAnything : of_images);
  const codecs::Decoder* const decoder = value.image.decoder();
  if (!decoder || (is_mask && !(value.mask.table.size && decoder->has_labels()))) return;
  value.issues.clear();
  if (!is_mask) return;
  Mask mask = value.mask;
  mask.file = decoder;
  mask.size = stored_size(*value.image.info());
  fit_mask(mask, value.image.info()->orientation, image, value);
}

ColumnPointer partner_column(std::shared_ptr<io::RangeTable> ranges) {
  return std::make_shared<PartnerColumn>(ranges);
}

ColumnPointer mask_column(std::shared_ptr<io::RangeTable> ranges,
                          std::unordered_map<std::size_t, MaskArray> arrays, std::string table) {
  return std::make_shared<MaskColumn>(ranges, std::move(arrays), std::move(table));
}

}  // namespace rf::engine
