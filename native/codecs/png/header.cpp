#include "codecs/png/header.h"

#include <algorithm>
#include <string_view>

#include "codecs/orientation.h"
#include "io/checksum.h"

namespace rf::png {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kSignature = "\x89PNG\r\n\x1a\n";
constexpr std::size_t kChunkOverhead = 12;  // the length, the kind and the CRC
constexpr std::size_t kMaxSide = 1 << 24, kMaxRowBytes = 1 << 20;

std::string_view text_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data), bytes.size};
}

struct Chunk {
  explicit Chunk(const std::uint8_t* start) : body{start + 8, load_be32(start)} {}

  std::string_view kind() const { return text_of({body.data - 4, 4}); }
  bool has_right_crc(Isa isa) const {
    return io::crc32({body.data - 4, body.size + 4}, isa) == load_be32(body.data + body.size);
  }

  Bytes body;
};

bool read_dimensions(Bytes body, Header& header) {
  // By colour type: its bands, and its depths added up.
  constexpr int kBands[] = {1, 0, 3, 1, 2, 0, 4}, kDepths[] = {31, 0, 24, 15, 24, 0, 24};
  if (body.size != 13) return false;
  const std::uint32_t width = load_be32(body.data), height = load_be32(body.data + 4);
  const int depth = body.data[8], colour = body.data[9];
  if (!width || !height || std::max(width, height) > kMaxSide || colour > 6 ||
      depth & (depth - 1) || !(depth & kDepths[colour]) || body.data[10] || body.data[11] ||
      body.data[12] > 1) {
    return false;
  }
  header.height = static_cast<int>(height);
  header.width = static_cast<int>(width);
  header.depth = depth;
  header.bands = kBands[colour];
  header.colour = static_cast<Colour>(colour);
  header.is_interlaced = body.data[12];
  return header.row_bytes(header.width) <= kMaxRowBytes;
}

// False if the text may hold an orientation in a form that only Pillow reads.
bool read_text(const Chunk& chunk, Bytes& xmp) {
  const std::string_view text = text_of(chunk.body), keyword = text.substr(0, text.find('\0'));
  if (keyword != "XML:com.adobe.xmp")
    return keyword != "exif" && keyword != "Raw profile type exif";
  xmp = chunk.body;
  return chunk.kind() == "tEXt" ||
         (chunk.kind() == "iTXt" && text.substr(keyword.size(), 2) == "\0\0"sv);
}

bool has_regular_colours(const Header& header) {
  const std::size_t palette = header.palette.size, transparency = header.transparency.size;
  if (header.colour == Colour::palette) {
    return palette && palette % 3 == 0 && palette <= 3 * 256 && transparency <= palette / 3;
  }
  return !transparency || (header.bands % 2 && transparency == 2u * header.bands);
}

}  // namespace

Status parse_header(Bytes file, Isa isa, Header& header) noexcept {
  if (text_of(file).substr(0, kSignature.size()) != kSignature) return Status::unsupported;
  header = {};
  Bytes &data = header.data_chunks, exif, xmp;
  for (std::size_t at = kSignature.size();;) {
    if (file.size - at < kChunkOverhead) return Status::unsupported;
    const std::uint8_t* const start = file.data + at;
    const Chunk chunk(start);
    if (chunk.body.size > file.size - at - kChunkOverhead) return Status::unsupported;
    at += kChunkOverhead + chunk.body.size;
    const std::string_view kind = chunk.kind();
    if (kind == "IEND") break;
    bool is_regular = kind == "IDAT" || chunk.has_right_crc(isa);
    if (!header.width) {
      is_regular &= kind == "IHDR" && read_dimensions(chunk.body, header);
    } else if (kind == "IDAT") {
      if (!data.size) data.data = start;
      is_regular = data.data + data.size == start;
      data.size += kChunkOverhead + chunk.body.size;
    } else if (kind == "PLTE" || kind == "tRNS") {
      Bytes& own = kind == "PLTE" ? header.palette : header.transparency;
      is_regular &= !data.size && !own.size && chunk.body.size;
      own = chunk.body;
    } else if (kind == "tEXt" || kind == "zTXt" || kind == "iTXt") {
      is_regular &= read_text(chunk, xmp);
    } else {
      const auto is_letter = [](char c) { return (c | 32) >= 'a' && (c | 32) <= 'z'; };
      const bool is_animation = kind == "acTL" || kind == "fcTL" || kind == "fdAT";
      is_regular &=
          kind[0] >= 'a' && std::all_of(kind.begin(), kind.end(), is_letter) && !is_animation;
      header.has_profile |= kind == "iCCP" || kind == "sRGB";
      if (kind == "eXIf") exif = chunk.body;
    }
    if (!is_regular) return Status::unsupported;
  }
  const int stated = codecs::exif_orientation(exif, false);
  header.orientation = stated == codecs::kNoOrientation ? codecs::xmp_orientation(xmp) : stated;
  const std::uint64_t rows = std::uint64_t{header.row_bytes(header.width)} * header.height;
  const bool has_enough_data = data.size && rows <= data.size * io::kMostInflation;
  return has_enough_data && has_regular_colours(header) && stated != codecs::kUnusualOrientation
             ? Status::ok
             : Status::unsupported;
}

Bytes DataChunks::piece_at(std::uint64_t offset) {
  if (offset < offset_) {
    at_ = offset_ = 0;
    is_checked_ = false;
  }
  while (at_ < chunks_.size) {
    const Chunk chunk(chunks_.data + at_);
    if (offset - offset_ < chunk.body.size) {
      if (!is_checked_ && !(is_checked_ = chunk.has_right_crc(isa_))) break;
      const auto skipped = static_cast<std::size_t>(offset - offset_);
      return {chunk.body.data + skipped, chunk.body.size - skipped};
    }
    at_ += kChunkOverhead + chunk.body.size;
    offset_ += chunk.body.size;
    is_checked_ = false;
  }
  return {};
}

}  // namespace rf::png
