// One field of every sample of a source. `recfeed._sources.columns` makes these.
#pragma once

#include "engine/image.h"
#include "engine/value.h"
#include "io/range_table.h"

namespace rf::engine {

// Columns never change, so any number of threads may use one. By itself this class is a column of
// images, which has byte ranges and no values.
class Column {
 public:
  struct Cell {
    const Column* column;
    std::size_t row;
  };

  explicit Column(std::size_t size, std::shared_ptr<io::RangeTable> ranges = nullptr);
  virtual ~Column() = default;

  std::size_t size() const { return size_; }

  // The column that really holds a sample, through any subsets and concatenations.
  virtual Cell find(std::size_t index) const { return {this, index}; }
  // Whether the values come from the image's record, or depend on its header.
  virtual bool needs_image() const { return false; }
  // Whether the values are objects or masks, which follow the steps.
  virtual bool is_spatial() const { return false; }

  // What must be read for a row.
  io::ByteRange range(std::size_t row) const {
    return ranges_ ? ranges_->at(row) : io::ByteRange{};
  }

  // Sets a cleared value, or adds the issues that prevent it. It does neither while the image has a
  // problem or lacks a header that it needs. `value.stored` has what was read for the row.
  virtual void resolve(std::size_t, Image&, Value&) const {}

 private:
  std::size_t size_;
  std::shared_ptr<io::RangeTable> ranges_;
};

using ColumnPointer = std::shared_ptr<Column>;

// Throws std::invalid_argument unless the condition holds.
void require_fitting(bool condition);

ColumnPointer selection(ColumnPointer whole, Span<const std::int64_t> positions);
ColumnPointer concatenation(std::vector<ColumnPointer> parts);

// Each row's value is the same share of `data`. The `bad_rows`, which are sorted, have
// `IssueKind::bad_annotation` instead.
ColumnPointer array_column(Span<const std::uint8_t> data, std::size_t size,
                           Span<const std::int64_t> bad_rows = {});

// Each row's value is the bytes of its range.
ColumnPointer stored_column(std::shared_ptr<io::RangeTable> ranges);

// Each row's value is what its image's record holds after the image.
ColumnPointer record_fields_column(std::size_t size);

}  // namespace rf::engine
