// Fuzzes the PNG decoder and its inflater. An input is eight bytes that choose a region and damage
// the seek table, then the file. Its CRCs are corrected, so that changes reach what they guard.
#include <algorithm>
#include <optional>
#include <vector>

#include "codecs/png/levels.h"
#include "fuzz/require.h"
#include "io/checksum.h"

namespace rf::png {
namespace {

using Data = std::vector<std::uint8_t>;

constexpr std::size_t kChoiceBytes = 8;
constexpr std::int64_t kMaxPixels = 1 << 16;

void correct_crcs(Data& file) {
  for (std::size_t at = 8; at + 12 <= file.size();) {
    const std::size_t length = load_be32(&file[at]);
    if (length > file.size() - at - 12) return;
    const std::uint32_t crc = io::crc32({&file[at + 4], length + 4}, Isa::portable);
    at += 12 + length;
    for (int i = 0; i < 4; i++) file[at - 1 - i] = static_cast<std::uint8_t>(crc >> 8 * i);
  }
}

std::optional<Data> samples_of(RegionDecoder& decoder, const Header& header, const Data& table,
                               Rect region) {
  Data out(static_cast<std::size_t>(region.height) * region.width * header.pixel_bytes());
  const Status status = decoder.decode_samples(header, {table.data(), table.size()}, region,
                                               out.data(), region.width * header.pixel_bytes());
  return status == Status::ok ? std::optional(out) : std::nullopt;
}

Data part_of(const Data& whole, const Header& header, Rect region) {
  Data part;
  for (int y = region.top; y < region.top + region.height; y++) {
    const auto first = whole.begin() + (y * header.width + region.left) * header.pixel_bytes();
    part.insert(part.end(), first, first + region.width * header.pixel_bytes());
  }
  return part;
}

Data levels_of(RegionDecoder& decoder, const Header& header, Rect region, Isa isa) {
  Workspace workspace;
  const Planes out = workspace.next({region.height, region.width, channels_of(header)});
  RF_REQUIRE(decode_levels(decoder, header, {}, region, isa, out) == Status::ok);
  Data levels{uses_highest_bits(out), out.channels == 4 && is_visible_without_alpha(out)};
  for (int c = 0; c < out.channels; c++) {
    for (int y = 0; y < out.height; y++)
      levels.insert(levels.end(), out.row(c, y), out.row(c, y) + out.width);
  }
  return levels;
}

// As a zip's member is inflated.
void check_whole_stream(Bytes stream, std::size_t size) {
  Data first(size + 1 + io::kInflateSlack), second = first;
  const bool is_valid = io::inflate_whole(stream, first.data(), size, best_isa());
  RF_REQUIRE(io::inflate_whole(stream, second.data(), size, Isa::portable) == is_valid);
  RF_REQUIRE(!is_valid || std::equal(first.data(), first.data() + size, second.data()));
}

void fuzz(Bytes file, const std::uint8_t* choices) {
  Header header;
  if (parse_header(file, best_isa(), header) != Status::ok) return;
  if (std::int64_t{header.height} * header.width > kMaxPixels) return;
  if (const Bytes zlib = DataChunks(header, best_isa()).piece_at(0); zlib.size > 2) {
    const Data stream(zlib.data + 2, zlib.data + zlib.size);
    check_whole_stream({stream.data(), stream.size()},
                       (header.row_bytes(header.width) + 1) * header.height);
  }
  Rect region{choices[0] % header.height, choices[1] % header.width, 0, 0};
  region.height = 1 + choices[2] % (header.height - region.top);
  region.width = 1 + choices[3] % (header.width - region.left);

  // One has every earlier image behind it and the other none, so leftovers show as a difference.
  static RegionDecoder used(best_isa());
  RegionDecoder fresh(Isa::portable);
  const auto whole = samples_of(used, header, {}, {0, 0, header.height, header.width});
  const auto part = samples_of(fresh, header, {}, region);
  if (whole) RF_REQUIRE(part == part_of(*whole, header, region));
  if (part && has_levels(header)) {
    RF_REQUIRE(levels_of(used, header, region, best_isa()) ==
               levels_of(fresh, header, region, Isa::portable));
  }
  if (header.is_interlaced) return;

  Data table;
  RF_REQUIRE((used.build_table(header, table) == Status::ok) == whole.has_value());
  if (!whole) return;
  RF_REQUIRE(samples_of(used, header, table, region) == part);
  table[(choices[4] | choices[5] << 8) % table.size()] ^= choices[6];
  table.resize(table.size() - choices[7] % 2);
  static_cast<void>(samples_of(used, header, table, region));
}

}  // namespace
}  // namespace rf::png

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using rf::png::kChoiceBytes;
  if (size < kChoiceBytes) return 0;
  rf::png::Data file(data + kChoiceBytes, data + size);
  rf::png::correct_crcs(file);
  rf::png::fuzz({file.data(), file.size()}, data);
  return 0;
}
