#include "codecs/png/rows.h"

#include <algorithm>

namespace rf::png {
namespace {

using io::kDeflateWindow;

// Once this much has been inflated, the window moves back to the start of the memory.
constexpr std::size_t kMostBehind = 3 * kDeflateWindow;

}  // namespace

RowReader::RowReader(const Header& header, Isa isa, Buffer& memory)
    : header_(header), kernels_(kernels_for(isa)), stream_(header, isa), inflater_(isa) {
  const std::size_t row_bytes = header.row_bytes(header.width);
  // An odd number of cache lines keeps the rows of a column in different cache sets.
  line_stride_ = ((row_bytes + 2 * kRowMargin + 63) / 64 | 1) * 64;
  const std::size_t lines = (kBandRows + 1) * line_stride_;
  // `save_checkpoint` inflates a window's length ahead.
  const std::size_t inflated =
      kMostBehind + kBandRows * (row_bytes + 1) + kDeflateWindow + 2 * io::kInflateSlack;
  lines_ = memory.reserve(lines + 2 * kRowMargin + inflated) + kRowMargin;
  first_ = next_ = end_ = lines_ + lines;
  start_pass(header.width);
}

void RowReader::start_pass(int width) {
  stride_ = header_.row_bytes(width) + 1;
  latest_rows_ = 0;
  std::memset(lines_, 0, stride_ - 1);
}

bool RowReader::start(const Checkpoint& checkpoint) {
  if (!checkpoint.row) {
    constexpr unsigned kDeflate = 8, kHasDictionary = 32;
    std::uint8_t zlib[2];
    return inflater_.start(stream_, {}) && inflater_.read_bytes(stream_, zlib, 2) &&
           (zlib[0] & 0x8F) == kDeflate && !(zlib[1] & kHasDictionary) &&
           (zlib[0] << 8 | zlib[1]) % 31 == 0;
  }
  if (checkpoint.ahead > io::kInflateSlack || !unpack_window(checkpoint.window, first_))
    return false;
  end_ = first_ + kDeflateWindow;
  next_ = end_ - checkpoint.ahead;
  if (checkpoint.above.size != (next_row_needs_above() ? stride_ - 1 : 0)) return false;
  std::copy_n(checkpoint.above.data, checkpoint.above.size, lines_);
  return inflater_.start(stream_, checkpoint.position);
}

bool RowReader::read(int rows, int columns, bool wanted) {
  if (static_cast<std::size_t>(end_ - first_) > kMostBehind) {
    const std::ptrdiff_t shift = end_ - kDeflateWindow - first_;
    std::memcpy(first_, first_ + shift, kDeflateWindow);
    next_ -= shift;
    end_ -= shift;
  }
  const Band band{next_,
                  stride_,
                  lines_ + line_stride_,
                  line_stride_,
                  rows,
                  header_.row_bytes(columns),
                  static_cast<std::size_t>(header_.pixel_bytes())};
  next_ += rows * stride_;
  // One byte more shows the next row's filter.
  if (!inflater_.inflate(stream_, first_, end_, next_ + 1) || end_ < next_) return false;
  for (const std::uint8_t* filter = band.filtered; filter < next_; filter += stride_) {
    if (*filter > kPaeth) return false;
  }
  if (checksum_) checksum_ = kernels_.adler32({band.filtered, rows * stride_}, *checksum_);
  if (wanted || next_row_needs_above()) {
    if (latest_rows_) std::memcpy(lines_, row(latest_rows_ - 1), band.bytes);
    kernels_.unfilter(band);
  }
  latest_rows_ = rows;
  return true;
}

bool RowReader::finish() {
  std::uint8_t stated[4];
  return next_ == end_ && inflater_.is_finished() && inflater_.read_bytes(stream_, stated, 4) &&
         (!checksum_ || load_be32(stated) == *checksum_);
}

bool RowReader::save_checkpoint(int number, std::vector<std::uint8_t>& table) {
  const auto ahead = static_cast<std::size_t>(end_ - next_);
  // A finished stream has no position to go on from, and its last rows need none.
  if (inflater_.is_finished() || static_cast<std::size_t>(end_ - first_) < kDeflateWindow)
    return true;
  std::vector<std::uint8_t> used(kDeflateWindow);
  std::fill(used.end() - ahead, used.end(), 1);
  io::Inflater inflater = inflater_;
  DataChunks stream = stream_;
  std::uint8_t* end = end_;
  if (!inflater.inflate(stream, first_, end, end_ + kDeflateWindow, used.data())) return false;
  const std::vector<std::uint8_t> window = pack_window(end_ - kDeflateWindow, used.data());
  const Bytes above{row(latest_rows_ - 1), next_row_needs_above() ? stride_ - 1 : 0};
  append_checkpoint({number, inflater_.position(), ahead, above, {window.data(), window.size()}},
                    table);
  return true;
}

}  // namespace rf::png
