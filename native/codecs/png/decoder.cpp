#include "codecs/png/decoder.h"

#include <algorithm>

#include "codecs/png/rows.h"

namespace rf::png {
namespace {

constexpr std::size_t kLeastBytesForTable = 128 << 10;
// A checkpoint is added only while the table is this many times smaller than what it covers.
constexpr std::size_t kBytesPerTableByte = 25;

// The pixels of a pass of an interlaced image.
struct Pass {
  int top, left, down, across;
};
constexpr Pass kPasses[] = {{0, 0, 8, 8}, {0, 4, 8, 8}, {4, 0, 8, 4}, {0, 2, 4, 4},
                            {2, 0, 4, 2}, {0, 1, 2, 2}, {1, 0, 2, 1}};

// How many of `first`, `first + step` and so on are below `end`, where `first` is below `step`.
int count_below(int end, int first, int step) { return (end - first + step - 1) / step; }

// Of a row with fewer than 8 bits for each.
std::uint8_t sample_at(const std::uint8_t* row, int x, int depth) {
  const int bit = x * depth;
  return static_cast<std::uint8_t>(row[bit / 8] >> (8 - depth - bit % 8) & ((1 << depth) - 1));
}

}  // namespace

bool takes_table(const Header& header) {
  return !header.is_interlaced && header.height > 4 * kBandRows &&
         header.data_chunks.size >= kLeastBytesForTable;
}

Status RegionDecoder::build_table(const Header& header, std::vector<std::uint8_t>& table) {
  RowReader reader(header, isa_, rows_);
  if (!reader.start({})) return Status::irregular;
  reader.keep_checksum();
  const std::size_t start = table.size();
  table.insert(table.end(), std::begin(kTableMark), std::end(kTableMark));
  for (int y = 0; y < header.height; y += kBandRows) {
    const bool is_due = y && (table.size() - start) * kBytesPerTableByte <= reader.bytes_read();
    if ((is_due && !reader.save_checkpoint(y, table)) ||
        !reader.read(std::min(kBandRows, header.height - y), header.width, false)) {
      return Status::irregular;
    }
  }
  return reader.finish() ? Status::ok : Status::irregular;
}

Status RegionDecoder::decode_rows(const Header& header, Bytes table, Rect region,
                                  const RowHandler& handle) {
  if (header.is_interlaced) return decode_interlaced(header, region, handle);
  const std::optional<Checkpoint> checkpoint = find_checkpoint(table, region.top);
  if (!checkpoint) return Status::bad_table;
  const Status failure = checkpoint->row ? Status::bad_table : Status::irregular;
  const int bottom = region.top + region.height, right = region.left + region.width;
  RowReader reader(header, isa_, rows_);
  if (!reader.start(*checkpoint)) return failure;
  if (!checkpoint->row && bottom == header.height) reader.keep_checksum();
  std::uint8_t* const unpacked = samples_.reserve(region.width);
  for (int top = checkpoint->row; top < bottom; top += kBandRows) {
    const int end = std::min(top + kBandRows, bottom);
    if (!reader.read(end - top, right, end > region.top)) return failure;
    for (int y = std::max(top, region.top); y < end; y++) {
      const std::uint8_t* const row = reader.row(y - top);
      if (header.depth >= 8) {
        handle(y - region.top, row + header.row_bytes(region.left));
        continue;
      }
      for (int x = 0; x < region.width; x++)
        unpacked[x] = sample_at(row, region.left + x, header.depth);
      handle(y - region.top, unpacked);
    }
  }
  return bottom < header.height || reader.finish() ? Status::ok : failure;
}

Status RegionDecoder::decode_interlaced(const Header& header, Rect region,
                                        const RowHandler& handle) {
  const std::size_t pixel = header.pixel_bytes(), stride = region.width * pixel;
  std::uint8_t* const samples = samples_.reserve(region.height * stride);
  RowReader reader(header, isa_, rows_);
  if (!reader.start({})) return Status::irregular;
  reader.keep_checksum();
  for (const Pass& pass : kPasses) {
    const int height = count_below(header.height, pass.top, pass.down);
    const int width = count_below(header.width, pass.left, pass.across);
    const int first = count_below(region.left, pass.left, pass.across);
    const int end = count_below(region.left + region.width, pass.left, pass.across);
    reader.start_pass(width);
    for (int y = 0; width && y < height; y++) {
      if (y % kBandRows == 0 && !reader.read(std::min(kBandRows, height - y), width, true))
        return Status::irregular;
      const int row = pass.top + y * pass.down - region.top;
      if (row < 0 || row >= region.height) continue;
      const std::uint8_t* const in = reader.row(y % kBandRows);
      for (int x = first; x < end; x++) {
        std::uint8_t* const out =
            samples + row * stride + (pass.left + x * pass.across - region.left) * pixel;
        if (header.depth < 8) {
          *out = sample_at(in, x, header.depth);
        } else {
          std::memcpy(out, in + x * pixel, pixel);
        }
      }
    }
  }
  if (!reader.finish()) return Status::irregular;
  for (int y = 0; y < region.height; y++) handle(y, samples + y * stride);
  return Status::ok;
}

Status RegionDecoder::decode_samples(const Header& header, Bytes table, Rect region,
                                     std::uint8_t* out, std::ptrdiff_t stride) {
  return decode_rows(header, table, region, [&](int y, const std::uint8_t* samples) {
    const std::size_t bytes = static_cast<std::size_t>(region.width) * header.pixel_bytes();
    std::uint8_t* const row = out + y * stride;
    if (header.depth < 16) return void(std::memcpy(row, samples, bytes));
    for (std::size_t at = 0; at < bytes; at += 2) {
      row[at] = samples[at + 1];
      row[at + 1] = samples[at];
    }
  });
}

}  // namespace rf::png
