// A PNG's chunks: what they say of the picture, and the stream that its IDAT chunks hold.
#pragma once

#include "io/inflate.h"

namespace rf::png {

enum class Colour { grey = 0, rgb = 2, palette = 3, grey_alpha = 4, rgb_alpha = 6 };

struct Header {
  // The bytes of a sample in the decoder's results, where one of fewer than 8 bits takes a byte.
  int sample_bytes() const { return depth == 16 ? 2 : 1; }
  int pixel_bytes() const { return bands * sample_bytes(); }
  // Of that many pixels as they are stored, without the byte that names the row's filter.
  std::size_t row_bytes(int pixels) const {
    return (static_cast<std::size_t>(pixels) * bands * depth + 7) / 8;
  }
  bool has_transparency() const { return bands % 2 == 0 || transparency.size; }

  int height = 0, width = 0;
  int depth = 0, bands = 0;  // the bits of a sample, and the samples of a pixel
  Colour colour = Colour::grey;
  bool is_interlaced = false;
  bool has_profile = false;  // which says that the values are ready for display
  int orientation = 1;       // EXIF, 1 to 8
  Bytes palette, transparency;
  Bytes data_chunks;  // all the IDAT chunks, each with its length, kind and CRC
};

// Goes through all the chunks, and checks the CRC of each but the IDAT chunks. Gives `unsupported`
// for what is left to Pillow: a cut or irregular file, an animation, or an orientation in a
// compressed text.
[[nodiscard]] Status parse_header(Bytes file, Isa isa, Header& header) noexcept;

// The zlib stream. It ends before a chunk whose CRC is wrong.
class DataChunks final : public io::Deflated {
 public:
  DataChunks(const Header& header, Isa isa) : chunks_(header.data_chunks), isa_(isa) {}

  Bytes piece_at(std::uint64_t offset) override;

 private:
  Bytes chunks_;
  Isa isa_;
  std::size_t at_ = 0, offset_ = 0;  // of the latest chunk, in `chunks_` and in the stream
  bool is_checked_ = false;
};

}  // namespace rf::png
