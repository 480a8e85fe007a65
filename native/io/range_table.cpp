#include "io/range_table.h"

#include <algorithm>
#include <stdexcept>

#include "io/index.h"

namespace rf::io {
namespace {

using Kind = ByteRange::Kind;

void require(bool condition) {
  if (!condition) throw std::invalid_argument("the arrays of a table do not fit together");
}

ByteRange range_in(const Container& file, Kind kind, std::int64_t offset, std::int64_t count,
                   std::size_t row) {
  ByteRange range;
  range.kind = kind;
  range.path = file.path;
  range.identity = file.identity;
  range.offset = static_cast<std::uint64_t>(offset);
  range.count = static_cast<std::uint64_t>(count);
  range.seek_path = file.seek_path;
  range.seek_row = row;
  return range;
}

ByteRange missing() {
  ByteRange range;
  range.kind = Kind::failed;
  range.problem = {Status::missing};
  return range;
}

struct RecordTable final : RangeTable {
  std::size_t size() const override { return count; }

  ByteRange at(std::size_t row) const override {
    // The next record usually starts where this one ends.
    std::int64_t offsets[2] = {static_cast<std::int64_t>(row),
                               static_cast<std::int64_t>(std::min(row + 1, count - 1))};
    if (!unpack_integers({blocks.data, blocks.size}, {data.data, data.size}, offsets, 2)) {
      return missing();
    }
    const std::int64_t likely =
        0 <= offsets[0] && offsets[0] < offsets[1] ? offsets[1] - offsets[0] : 0;
    return range_in(file, Kind::record, offsets[0], likely, row);
  }

  Container file;
  Span<const std::uint8_t> blocks, data;
  std::size_t count = 0;
};

struct FileTable final : RangeTable {
  std::size_t size() const override { return paths.rows(); }

  ByteRange at(std::size_t row) const override {
    ByteRange range;
    const Span<const std::uint8_t> path = paths.row(row);
    if (!path.size && encoded.rows()) {
      const Span<const std::uint8_t> bytes = encoded.row(row);
      range.kind = Kind::memory;
      range.memory = {bytes.data, bytes.size};
      return range;
    }
    if (!path.size) return missing();
    range.kind = Kind::file;
    range.path = {reinterpret_cast<const char*>(path.data), path.size};
    if (path[0] != '/') range.folder = folder;
    range.seek_path = seek_path;
    range.seek_row = row;
    return range;
  }

  std::string folder, seek_path;
  Ragged<std::uint8_t> paths, encoded;
};

struct PixelTable final : RangeTable {
  std::size_t size() const override { return pixels.rows(); }

  ByteRange at(std::size_t row) const override {
    const Span<const std::uint8_t> own = pixels.row(row);
    const std::int32_t height = shapes[3 * row], width = shapes[3 * row + 1],
                       channels = shapes[3 * row + 2];
    ByteRange range;
    range.kind = Kind::memory;
    range.memory = {own.data, own.size};
    const bool is_picture =
        height > 0 && width > 0 && channels > 0 && channels <= (type ? kMaxBands : 4);
    const int each = type ? bytes_of(*type) : 1;
    if (is_picture && std::uint64_t{1} * height * width * channels * each == own.size) {
      range.sample_type = type;
      range.pixels = {height, width, channels};
    }
    return range;
  }

  Ragged<std::uint8_t> pixels;
  Span<const std::int32_t> shapes;
  std::optional<SampleType> type;
};

struct SpanTable final : RangeTable {
  std::size_t size() const override { return spans.size / 2; }

  ByteRange at(std::size_t row) const override {
    const std::int64_t offset = spans[2 * row], count = spans[2 * row + 1];
    if (offset <= 0 || offset < lead || count < 0 || count > most_bytes) return missing();
    const auto after = std::upper_bound(starts.begin(), starts.begin() + files.size(),
                                        static_cast<std::int64_t>(row));
    return range_in(files[after - starts.begin() - 1], Kind::span, offset - lead, count + lead,
                    row - static_cast<std::size_t>(after[-1]));
  }

  std::vector<Container> files;
  Span<const std::int64_t> starts, spans;
  std::int64_t lead = 0, most_bytes = 0;
};

struct CellTable final : RangeTable {
  std::size_t size() const override { return cells.size / sizeof(TableCell); }

  ByteRange at(std::size_t row) const override {
    TableCell cell;
    std::memcpy(&cell, &cells[row * sizeof cell], sizeof cell);
    if (cell.codec != TableCell::plain && cell.codec != TableCell::snappy) return missing();
    ByteRange range = range_in(file, Kind::span, cell.offset, cell.stored, row);
    if (cell.codec == TableCell::snappy) range.snappy = cell.part;
    return range;
  }

  Container file;
  Span<const std::uint8_t> cells;
};

}  // namespace

std::shared_ptr<RangeTable> record_table(Container file, Span<const std::uint8_t> blocks,
                                         Span<const std::uint8_t> data, std::size_t count) {
  auto table = std::make_shared<RecordTable>();
  table->file = std::move(file);
  table->blocks = std::move(blocks);
  table->data = std::move(data);
  table->count = count;
  return table;
}

std::shared_ptr<RangeTable> file_table(std::string folder, Ragged<std::uint8_t> paths,
                                       Ragged<std::uint8_t> encoded, std::string seek_path) {
  require(!encoded.rows() || encoded.rows() == paths.rows());
  auto table = std::make_shared<FileTable>();
  table->folder = std::move(folder);
  table->seek_path = std::move(seek_path);
  table->paths = std::move(paths);
  table->encoded = std::move(encoded);
  return table;
}

std::shared_ptr<RangeTable> pixel_table(Ragged<std::uint8_t> pixels,
                                        Span<const std::int32_t> shapes,
                                        std::optional<SampleType> type) {
  require(shapes.size == 3 * pixels.rows());
  auto table = std::make_shared<PixelTable>();
  table->pixels = std::move(pixels);
  table->shapes = std::move(shapes);
  table->type = type;
  return table;
}

std::shared_ptr<RangeTable> span_table(std::vector<Container> files,
                                       Span<const std::int64_t> starts,
                                       Span<const std::int64_t> spans, std::int64_t lead,
                                       std::int64_t most_bytes) {
  require(!files.empty() && starts.size >= files.size() && starts[0] == 0 &&
          std::is_sorted(starts.begin(), starts.end()));
  auto table = std::make_shared<SpanTable>();
  table->files = std::move(files);
  table->starts = std::move(starts);
  table->spans = std::move(spans);
  table->lead = lead;
  table->most_bytes = most_bytes;
  return table;
}

std::shared_ptr<RangeTable> cell_table(Container file, Span<const std::uint8_t> cells) {
  auto table = std::make_shared<CellTable>();
  table->file = std::move(file);
  table->cells = std::move(cells);
  return table;
}

}  // namespace rf::io
