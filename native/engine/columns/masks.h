// A mask for each sample, as an array in memory or an encoded image, or else a partner image.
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

// Reads the header of a value that has `IssueKind::encoded`. If the core can decode it, and a mask
// lies on the image, the value becomes usable.
void open_encoded(Image& image, Value& value, Isa isa, codecs::Conversion of_images);

// A row that is not among the `arrays` is an encoded mask. `table` has the value for each of the
// 256 bytes that it may store, and then the fill. If it is empty, only Python decodes such masks.
ColumnPointer mask_column(std::shared_ptr<io::RangeTable> ranges,
                          std::unordered_map<std::size_t, MaskArray> arrays, std::string table);

// Each row is an encoded image, which gets the first image's geometry at its own scale.
ColumnPointer partner_column(std::shared_ptr<io::RangeTable> ranges);

}  // namespace rf::engine
