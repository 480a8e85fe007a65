#include <vector>

#include "kernels/mix/arithmetic.h"
#include "kernels/mix/mix.h"

namespace rf::mix {
namespace {

template <class To, class From>
To same_bits(From value) {
  To result;
  std::memcpy(&result, &value, sizeof result);
  return result;
}

template <class T, class Widen, class Narrow>
void blend(void* own, const void* other, std::size_t count, Shares shares, Widen widen,
           Narrow narrow) {
  T* a = static_cast<T*>(own);
  const T* b = static_cast<const T*>(other);
  for (std::size_t i = 0; i < count; i++) {
    a[i] = narrow(blended(widen(a[i]), widen(b[i]), shares.own, shares.other));
  }
}

}  // namespace

void blend_portable(void* own, const void* other, std::size_t count, output::Dtype dtype,
                    Shares shares) {
  const auto as_float = [](auto value) { return static_cast<float>(value); };
  switch (dtype) {
    case output::Dtype::float32:
      return blend<float>(own, other, count, shares, as_float, as_float);
    case output::Dtype::float16:
      return blend<std::uint16_t>(own, other, count, shares, from_float16, [](float value) {
        return output::to_float16(same_bits<unsigned>(value));
      });
    case output::Dtype::bfloat16:
      return blend<std::uint16_t>(
          own, other, count, shares, [](unsigned half) { return same_bits<float>(half << 16); },
          [](float value) { return output::to_bfloat16(same_bits<unsigned>(value)); });
    default:
      return blend<std::uint8_t>(own, other, count, shares, as_float, level_of);
  }
}

void mix_up(void* batch, std::size_t rows, std::size_t count, output::Dtype dtype, Shares shares,
            [[maybe_unused]] Isa isa) {
  auto kernel = blend_portable;
#if defined(RF_AVX2)
  if (isa != Isa::portable) kernel = blend_avx2;
#endif
  using output::Dtype;
  const std::size_t size = dtype == Dtype::float32 ? 4 : dtype == Dtype::uint8 ? 1 : 2;
  // A strip of all images at a time, so that each value is still in the cache at its second use.
  constexpr std::size_t kStrip = 16384;
  std::vector<float> last(kStrip);
  for (std::size_t start = 0; rows > 0 && start < count; start += kStrip) {
    const std::size_t run = count - start < kStrip ? count - start : kStrip;
    const auto strip = [&](std::size_t row) {
      return static_cast<std::uint8_t*>(batch) + (row * count + start) * size;
    };
    std::memcpy(last.data(), strip(rows - 1), run * size);
    for (std::size_t row = rows - 1; row > 0; row--) {
      kernel(strip(row), strip(row - 1), run, dtype, shares);
    }
    kernel(strip(0), last.data(), run, dtype, shares);
  }
}

}  // namespace rf::mix
