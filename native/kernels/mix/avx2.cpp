#include "core/avx2.h"

#include "kernels/mix/mix.h"

namespace rf::mix {

// The compiler vectorises the other two types well enough.
void blend_avx2(void* own, const void* other, std::size_t count, output::Dtype dtype,
                Shares shares) {
  const auto blended = [&](__m256 a, __m256 b) {
    return _mm256_add_ps(_mm256_mul_ps(b, _mm256_set1_ps(shares.other)),
                         _mm256_mul_ps(a, _mm256_set1_ps(shares.own)));
  };
  const std::size_t whole = count / 8 * 8;
  if (dtype == output::Dtype::float32) {
    auto* a = static_cast<float*>(own);
    const auto* b = static_cast<const float*>(other);
    for (std::size_t i = 0; i < whole; i += 8) {
      _mm256_storeu_ps(a + i, blended(_mm256_loadu_ps(a + i), _mm256_loadu_ps(b + i)));
    }
    return blend_portable(a + whole, b + whole, count - whole, dtype, shares);
  }
  if (dtype == output::Dtype::float16) {
    auto* a = static_cast<std::uint16_t*>(own);
    const auto* b = static_cast<const std::uint16_t*>(other);
    for (std::size_t i = 0; i < whole; i += 8) {
      const __m256 sum = blended(_mm256_cvtph_ps(load16(a + i)), _mm256_cvtph_ps(load16(b + i)));
      store16(a + i, _mm256_cvtps_ph(sum, _MM_FROUND_TO_NEAREST_INT));
    }
    return blend_portable(a + whole, b + whole, count - whole, dtype, shares);
  }
  blend_portable(own, other, count, dtype, shares);
}

}  // namespace rf::mix
