#include "codecs/orientation.h"

#include <string_view>

namespace rf::codecs {
namespace {

using namespace std::string_view_literals;

std::string_view text_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data), bytes.size};
}

int within_range(std::uint64_t value) {
  return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
}

}  // namespace

int exif_orientation(Bytes tiff, bool goes_on) noexcept {
  constexpr std::uint64_t kOrientationTag = 0x0112, kShort = 3, kLong = 4;
  const int if_cut = goes_on ? kUnusualOrientation : kNoOrientation;
  if (tiff.size < 8) return if_cut;
  const std::string_view magic = text_of(tiff).substr(0, 4);
  const bool little = magic == "II*\0"sv;
  if (!little && magic != "MM\0*"sv) return kUnusualOrientation;
  const auto word = [&](std::uint64_t at) {
    const std::uint8_t* p = tiff.data + at;
    return static_cast<std::uint64_t>(little ? p[1] << 8 | p[0] : p[0] << 8 | p[1]);
  };
  const auto long_word = [&](std::uint64_t at) {
    return little ? word(at + 2) << 16 | word(at) : word(at) << 16 | word(at + 2);
  };
  std::uint64_t at = long_word(4);
  if (at + 2 > tiff.size) return if_cut;
  std::uint64_t entries = word(at);
  for (at += 2; entries > 0; entries--, at += 12) {
    if (at + 12 > tiff.size) return if_cut;
    if (word(at) != kOrientationTag) continue;
    const std::uint64_t type = word(at + 2);
    if ((type != kShort && type != kLong) || long_word(at + 4) != 1) return kUnusualOrientation;
    return within_range(type == kLong ? long_word(at + 8) : word(at + 8));
  }
  return kNoOrientation;
}

int xmp_orientation(Bytes xmp) noexcept {
  constexpr std::string_view kName = "tiff:Orientation";
  std::string_view rest = text_of(xmp);
  for (std::size_t at = 0; (at = rest.find(kName)) != rest.npos;) {
    rest.remove_prefix(at + kName.size());
    const std::size_t digit = rest.substr(0, 2) == "=\"" ? 2 : rest.substr(0, 1) == ">" ? 1 : 0;
    if (digit && digit < rest.size() && rest[digit] >= '0' && rest[digit] <= '9') {
      return within_range(static_cast<std::uint64_t>(rest[digit] - '0'));
    }
  }
  return 1;
}

}  // namespace rf::codecs
