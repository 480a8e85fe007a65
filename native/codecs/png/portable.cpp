#include <algorithm>
#include <cstdlib>

#include "codecs/png/kernels.h"

namespace rf::png {
namespace {

// Whichever neighbour is nearest to left + up - corner.
int paeth(int left, int up, int corner) {
  const int to_left = std::abs(up - corner), to_up = std::abs(left - corner);
  const int to_corner = std::abs(left + up - 2 * corner);
  const int other = to_up <= to_corner ? up : corner;
  return to_left <= std::min(to_up, to_corner) ? left : other;
}

void unfilter(const Band& band) {
  const std::size_t bytes = band.bytes, step = band.step;
  for (int y = 0; y < band.rows; y++) {
    const std::uint8_t* const in = band.filtered + y * band.filtered_stride + 1;
    std::uint8_t* const out = band.out + y * band.out_stride;
    const std::uint8_t* const above = out - band.out_stride;
    const auto add = [=](auto predict) {
      for (std::size_t i = 0; i < step; i++)
        out[i] = static_cast<std::uint8_t>(in[i] + predict(0, above[i], 0));
      for (std::size_t i = step; i < bytes; i++) {
        out[i] =
            static_cast<std::uint8_t>(in[i] + predict(out[i - step], above[i], above[i - step]));
      }
    };
    switch (in[-1]) {
      case kNone:
        std::memcpy(out, in, bytes);
        break;
      case kSub:
        add([](int left, int, int) { return left; });
        break;
      case kUp:
        add([](int, int up, int) { return up; });
        break;
      case kAverage:
        add([](int left, int up, int) { return (left + up) / 2; });
        break;
      default:
        add([](int left, int up, int corner) { return paeth(left, up, corner); });
    }
  }
}

std::uint32_t adler32(Bytes bytes, std::uint32_t checksum) {
  constexpr std::size_t kBlock = 4096;  // whose sums fit in 32 bits
  std::uint32_t sum = checksum & 0xFFFF, sum_of_sums = checksum >> 16;
  for (std::size_t at = 0; at < bytes.size; at += kBlock) {
    for (std::size_t i = at; i < std::min(at + kBlock, bytes.size); i++)
      sum_of_sums += sum += bytes.data[i];
    sum %= kAdlerModulus;
    sum_of_sums %= kAdlerModulus;
  }
  return sum_of_sums << 16 | sum;
}

}  // namespace

const Kernels kPortable = {unfilter, adler32};

}  // namespace rf::png
