// Fuzzes the decoder of progressive JPEGs. An input is four bytes that choose a region, then the
// file, whose length chooses a draft.
#include <algorithm>

#include "codecs/jpeg/decoder.h"
#include "fuzz/require.h"

namespace rf::jpeg {
namespace {

constexpr std::size_t kChoiceBytes = 4;
constexpr std::int64_t kMaxPixels = 1 << 16;

void fuzz(Bytes file, const std::uint8_t* choices) {
  Header header;
  if (parse_progressive_header(file, header) != Status::ok) return;
  if (std::int64_t{header.height} * header.width > kMaxPixels) return;
  const int reduction = 1 << file.size % 4;
  const int height = reduced(header.height, reduction), width = reduced(header.width, reduction);
  Rect region{choices[0] % height, choices[1] % width, 0, 0};
  region.height = 1 + choices[2] % (height - region.top);
  region.width = 1 + choices[3] % (width - region.left);

  // One has every earlier image behind it and the other none, so leftovers show as a difference.
  static RegionDecoder used(best_isa());
  RegionDecoder fresh(Isa::portable);
  Workspace first, second;
  Planes whole, part;
  const Status of_whole =
      used.decode(file, header, {}, {0, 0, height, width}, first, whole, false, reduction);
  const Status of_part = fresh.decode(file, header, {}, region, second, part, false, reduction);
  if (of_whole != Status::ok) return;
  RF_REQUIRE(of_part == Status::ok);
  const Planes expected = whole.view(region);
  for (int c = 0; c < part.channels; c++) {
    for (int y = 0; y < part.height; y++) {
      RF_REQUIRE(std::equal(part.row(c, y), part.row(c, y) + part.width, expected.row(c, y)));
    }
  }
}

}  // namespace
}  // namespace rf::jpeg

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using rf::jpeg::kChoiceBytes;
  if (size < kChoiceBytes) return 0;
  const std::vector<std::uint8_t> file(data + kChoiceBytes, data + size);
  rf::jpeg::fuzz({file.data(), file.size()}, data);
  return 0;
}
