// Fuzzes the walk through a tar, and samples that come to the core in memory.
#include "io/tar.h"

#include <algorithm>
#include <cstdio>

#include "engine/image.h"
#include "fuzz/require.h"
#include "io/checksum.h"
#include "io/zip.h"

namespace rf::io {
namespace {

TarEnd scan(const Readable& file, std::uint64_t step, Members& members) {
  TarEnd end = TarEnd::more;
  for (std::uint64_t offset = 0; end == TarEnd::more;) {
    const std::uint64_t start = offset;
    RF_REQUIRE(!scan_tar(file, offset, offset + step, members, end));
    RF_REQUIRE(end != TarEnd::more || offset > start);
  }
  return end;
}

void check_members(Bytes bytes, std::size_t lost) {
  const Held file(bytes, 0, bytes.size + lost);
  Members whole, in_steps;
  const TarEnd end = scan(file, 1 << 30, whole), end_in_steps = scan(file, 1, in_steps);
  // How soon a file that has shrunk is found out depends on where the reads fall.
  RF_REQUIRE(lost || (end == end_in_steps && whole.names == in_steps.names));
  const auto names = std::count(whole.names.begin(), whole.names.end(), '\0');
  RF_REQUIRE(static_cast<std::size_t>(names) == whole.found.size());
  std::int64_t reached = 0;
  for (const Member& member : whole.found) {
    RF_REQUIRE(member.offset >= reached + 512 && member.size >= kNotStored);
    reached = member.offset + std::max<std::int64_t>(member.size, 0);
    RF_REQUIRE(static_cast<std::uint64_t>(reached) <= file.size());
  }
}

// Otherwise nearly every change to a header would end at its checksum.
void fix_checksums(std::vector<std::uint8_t>& tar) {
  for (std::size_t at = 0; at + 512 <= tar.size(); at += 512) {
    std::uint8_t* block = tar.data() + at;
    if (block[257] != 'u') continue;
    std::fill_n(block + 148, 8, ' ');
    unsigned sum = 0;
    for (int i = 0; i < 512; i++) sum += block[i];
    std::snprintf(reinterpret_cast<char*>(block + 148), 8, "%06o", sum & 0777777);
  }
}

void check_held_samples(Bytes bytes) {
  using Kind = ByteRange::Kind;
  OpenFiles files;
  engine::Image image;
  for (const Kind kind : {Kind::memory, Kind::payload, Kind::frames}) {
    for (const std::size_t lost : {0, 100}) {
      ByteRange range;
      range.kind = kind;
      range.memory = bytes;
      range.entry = {bytes.data, std::min(bytes.size, lost)};
      range.offset = 8;
      range.count = 8 + bytes.size + lost;
      for (const std::size_t limit : {std::size_t{30}, SIZE_MAX}) {
        image.stored.read(range, limit, files);
        image.examine(best_isa(), engine::Exif::automatic);
        for (const Bytes part : {image.labels(), image.encoded()}) {
          RF_REQUIRE(crc32c(part, image.record_id() & 1, Isa::portable) ==
                     crc32c(part, image.record_id() & 1, best_isa()));
        }
      }
    }
  }
}

}  // namespace
}  // namespace rf::io

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rf::io;
  check_members({data, size}, 0);
  std::vector<std::uint8_t> fixed(data, data + size);
  fix_checksums(fixed);
  for (const std::size_t lost : {0, 2000}) check_members({fixed.data(), size}, lost);
  check_held_samples({data, size});
  std::uint64_t offset = 0;
  RF_REQUIRE(skip_member_header(Held({data, size}, 0, size), offset) ? !offset : offset >= 30);
  return 0;
}
