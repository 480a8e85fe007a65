#include "io/byte_range.h"

#include <cerrno>

#include "io/record.h"
#include "io/seek.h"
#include "io/zip.h"

namespace rf::io {

void StoredBytes::read(const ByteRange& range, std::size_t limit, OpenFiles& files) noexcept {
  // Too short for an entry, so it is found damaged.
  static constexpr std::uint8_t kUnreadable[1] = {};
  bytes_ = entry_ = {};
  pixels_ = range.memory.size <= limit ? range.pixels : Shape{};
  sample_type_ = range.sample_type;
  try {
    problem_ = range.snappy.size ? read_snappy(range, limit, files.data)
                                 : read_bytes(range, limit, files.data);
    if (problem_) bytes_ = {};
    if (problem_ || bytes_.size >= limit) return;
    entry_ = range.entry;
    if (range.seek_path.empty()) return;
    const Problem unopened = files.seek.open({}, range.seek_path);
    // A lack of descriptors says nothing of the entry, and without it damage would go unseen.
    if (unopened.first == EMFILE || unopened.first == ENFILE) {
      problem_ = unopened;
      bytes_ = {};
      return;
    }
    const bool is_read = !unopened && read_entry(files.seek, range.seek_row, entry_blob_);
    entry_ = is_read ? entry_blob_.bytes() : Bytes{kUnreadable, 1};
  } catch (const std::bad_alloc&) {
    problem_ = {Status::out_of_memory};
  }
}

void StoredBytes::trim(std::size_t kept_bytes) noexcept {
  if (blob_.capacity() + unpacked_.capacity() + entry_blob_.capacity() > kept_bytes) *this = {};
}

Problem StoredBytes::read_snappy(const ByteRange& range, std::size_t limit, File& file) {
  SnappyPart part = range.snappy;
  if (part.size > kMaxEncodedBytes) return {Status::oversized, part.size};
  if (part.skip > kMaxEncodedBytes) return {Status::bad_length};
  part.size = static_cast<std::uint32_t>(std::min<std::size_t>(part.size, limit));
  const std::size_t output = part.skip + part.size;
  if (const Problem problem = read_bytes(range, most_snappy_bytes(output), file)) return problem;
  unpacked_.clear();
  unpacked_.resize(output);
  if (!unpack_snappy(bytes_, part, unpacked_.data())) return {Status::bad_length};
  bytes_ = {unpacked_.data() + part.skip, part.size};
  return {};
}

Problem StoredBytes::read_bytes(const ByteRange& range, std::size_t limit, File& file) {
  using Kind = ByteRange::Kind;
  const Kind kind = range.kind;
  is_record_ = kind == Kind::record || kind == Kind::payload || kind == Kind::frames;
  if (kind == Kind::none || kind == Kind::failed) return range.problem;
  if (kind == Kind::memory || kind == Kind::payload) {
    bytes_ = {range.memory.data, std::min(range.memory.size, limit)};
    return {range.memory.size > kMaxEncodedBytes ? Status::oversized : Status::ok,
            range.memory.size};
  }
  Problem problem;
  if (kind == Kind::frames) {
    const Held frames(range.memory, range.offset, range.count);
    problem = read_record(frames, range.offset, limit, blob_);
    bytes_ = blob_.bytes();
    return problem;
  }
  problem = kind == Kind::file ? file.open(range.folder, range.path)
                               : file.open_container(range.path, range.identity);
  if (problem) return problem;
  if (kind == Kind::record) {
    if (range.count < limit && read_small_record(file, range.offset, range.count, blob_, bytes_)) {
      return {};
    }
    problem = read_record(file, range.offset, limit, blob_);
  } else {
    const std::uint64_t count = kind == Kind::file ? file.size() : range.count;
    if (count > kMaxEncodedBytes) return {Status::oversized, count};
    std::uint64_t offset = range.offset;
    if (kind == Kind::member && (problem = skip_member_header(file, offset))) return problem;
    blob_.clear();
    blob_.resize(std::min(static_cast<std::size_t>(count), limit));
    problem = file.read(offset, blob_.size(), blob_.data());
  }
  bytes_ = blob_.bytes();
  return problem;
}

}  // namespace rf::io
