#include "io/zip.h"

#include <cerrno>

namespace rf::io {
namespace {

struct MemberTable final : RangeTable {
  std::size_t size() const override { return places.size / 3; }

  ByteRange at(std::size_t row) const override {
    ByteRange range;
    const auto number = static_cast<std::size_t>(places[3 * row]);
    if (number >= files.size()) {
      range.kind = ByteRange::Kind::failed;
      range.problem = {Status::os_error, ENOENT};
      return range;
    }
    range.kind = ByteRange::Kind::member;
    range.path = files[number].path;
    range.identity = files[number].identity;
    range.offset = static_cast<std::uint64_t>(places[3 * row + 1]);
    range.count = static_cast<std::uint64_t>(places[3 * row + 2]);
    range.seek_path = files[number].seek_path;
    range.seek_row = row;
    return range;
  }

  std::vector<Container> files;
  Span<const std::int64_t> places;
};

}  // namespace

Problem skip_member_header(const Readable& file, std::uint64_t& offset) {
  constexpr std::uint32_t kSignature = 0x04034b50;
  constexpr std::size_t kMethod = 8, kLengths = 26;  // of the name and of the extra field
  std::uint8_t header[30];
  if (const Problem problem = file.read(offset, sizeof header, header)) return problem;
  if (load_le32(header) != kSignature || (load_le32(header + kMethod) & 0xffff)) {
    return {Status::bad_magic, offset};
  }
  const std::uint32_t lengths = load_le32(header + kLengths);
  offset += sizeof header + (lengths & 0xffff) + (lengths >> 16);
  return {};
}

std::shared_ptr<RangeTable> member_table(std::vector<Container> files,
                                         Span<const std::int64_t> places) {
  auto table = std::make_shared<MemberTable>();
  table->files = std::move(files);
  table->places = std::move(places);
  return table;
}

}  // namespace rf::io
