#include "engine/columns/column.h"

#include <stdexcept>

namespace rf::engine {
namespace {

class Selection final : public Column {
 public:
  Selection(ColumnPointer whole, Span<const std::int64_t> positions)
      : Column(positions.size), whole_(std::move(whole)), positions_(std::move(positions)) {
    require_fitting(std::all_of(positions_.begin(), positions_.end(), [&](std::int64_t position) {
      return static_cast<std::size_t>(position) < whole_->size();
    }));
  }

  Cell find(std::size_t index) const override {
    return whole_->find(static_cast<std::size_t>(positions_[index]));
  }
  bool needs_image() const override { return whole_->needs_image(); }
  bool is_spatial() const override { return whole_->is_spatial(); }

 private:
  ColumnPointer whole_;
  Span<const std::int64_t> positions_;
};

class Concatenation final : public Column {
 public:
  Concatenation(std::vector<ColumnPointer> parts, std::vector<std::size_t> starts)
      : Column(starts.back()), parts_(std::move(parts)), starts_(std::move(starts)) {
    require_fitting(!parts_.empty());
    for (const ColumnPointer& part : parts_) {
      require_fitting(part->is_spatial() == is_spatial());
      needs_image_ |= part->needs_image();
    }
  }

  Cell find(std::size_t index) const override {
    const auto start = std::upper_bound(starts_.begin(), starts_.end(), index) - 1;
    return parts_[static_cast<std::size_t>(start - starts_.begin())]->find(index - *start);
  }
  bool needs_image() const override { return needs_image_; }
  bool is_spatial() const override { return parts_[0]->is_spatial(); }

 private:
  std::vector<ColumnPointer> parts_;
  std::vector<std::size_t> starts_;
  bool needs_image_ = false;
};

class ArrayColumn final : public Column {
 public:
  ArrayColumn(Span<const std::uint8_t> data, std::size_t size, Span<const std::int64_t> bad_rows)
      : Column(size),
        data_(std::move(data)),
        bad_rows_(std::move(bad_rows)),
        row_bytes_(size ? data_.size / size : 0) {}

  void resolve(std::size_t row, Image&, Value& value) const override {
    if (std::binary_search(bad_rows_.begin(), bad_rows_.end(), static_cast<std::int64_t>(row))) {
      return value.issues.push_back({IssueKind::bad_annotation});
    }
    value.set(data_.data + row * row_bytes_, row_bytes_);
  }

 private:
  Span<const std::uint8_t> data_;
  Span<const std::int64_t> bad_rows_;
  std::size_t row_bytes_;
};

class StoredColumn final : public Column {
 public:
  explicit StoredColumn(const std::shared_ptr<io::RangeTable>& ranges)
      : Column(ranges->size(), ranges) {}

  void resolve(std::size_t, Image&, Value& value) const override {
    value.set(value.stored.bytes().data, value.stored.bytes().size);
  }
};

class RecordFieldsColumn final : public Column {
 public:
  using Column::Column;

  bool needs_image() const override { return true; }

  void resolve(std::size_t, Image& image, Value& value) const override {
    if (!image.problem()) value.set(image.fields().data, image.fields().size);
  }
};

}  // namespace

void require_fitting(bool condition) {
  if (!condition) throw std::invalid_argument("the arrays of a column do not fit together");
}

Column::Column(std::size_t size, std::shared_ptr<io::RangeTable> ranges)
    : size_(size), ranges_(std::move(ranges)) {
  require_fitting(!ranges_ || ranges_->size() == size);
}

ColumnPointer selection(ColumnPointer whole, Span<const std::int64_t> positions) {
  return std::make_shared<Selection>(std::move(whole), std::move(positions));
}

ColumnPointer concatenation(std::vector<ColumnPointer> parts) {
  std::vector<std::size_t> starts{0};
  for (const ColumnPointer& part : parts) starts.push_back(starts.back() + part->size());
  return std::make_shared<Concatenation>(std::move(parts), std::move(starts));
}

ColumnPointer array_column(Span<const std::uint8_t> data, std::size_t size,
                           Span<const std::int64_t> bad_rows) {
  return std::make_shared<ArrayColumn>(std::move(data), size, std::move(bad_rows));
}

ColumnPointer stored_column(std::shared_ptr<io::RangeTable> ranges) {
  return std::make_shared<StoredColumn>(ranges);
}

ColumnPointer record_fields_column(std::size_t size) {
  return std::make_shared<RecordFieldsColumn>(size);
}

}  // namespace rf::engine
