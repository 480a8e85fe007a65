// Reading one value out of a snappy stream, without the rest of the stream.
//
// A stream is a row of elements: literals, and copies of earlier output. Unpacking can start at any
// byte of a literal if no later copy reaches back past it. The usual compressor takes 64 KiB at a
// time, so such a byte is never far. The format does not promise that, so the scan finds them.
#pragma once

#include "core/base.h"

namespace rf::io {

// How to get a value from some bytes in the middle of a stream.
struct SnappyPart {
  std::uint32_t literal = 0;  // the bytes start with this many of a literal
  std::uint32_t skip = 0;     // the output that comes before the value
  std::uint32_t size = 0;     // of the value
};

// A value that starts at `start` of the stream's output. Python passes these as the rows
// of an array.
struct SnappyValue {
  std::uint32_t start, size;
  // The scan fills in the rest: which bytes of the stream are needed, and how to unpack them.
  std::uint32_t offset, stored, literal, skip;
};

// The values are in order and do not overlap. False if the stream is damaged or ends before they
// do. Throws std::bad_alloc.
[[nodiscard]] bool locate_in_snappy(Bytes stream, SnappyValue* values, std::size_t count);

// Writes `part.skip + part.size` bytes. False if `stored` is damaged or too short.
[[nodiscard]] bool unpack_snappy(Bytes stored, SnappyPart part, std::uint8_t* out) noexcept;

// No more of the stored bytes than this are needed for that much output.
constexpr std::uint64_t most_snappy_bytes(std::uint64_t output) { return 6 * output; }

}  // namespace rf::io
