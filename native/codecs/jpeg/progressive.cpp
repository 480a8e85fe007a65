#include "codecs/jpeg/progressive.h"

#include <algorithm>

#include "codecs/jpeg/segments.h"

namespace rf::jpeg {
namespace {

// The blocks of one component.
struct Grid {
  Grid() = default;

  Grid(const Header& header, int c, Rect mcus)
      : across(c ? 1 : header.luma_x),
        down(c ? 1 : header.luma_y),
        columns(c ? header.mcus_x : (header.width + 7) / 8),
        kept{mcus.top * down, mcus.left * across, mcus.height * down, mcus.width * across} {
    rows = std::min(c ? header.mcus_y : (header.height + 7) / 8, kept.top + kept.height);
  }

  std::size_t mask_count() const { return static_cast<std::size_t>(rows) * columns; }
  std::size_t coefficient_count() const { return std::size_t{64} * kept.height * kept.width; }

  // Null outside the rectangle.
  std::int16_t* block(int y, int x) const {
    y -= kept.top, x -= kept.left;
    if (y < 0 || x < 0 || x >= kept.width) return nullptr;
    return coefficients + 64 * (static_cast<std::size_t>(y) * kept.width + x);
  }

  int across = 0, down = 0;   // in an MCU
  int columns = 0, rows = 0;  // to read of a scan of it alone, which does not fill up the MCUs
  Rect kept;
  std::uint64_t* masks = nullptr;
  std::int16_t* coefficients = nullptr;
};

void build(Bytes definition, Words& words) {
  define(definition, false, words.code);
  std::uint16_t* out = words.lookup;
  const std::uint8_t* meaning = definition.data + 16;
  for (int length = 1; length <= Words::kBits; length++) {
    for (int i = 0; i < definition.data[length - 1]; i++) {
      out = std::fill_n(out, 1 << (Words::kBits - length), length | *meaning++ << 8);
    }
  }
  std::fill(out, std::end(words.lookup), 0);
}

// Reads one scan. Its units are MCUs, or blocks if it has a single component.
class Reader {
 public:
  Reader(const Kernels& kernels, const Scan& scan, const Grid* grids, Buffer& stream)
      : kernels_(kernels), scan_(scan), grids_(grids), stream_(stream) {
    for (int i = 0; i < scan.components; i++) {
      if (scan.codes[i].size) build(scan.codes[i], words_[i]);
    }
  }

  bool read_ac() {
    const Grid& grid = grids_[scan_.component[0]];
    const int right = std::min(grid.kept.left + grid.kept.width, grid.columns);
    for (int y = 0; y < grid.rows; y++) {
      std::uint64_t* masks = grid.masks + static_cast<std::size_t>(y) * grid.columns;
      for (int x = 0, count; x < grid.columns; x += count) {
        const int edge = x < grid.kept.left ? grid.kept.left : x < right ? right : grid.columns;
        count = take(edge - x);
        if (!count || !kernels_.run_band(band_, masks + x, grid.block(y, x), count)) return false;
      }
    }
    return true;
  }

  bool read_dc(int mcu_rows, int mcu_columns) {
    const Grid& only = grids_[scan_.component[0]];
    const bool is_alone = scan_.components == 1;
    for (int y = 0; y < (is_alone ? only.rows : mcu_rows); y++) {
      for (int x = 0; x < (is_alone ? only.columns : mcu_columns); x++) {
        if (!take(1)) return false;
        for (int i = 0; i < scan_.components; i++) {
          const Grid& grid = grids_[scan_.component[i]];
          const int down = is_alone ? 1 : grid.down, across = is_alone ? 1 : grid.across;
          for (int b = 0; b < down * across; b++) {
            if (!read_one_dc(i, grid.block(y * down + b / 2, x * across + b % 2))) return false;
          }
        }
        if (band_.bit > band_.end) return false;
      }
    }
    return true;
  }

 private:
  bool read_one_dc(int i, std::int16_t* block) {
    const std::uint64_t bits = peek(band_.stream, band_.bit);
    if (scan_.refines) {
      band_.bit++;
      if (block) *block = static_cast<std::int16_t>(*block | (bits >> 63) << scan_.low_bit);
      return true;
    }
    const unsigned word = word_at(words_[i], bits), length = word & 255, size = word >> 8;
    band_.bit += length + size;
    dc_[i] += static_cast<unsigned>(signed_value(bits << length, size));
    if (block) *block = static_cast<std::int16_t>(dc_[i] << scan_.low_bit);
    return word != 0;
  }

  // How many of the next `wanted` units come before a restart marker; 0 if the data has ended.
  int take(int wanted) {
    if (!units_left_ && !restart()) return 0;
    wanted = std::min(wanted, units_left_);
    units_left_ -= wanted;
    return wanted;
  }

  bool restart() {
    const Bytes data = scan_.data;
    if (at_ >= data.size) return false;
    // Inside a scan, 0xFF is followed by a stuffed zero or is a restart marker.
    std::size_t end = at_;
    while (const void* hit = std::memchr(data.data + end, 0xFF, data.size - end)) {
      end = static_cast<std::size_t>(static_cast<const std::uint8_t*>(hit) - data.data);
      if (data.data[end + 1]) return start(end);
      end += 2;
    }
    return start(data.size);
  }

  bool start(std::size_t end) {
    std::uint8_t* stream = stream_.reserve(end - at_ + kMaxBlockBytes);
    const std::size_t size =
        kernels_.unstuff(scan_.data.data + at_, end - at_, scan_.data.size - at_, stream);
    std::memset(stream + size, 0, kMaxBlockBytes);
    band_ = {stream,
             0,
             static_cast<std::uint32_t>(8 * size),
             static_cast<unsigned>(scan_.first),
             static_cast<unsigned>(scan_.last),
             static_cast<unsigned>(scan_.low_bit),
             scan_.refines,
             0,
             words_};
    std::fill_n(dc_, kMaxComponents, 0);
    units_left_ = scan_.restart_mcus ? scan_.restart_mcus : INT32_MAX;
    at_ = end + 2;
    return size < kMaxEncodedBytes - kMaxBlockBytes;  // or `bit` could wrap round
  }

  const Kernels& kernels_;
  const Scan& scan_;
  const Grid* grids_;
  Buffer& stream_;
  Words words_[kMaxComponents];
  Band band_{};
  unsigned dc_[kMaxComponents] = {};
  std::size_t at_ = 0;
  int units_left_ = 0;
};

template <class T>
T* zeroed(Buffer& buffer, std::size_t count) {
  return static_cast<T*>(std::memset(buffer.reserve(count * sizeof(T)), 0, count * sizeof(T)));
}

}  // namespace

unsigned search(const Words& words, std::uint64_t bits) noexcept {
  const Code& code = words.code;
  const auto top = static_cast<int>(bits >> 48);
  for (int length = Words::kBits + 1; length <= 16; length++) {
    if (top >= code.limit[length - 1]) continue;
    const int index = code.to_index[length - 1] + (top >> (16 - length));
    return static_cast<unsigned>(length | code.definition[16 + index] << 8);
  }
  return 0;
}

bool Progressive::decode(Bytes file, const Header& header, Rect mcus, const Plane* planes) {
  if (!parse_scans(file, scans_)) return false;
  Grid grids[kMaxComponents];
  std::size_t mask_count = 0, coefficient_count = 0;
  for (int c = 0; c < header.components; c++) {
    grids[c] = Grid(header, c, mcus);
    mask_count += grids[c].mask_count();
    coefficient_count += grids[c].coefficient_count();
  }
  grids[0].masks = zeroed<std::uint64_t>(masks_, mask_count);
  grids[0].coefficients = zeroed<std::int16_t>(coefficients_, coefficient_count);
  for (int c = 1; c < header.components; c++) {
    grids[c].masks = grids[c - 1].masks + grids[c - 1].mask_count();
    grids[c].coefficients = grids[c - 1].coefficients + grids[c - 1].coefficient_count();
  }

  for (const Scan& scan : scans_) {
    Reader reader(kernels_, scan, grids, stream_);
    if (!(scan.first ? reader.read_ac() : reader.read_dc(mcus.top + mcus.height, header.mcus_x))) {
      return false;
    }
  }

  for (int c = 0; c < header.components; c++) {
    alignas(32) std::int16_t quantisers[64];
    for (int k = 0; k < 64; k++) quantisers[kPlaces[k]] = quantiser(header.component[c], k);
    const Rect kept = grids[c].kept;
    for (int y = 0; y < kept.height; y++) {
      const int side = planes[c].block_side;
      const BlockRow blocks{
          grids[c].block(kept.top + y, kept.left),        kept.width,      64, false, quantisers,
          planes[c].origin + side * y * planes[c].stride, planes[c].stride};
      if (!transform_blocks(kernels_, blocks, side)) return false;
    }
  }
  return true;
}

}  // namespace rf::jpeg
