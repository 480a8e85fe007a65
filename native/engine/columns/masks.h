// A mask for each sample: an array in memory, or an encoded image.
#pragma once

#include <unordered_map>

#include "engine/columns/column.h"

namespace rf::engine {

struct MaskArray {
  Mask mask() const {
    return {values.data, size, {reinterpret_cast<const std::uint8_t*>(fill.data()), fill.size()}};
  }

  Span<const std::uint8_t> values;
  plan::Size size;
  std::string fill;
};

// Lays a mask on its image, which has a header. A mask with an EXIF orientation of its own was
// saved to be seen upright.
void fit_mask(const Mask& mask, int own_orientation, Image& image, Value& value);

// A row that is not among the `arrays` gives its encoded bytes, with `IssueKind::encoded_mask`.
ColumnPointer mask_column(std::shared_ptr<io::RangeTable> ranges,
                          std::unordered_map<std::size_t, MaskArray> arrays);

}  // namespace rf::engine
