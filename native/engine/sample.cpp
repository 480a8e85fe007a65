#include "engine/sample.h"

#include <stdexcept>

namespace rf::engine {

void Rows::check() const {
  std::size_t size = schema->image ? schema->image->size() : SIZE_MAX;
  for (const ColumnPointer& field : schema->fields) size = std::min(size, field->size());
  for (const std::int64_t index : indices) {
    if (index < 0 || static_cast<std::size_t>(index) >= size) {
      throw std::out_of_range("the source has no such sample");
    }
  }
  for (const std::vector<io::ByteRange>& ranges : located.ranges) {
    if (!ranges.empty() && ranges.size() != indices.size()) {
      throw std::out_of_range("there must be a range for each sample");
    }
  }
}

io::ByteRange Rows::range(std::size_t column, std::size_t row) const {
  if (column < located.ranges.size() && !located.ranges[column].empty()) {
    const io::ByteRange& range = located.ranges[column][row];
    if (range.kind != io::ByteRange::Kind::none) return range;
  }
  const ColumnPointer& whole = column ? schema->fields[column - 1] : schema->image;
  if (!whole) return {};
  const Column::Cell cell = whole->find(static_cast<std::size_t>(indices[row]));
  return cell.column->range(cell.row);
}

void Rows::read(std::size_t row, std::size_t limit, io::OpenFiles& files,
                Sample& sample) const noexcept {
  sample.image.stored.read(range(0, row), limit, files);
  for (std::size_t field = 0; field < sample.values.size(); field++) {
    io::ByteRange own = range(field + 1, row);
    // A field may share its ranges' table with the images. Only a partner has entries of its own.
    if (!schema->fields[field]->is_spatial()) own.seek_path = {};
    sample.values[field].stored.read(own, SIZE_MAX, files);
  }
}

void Rows::resolve(std::size_t row, Sample& sample) const {
  for (std::size_t field = 0; field < sample.values.size(); field++) {
    Value& value = sample.values[field];
    value.clear();
    if (const io::Problem& problem = value.stored.problem()) {
      value.issues.push_back(
          {IssueKind::unreadable,
           {static_cast<double>(problem.status), static_cast<double>(problem.first),
            static_cast<double>(problem.second)}});
      continue;
    }
    const Column::Cell cell = schema->fields[field]->find(static_cast<std::size_t>(indices[row]));
    cell.column->resolve(cell.row, sample.image, value);
  }
}

}  // namespace rf::engine
