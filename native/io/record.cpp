#include "io/record.h"

#include "io/window.h"

namespace rf::io {
namespace {

constexpr std::uint32_t kMagic = 0xCED7230A;
constexpr std::size_t kFrameHeader = 8;

enum Piece { kWhole, kFirst, kMiddle, kLast };

struct Frame {
  std::uint32_t piece, length;
  std::uint64_t end;  // after the padding
};

// Checks the frame at `offset`, which starts a record or else continues one.
Problem read_frame(const Readable& file, std::uint64_t offset, bool starts, Frame& frame) {
  const std::uint64_t size = file.size();
  if (offset >= size) return {Status::past_end, size};
  std::uint8_t header[kFrameHeader];
  if (const Problem problem = file.read(offset, kFrameHeader, header)) return problem;
  if (load_le32(header) != kMagic) return {Status::bad_magic, offset};
  frame.piece = load_le32(header + 4) >> 29;
  frame.length = load_le32(header + 4) & kMaxEncodedBytes;
  frame.end = offset + kFrameHeader + ((frame.length + 3) & ~3u);
  if (frame.piece > kLast || (frame.piece <= kFirst) != starts) return {Status::bad_order, offset};
  if (offset + kFrameHeader + frame.length > size) {
    return {Status::short_data, frame.length, size - std::min(size, offset + kFrameHeader)};
  }
  return {};
}

bool ends_record(const Frame& frame) { return frame.piece == kWhole || frame.piece == kLast; }

// The writer cuts out every aligned magic word, so in a valid file each one begins a frame.
std::size_t find_magic(Bytes bytes, std::size_t from) {
  for (std::size_t at = from; at + 4 <= bytes.size; at += 4) {
    if (load_le32(bytes.data + at) == kMagic) return at;
  }
  return bytes.size;
}

// Moves `offset` forward to the next start of a record, or to the end of the file.
Problem resynchronise(const Readable& file, std::uint64_t& offset) {
  std::uint8_t block[16384];
  while (offset + kFrameHeader <= file.size()) {
    const auto count =
        static_cast<std::size_t>(std::min<std::uint64_t>(sizeof block, file.size() - offset));
    if (const Problem problem = file.read(offset, count, block)) return problem;
    const Bytes words{block, (count & ~std::size_t{3}) - 4};  // each has its flags after it
    for (std::size_t at = find_magic(words, 0); at < words.size; at = find_magic(words, at + 4)) {
      if (load_le32(block + at + 4) >> 29 <= kFirst) {
        offset += at;
        return {};
      }
    }
    offset += words.size;
  }
  offset = file.size();
  return {};
}

// Where the record at `offset` says that it ends, or 0 if its frames are broken.
std::uint64_t claimed_end(const Readable& file, std::uint64_t offset) {
  Frame frame{};
  for (bool starts = true; !read_frame(file, offset, starts, frame); starts = false) {
    if (ends_record(frame)) return frame.end;
    offset = frame.end;
  }
  return 0;
}

}  // namespace

Problem read_record(const Readable& file, std::uint64_t offset, std::size_t limit, Blob& payload) {
  payload.resize(0);
  for (bool starts = true;; starts = false) {
    Frame frame{};
    if (const Problem problem = read_frame(file, offset, starts, frame)) return problem;
    const std::size_t start = payload.size(), whole = start + frame.length;
    if (whole > kMaxEncodedBytes) return {Status::oversized, whole};
    const std::uint64_t data = offset + kFrameHeader;
    if (whole > limit) {
      payload.resize(limit);  // the magic word between two pieces may have passed it already
      return start < limit ? file.read(data, limit - start, payload.data() + start) : Problem{};
    }
    // The next frame's magic word comes along. After a piece it is part of the payload.
    const bool followed = frame.end + 4 <= file.size();
    const auto count = static_cast<std::size_t>(followed ? frame.end + 4 - data : frame.length);
    payload.resize(start + count);
    if (const Problem problem = file.read(data, count, payload.data() + start)) return problem;
    const bool meets_frame = followed && load_le32(payload.data() + start + count - 4) == kMagic;
    payload.resize(whole);
    // Without a frame there, either this length is wrong or the next record is damaged.
    if (!meets_frame && find_magic({payload.data() + start, frame.length}, 0) < frame.length) {
      return {Status::bad_length, frame.length};
    }
    if (ends_record(frame)) return {};
    if (frame.length % 4) return {Status::bad_order, offset};
    payload.resize(whole + 4);
    store_le32(payload.data() + whole, kMagic);
    offset = frame.end;
  }
}

bool read_small_record(const Readable& file, std::uint64_t offset, std::uint64_t stored_bytes,
                       Blob& blob, Bytes& payload) {
  // An index need not list every record, so a long way to the next says little.
  constexpr std::uint64_t kSmallBytes = 1 << 16;
  if (stored_bytes < kFrameHeader || stored_bytes > kSmallBytes) return false;
  const auto end = static_cast<std::size_t>(stored_bytes);
  blob.clear();
  blob.resize(end + 4);  // the next frame's magic word comes along
  if (offset >= file.size() || file.read(offset, blob.size(), blob.data())) return false;
  const std::uint32_t length = load_le32(blob.data() + 4);  // with the flags of a piece above it
  if (load_le32(blob.data()) != kMagic || length > end ||
      kFrameHeader + ((length + 3) & ~3u) != end || load_le32(blob.data() + end) != kMagic) {
    return false;
  }
  blob.resize(kFrameHeader + length);
  payload = {blob.data() + kFrameHeader, length};
  return true;
}

Problem scan_records(const Readable& whole_file, std::uint64_t& offset, std::uint64_t stop,
                     std::vector<Found>& found) {
  const Window file(whole_file);
  Blob head;
  while (offset < std::min(stop, file.size())) {
    const Problem problem = read_record(file, offset, 16, head);
    if (problem.status == Status::os_error) return problem;
    found.push_back({offset, !problem && head.size() >= 16 ? load_le64(head.data() + 8) : kNoId});

    const std::uint64_t end = claimed_end(file, offset);
    std::uint8_t word[4];
    if (end && !file.read(end, 4, word) && load_le32(word) == kMagic) {
      offset = end;
      continue;
    }
    // A start before `end` shows that this length is wrong; otherwise the damage begins at `end`.
    offset += 4;
    if (const Problem failure = resynchronise(file, offset)) return failure;
    if (end && end < offset) offset = end;
  }
  return {};
}

}  // namespace rf::io
