// Fuzzes finding values in a snappy stream, and unpacking them.
#include "io/snappy.h"

#include <algorithm>
#include <vector>

#include "fuzz/require.h"
#include "io/byte_range.h"

namespace rf::io {
namespace {

constexpr std::size_t kValues = 4;

// Each value, unpacked by itself, equals its share of the stream unpacked from the start.
void check_values(const std::uint8_t* sizes, Bytes stream) {
  SnappyValue values[kValues];
  std::uint32_t end = 0;
  for (SnappyValue& value : values) {
    value = {end + *sizes++, 0, 0, 0, 0, 0};
    value.size = *sizes++;
    end = value.start + value.size;
  }
  if (!locate_in_snappy(stream, values, kValues)) return;
  std::size_t at = 0;
  while (stream.data[at++] & 0x80) continue;
  std::vector<std::uint8_t> whole(end);
  RF_REQUIRE(unpack_snappy({stream.data + at, stream.size - at}, {0, 0, end}, whole.data()));
  OpenFiles files;
  StoredBytes stored;
  for (const SnappyValue& value : values) {
    RF_REQUIRE(std::size_t{value.offset} + value.stored <= stream.size);
    const std::uint8_t* const first = stream.data + value.offset;
    const std::vector<std::uint8_t> own(first, first + value.stored);
    ByteRange range;
    range.kind = ByteRange::Kind::memory;
    range.memory = {own.data(), own.size()};
    range.snappy = {value.literal, value.skip, value.size};
    for (const std::size_t limit : {std::size_t{3}, SIZE_MAX}) {
      stored.read(range, limit, files);
      const Bytes read = stored.bytes();
      RF_REQUIRE(!stored.problem() && read.size == std::min<std::size_t>(value.size, limit));
      RF_REQUIRE(std::equal(read.data, read.data + read.size, whole.begin() + value.start));
    }
  }
}

// As after the file has changed.
void check_wrong_part(const std::uint8_t* sizes, Bytes stored) {
  std::vector<std::uint8_t> out(sizes[1] + sizes[2]);
  static_cast<void>(unpack_snappy(stored, {sizes[0], sizes[1], sizes[2]}, out.data()));
}

}  // namespace
}  // namespace rf::io

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rf::io;
  if (size < 2 * kValues) return 0;
  check_values(data, {data + 2 * kValues, size - 2 * kValues});
  check_wrong_part(data, {data + 2 * kValues, size - 2 * kValues});
  return 0;
}
