#include "codecs/jpeg/header.h"

#include <algorithm>
#include <cstring>

#include "codecs/orientation.h"

namespace rf::jpeg {
namespace {

constexpr int kMaxSide = 65500;        // libjpeg's limit
constexpr std::size_t kMaxScans = 64;  // encoders write about 10

enum Marker {
  kBaseline = 0xC0,
  kExtended = 0xC1,
  kProgressive = 0xC2,
  kHuffmanTables = 0xC4,
  kFirstRestart = 0xD0,
  kEndOfImage = 0xD9,
  kStartOfScan = 0xDA,
  kQuantisers = 0xDB,
  kRestartInterval = 0xDD,
  kJfif = 0xE0,
  kExifOrXmp = 0xE1,
  kAdobe = 0xEE,
  kLastApplication = 0xEF,
  kComment = 0xFE,
};

int load_be16(const std::uint8_t* p) { return p[0] << 8 | p[1]; }

template <std::size_t N>
bool starts_with(Bytes bytes, const char (&prefix)[N]) {
  return bytes.size >= N - 1 && std::memcmp(bytes.data, prefix, N - 1) == 0;
}

// Whether libjpeg accepts the code: it leaves the all-ones word of every length unused.
bool is_usable_code(Bytes codes, bool dc) {
  if (codes.size <= 16) return false;
  int next = 0;
  for (int length = 1; length <= 16; length++) {
    next = 2 * next + codes.data[length - 1];
    if (next >= 1 << length) return false;
  }
  for (std::size_t i = 16; dc && i < codes.size; i++) {
    if (codes.data[i] > 15) return false;
  }
  return true;
}

// Each method takes the body of one marker segment and says whether the file is still covered.
class Parser {
 public:
  Parser(Bytes file, bool is_progressive, Header& header) : file_(file), header_(header) {
    header = {};
    header.is_progressive = is_progressive;
  }

  // From the marker at `at` to the data of the next scan, where it leaves `at`.
  bool reach_scan(std::size_t& at) {
    if (!starts_with(file_, "\xFF\xD8\xFF") || file_.size > kMaxEncodedBytes) return false;
    while (file_.size - at >= 4 && file_.data[at] == 0xFF) {
      const int marker = file_.data[at + 1];
      if (marker == 0xFF) {  // a fill byte
        at++;
        continue;
      }
      const auto length = static_cast<std::size_t>(load_be16(file_.data + at + 2));
      if (length < 2 || length > file_.size - at - 2) break;
      if (!segment(marker, {file_.data + at + 4, length - 2})) break;
      at += 2 + length;
      if (marker == kStartOfScan) {
        header_.scan = at;
        return true;
      }
    }
    return false;
  }

  // The progressive scan that was reached last, without its data.
  const Scan& latest() const { return scan_; }

 private:
  bool segment(int marker, Bytes body) {
    switch (marker) {
      case kBaseline:
      case kExtended:
        return !header_.is_progressive && frame(body);
      case kProgressive:
        return header_.is_progressive && frame(body);
      case kHuffmanTables:
        return huffman_tables(body);
      case kQuantisers:
        return !header_.scan && quantisers(body);
      case kRestartInterval:
        if (body.size != 2) return false;
        header_.restart_mcus = load_be16(body.data);
        return true;
      case kStartOfScan:
        return (header_.is_progressive ? progressive_scan(body) : scan(body)) && is_ycbcr() &&
               (header_.scan || orientation());
      case kJfif:
        jfif_ |= body.size >= 14 && starts_with(body, "JFIF\0");
        return true;
      case kExifOrXmp:
        if (starts_with(body, "http://ns.adobe.com/xap/1.0/\0")) xmp_ = body;
        if (starts_with(body, "Exif\0\0") && !exif_parts_++) exif_ = {body.data + 6, body.size - 6};
        return true;
      case kAdobe:
        if (body.size >= 12 && starts_with(body, "Adobe")) adobe_transform_ = body.data[11];
        return true;
      default:
        return (marker > kJfif && marker <= kLastApplication) || marker == kComment;
    }
  }

  // XMP counts only where EXIF has no orientation.
  bool orientation() {
    const int stated = codecs::exif_orientation(exif_, exif_parts_ > 1);
    if (stated == codecs::kUnusualOrientation) return false;
    header_.orientation = stated == codecs::kNoOrientation ? codecs::xmp_orientation(xmp_) : stated;
    return true;
  }

  bool frame(Bytes body) {
    if (frame_ || body.size < 6 || body.data[0] != 8) return false;
    Header& h = header_;
    h.height = load_be16(body.data + 1);
    h.width = load_be16(body.data + 3);
    h.components = body.data[5];
    if (h.height < 1 || h.width < 1 || h.height > kMaxSide || h.width > kMaxSide) return false;
    if (h.components != 1 && h.components != 3) return false;
    if (body.size != 6 + 3 * static_cast<std::size_t>(h.components)) return false;
    frame_ = body.data + 6;
    const int across = frame_[1] >> 4, down = frame_[1] & 15;
    if (across < 1 || down < 1 || across > 4 || down > 4) return false;
    // A lone component is never interleaved, so its sampling factors mean nothing.
    if (h.components == 3) {
      if (across > 2 || down > across || frame_[4] != 0x11 || frame_[7] != 0x11) return false;
      if (frame_[0] == frame_[3] || frame_[0] == frame_[6] || frame_[3] == frame_[6]) return false;
      h.luma_x = across;
      h.luma_y = down;
    }
    h.mcu_blocks = h.luma_x * h.luma_y + h.components - 1;
    h.mcus_x = (h.width + 8 * h.luma_x - 1) / (8 * h.luma_x);
    h.mcus_y = (h.height + 8 * h.luma_y - 1) / (8 * h.luma_y);
    return true;
  }

  bool huffman_tables(Bytes body) {
    for (std::size_t at = 0; at < body.size;) {
      if (body.size - at < 17) return false;
      const int kind = body.data[at] >> 4, id = body.data[at] & 15;
      std::size_t size = 16;
      for (int i = 1; i <= 16; i++) size += body.data[at + i];
      if (kind > 1 || id > 3 || size > 16 + 256 || size > body.size - at - 1) return false;
      codes_[kind][id] = {body.data + at + 1, size};
      at += 1 + size;
    }
    return true;
  }

  bool quantisers(Bytes body) {
    for (std::size_t at = 0; at < body.size;) {
      const int precision = body.data[at] >> 4, id = body.data[at] & 15;
      const std::size_t size = precision ? 128 : 64;
      if (precision > 1 || id > 3 || size > body.size - at - 1) return false;
      quantisers_[id] = {body.data + at + 1, size};
      at += 1 + size;
    }
    return true;
  }

  bool scan(Bytes body) {
    const int count = header_.components;
    if (!frame_ || body.size != 4 + 2 * static_cast<std::size_t>(count)) return false;
    const std::uint8_t* spectrum = body.data + 1 + 2 * count;
    if (body.data[0] != count || spectrum[0] != 0 || spectrum[1] != 63 || spectrum[2] != 0) {
      return false;
    }
    for (int c = 0; c < count; c++) {
      const int dc = body.data[2 + 2 * c] >> 4, ac = body.data[2 + 2 * c] & 15;
      const int quantisers = frame_[3 * c + 2];
      if (body.data[1 + 2 * c] != frame_[3 * c] || dc > 3 || ac > 3 || quantisers > 3) return false;
      Component& component = header_.component[c];
      component = {codes_[0][dc], codes_[1][ac], quantisers_[quantisers]};
      if (!component.quantisers.size) return false;
      if (c > 0 && body.data[2 + 2 * c] == body.data[2 * c]) continue;  // the codes just checked
      if (!is_usable_code(component.dc_codes, true) || !is_usable_code(component.ac_codes, false))
        return false;
    }
    return true;
  }

  bool progressive_scan(Bytes body) {
    const int count = body.size ? body.data[0] : 0;
    if (!frame_ || count < 1 || count > header_.components) return false;
    if (body.size != 4 + 2 * static_cast<std::size_t>(count)) return false;
    const std::uint8_t* spectrum = body.data + 1 + 2 * count;
    const int first = spectrum[0], last = spectrum[1];
    const int high_bit = spectrum[2] >> 4, low_bit = spectrum[2] & 15;
    if (first ? first > last || last > 63 || count > 1 : last != 0) return false;
    if (low_bit > 13 || (high_bit && high_bit != low_bit + 1)) return false;
    scan_ = {count, {}, {}, first, last, low_bit, high_bit != 0, header_.restart_mcus, {}};
    for (int i = 0, c = 0; i < count; i++, c++) {
      while (c < header_.components && frame_[3 * c] != body.data[1 + 2 * i]) c++;
      const int tables = body.data[2 + 2 * i], id = first ? tables & 15 : tables >> 4;
      if (c == header_.components || id > 3) return false;
      scan_.component[i] = c;
      if (!first && scan_.refines) continue;
      if (!is_usable_code(scan_.codes[i] = codes_[first > 0][id], !first)) return false;
    }
    for (int c = 0; c < header_.components; c++) {
      const int id = frame_[3 * c + 2];
      if (id > 3 || !(header_.component[c].quantisers = quantisers_[id]).size) return false;
    }
    return true;
  }

  // JPEG itself does not say what the components mean. This is libjpeg's order of evidence.
  bool is_ycbcr() const {
    if (header_.components == 1 || jfif_) return true;
    if (adobe_transform_ >= 0) return adobe_transform_ == 1;
    return !(frame_[0] == 'R' && frame_[3] == 'G' && frame_[6] == 'B');
  }

  const Bytes file_;
  Header& header_;
  Scan scan_;
  const std::uint8_t* frame_ = nullptr;  // id, sampling and quantiser table of each component
  Bytes codes_[2][4], quantisers_[4];
  Bytes exif_, xmp_;
  std::size_t exif_parts_ = 0;
  bool jfif_ = false;
  int adobe_transform_ = -1;
};

// The offset of the first marker from `at` on that is not the next restart, or the file's size.
std::size_t end_of_scan(Bytes file, std::size_t at) {
  for (int restarts = 0; file.size - at >= 2; at += 2) {
    const void* hit = std::memchr(file.data + at, 0xFF, file.size - at - 1);
    if (!hit) break;
    at = static_cast<std::size_t>(static_cast<const std::uint8_t*>(hit) - file.data);
    if (file.data[at + 1] && file.data[at + 1] != kFirstRestart + restarts++ % 8) return at;
  }
  return file.size;
}

Status parse(Bytes file, bool is_progressive, Header& header) {
  std::size_t at = 2;
  return Parser(file, is_progressive, header).reach_scan(at) ? Status::ok : Status::unsupported;
}

}  // namespace

Status parse_header(Bytes file, Header& header) noexcept { return parse(file, false, header); }

Status parse_progressive_header(Bytes file, Header& header) noexcept {
  return parse(file, true, header);
}

bool parse_scans(Bytes file, std::vector<Scan>& scans) {
  Header header;
  Parser parser(file, true, header);
  int lowest_bit[kMaxComponents][64];  // given so far, or -1
  for (auto& bits : lowest_bit) std::fill_n(bits, 64, -1);
  scans.clear();
  for (std::size_t at = 2; scans.size() < kMaxScans && parser.reach_scan(at);) {
    Scan& scan = scans.emplace_back(parser.latest());
    for (int i = 0; i < scan.components; i++) {
      int* bits = lowest_bit[scan.component[i]];
      if (scan.first && bits[0] < 0) return false;
      for (int k = scan.first; k <= scan.last; k++) {
        if (bits[k] != (scan.refines ? scan.low_bit + 1 : -1)) return false;
        bits[k] = scan.low_bit;
      }
    }
    const std::size_t end = end_of_scan(file, at);
    scan.data = {file.data + at, end - at};
    if (end < file.size && file.data[end + 1] == kEndOfImage) {
      return std::all_of(lowest_bit, lowest_bit + header.components,
                         [](const int* bits) { return std::count(bits, bits + 64, 0) == 64; });
    }
    at = end;
  }
  return false;
}

}  // namespace rf::jpeg
