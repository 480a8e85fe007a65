// Inflates and unfilters a PNG's rows, a band at a time, from the top or from a checkpoint.
#pragma once

#include "codecs/png/header.h"
#include "codecs/png/kernels.h"
#include "codecs/png/table.h"
#include "core/buffer.h"

namespace rf::png {

// Every method that returns a bool gives false if the stream or the checkpoint is damaged.
class RowReader {
 public:
  // Takes over `memory`. Throws std::bad_alloc.
  RowReader(const Header& header, Isa isa, Buffer& memory);

  // A checkpoint at row 0 stands for the start of the stream.
  [[nodiscard]] bool start(const Checkpoint& checkpoint);
  // The rows that follow have `width` pixels, and none above them: they are a pass of an
  // interlaced image.
  void start_pass(int width);

  // Goes on by 1 to kBandRows rows, and unfilters their first `columns` pixels. Rows that are not
  // `wanted` may stay filtered.
  [[nodiscard]] bool read(int rows, int columns, bool wanted);
  // Of the latest `read`.
  const std::uint8_t* row(int number) const { return lines_ + (number + 1) * line_stride_; }

  // Keep zlib's checksum from the start of the stream, for `finish`.
  void keep_checksum() { checksum_ = 1; }
  // Whether the stream ends here, with the right checksum if one was kept.
  [[nodiscard]] bool finish();

  std::uint64_t bytes_read() const { return inflater_.position().symbol / 8; }
  // Appends a checkpoint for the next row, whose number is given, after a `read` of whole rows.
  [[nodiscard]] bool save_checkpoint(int row, std::vector<std::uint8_t>& table);

 private:
  bool next_row_needs_above() const { return next_ == end_ || *next_ > kSub; }

  const Header& header_;
  const Kernels& kernels_;
  DataChunks stream_;
  io::Inflater inflater_;
  // The inflated bytes run from `first_` to `end_`, and the next row starts at `next_`.
  std::uint8_t *first_, *next_, *end_;
  std::size_t stride_;
  // The unfiltered row above the band, and then the band's own.
  std::uint8_t* lines_;
  std::size_t line_stride_;
  int latest_rows_ = 0;
  std::optional<std::uint32_t> checksum_;
};

}  // namespace rf::png
