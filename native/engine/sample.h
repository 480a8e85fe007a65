// A sample, which is an image and the values of its other fields, and how samples are read.
#pragma once

#include "engine/columns/column.h"

namespace rf::engine {

struct Sample {
  void trim(std::size_t kept_bytes) noexcept {
    image.stored.trim(kept_bytes);
    for (Value& value : values) value.stored.trim(kept_bytes);
  }

  Image image;
  std::vector<Value> values;  // one for each of the schema's fields
};

// The fields that are read of a source's samples.
struct Schema {
  ColumnPointer image;  // null if nothing needs it
  std::vector<ColumnPointer> fields;
  Exif exif = Exif::automatic;
  codecs::Conversion conversion = {};
};

// Byte ranges that Python has found, such as bytes that it has downloaded. There is a list for the
// image and then for each field, with a range for each row. An empty list, or a range of no kind,
// leaves it to the column.
struct Located {
  std::vector<std::vector<io::ByteRange>> ranges;
  Owner owner;
};

// Some samples of a source, each known by its row in `indices`.
struct Rows {
  // Throws std::out_of_range unless the indices and the ranges fit the schema.
  void check() const;

  // `column` is 0 for the image, and otherwise 1 more than the field's number.
  io::ByteRange range(std::size_t column, std::size_t row) const;

  // Reads the sample's bytes, and no more than `limit` of its image. Only this touches a disk.
  void read(std::size_t row, std::size_t limit, io::OpenFiles& files,
            Sample& sample) const noexcept;

  // Works out the values from those bytes, once the image has been examined.
  void resolve(std::size_t row, Sample& sample) const;

  std::shared_ptr<const Schema> schema;
  std::vector<std::int64_t> indices;
  Located located;
};

}  // namespace rf::engine
