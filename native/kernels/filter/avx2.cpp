#include "core/avx2.h"

#include "kernels/filter/kernels.h"

namespace rf::filter {
namespace {

RF_INLINE __m256i words(const std::uint8_t* levels) { return _mm256_cvtepu8_epi16(load16(levels)); }

RF_INLINE __m256i integers(const std::uint8_t* levels) {
  return _mm256_cvtepu8_epi32(_mm_loadu_si64(levels));
}

RF_INLINE void store_words(std::uint8_t* out, __m256i levels) {
  store16(out,
          _mm_packus_epi16(_mm256_castsi256_si128(levels), _mm256_extracti128_si256(levels, 1)));
}

void smooth(const std::uint8_t* const* rows, int count, std::uint8_t* out) {
  const std::uint8_t *above = rows[-1], *row = rows[0], *below = rows[1];
  for (int x = 0; x < count; x += 16) {
    __m256i sum = _mm256_add_epi16(_mm256_slli_epi16(words(row + x), 2), _mm256_set1_epi16(6));
    for (int i = x - 1; i <= x + 1; i++) {
      sum = _mm256_add_epi16(_mm256_add_epi16(sum, words(row + i)),
                             _mm256_add_epi16(words(above + i), words(below + i)));
    }
    // 2^16 / 13, rounded up, divides every such sum exactly.
    store_words(out + x, _mm256_mulhi_epu16(sum, _mm256_set1_epi16(5042)));
  }
}

void blur_down(const std::uint8_t* const* rows, Weights weights, int count, float* out) {
  for (int x = 0; x < count; x += 32) {
    __m256 sums[4];
    for (int i = 0; i < 4; i++) {
      sums[i] = weights.at[0] * _mm256_cvtepi32_ps(integers(rows[0] + x + 8 * i));
    }
    for (int t = 1; t <= weights.radius; t++) {
      for (int i = 0; i < 4; i++) {
        const __m256i pair =
            _mm256_add_epi32(integers(rows[-t] + x + 8 * i), integers(rows[t] + x + 8 * i));
        sums[i] += weights.at[t] * _mm256_cvtepi32_ps(pair);
      }
    }
    for (int i = 0; i < 4; i++) _mm256_storeu_ps(out + x + 8 * i, sums[i]);
  }
}

void blur_across(const float* row, Weights weights, int count, std::uint8_t* out) {
  for (int x = 0; x < count; x += 32) {
    const auto at = [&](int i, int t) { return _mm256_loadu_ps(row + x + 8 * i + t); };
    __m256 sums[4];
    for (int i = 0; i < 4; i++) sums[i] = weights.at[0] * at(i, 0);
    for (int t = 1; t <= weights.radius; t++) {
      for (int i = 0; i < 4; i++) sums[i] += weights.at[t] * (at(i, -t) + at(i, t));
    }
    const auto levels = [&](int i) { return _mm256_cvttps_epi32(sums[i] + 0.5f); };
    const __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(levels(0), levels(1)),
                                              _mm256_packs_epi32(levels(2), levels(3)));
    store32(out + x, _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
  }
}

void box(const std::uint8_t* const* rows, Box box, int count, std::uint8_t* out) {
  const __m256i full = _mm256_set1_epi32(static_cast<int>(box.full));
  const __m256i part = _mm256_set1_epi32(static_cast<int>(box.part));
  const auto levels = [&](int x) {
    __m256i within = _mm256_setzero_si256();
    for (int t = -box.radius; t <= box.radius; t++) {
      within = _mm256_add_epi32(within, integers(rows[t] + x));
    }
    const __m256i next_two =
        _mm256_add_epi32(integers(rows[-box.radius - 1] + x), integers(rows[box.radius + 1] + x));
    const __m256i sum =
        _mm256_add_epi32(_mm256_mullo_epi32(within, full), _mm256_mullo_epi32(next_two, part));
    return _mm256_srli_epi32(_mm256_add_epi32(sum, _mm256_set1_epi32(1 << 23)), 24);
  };
  for (int x = 0; x < count; x += 16) {
    store_words(out + x,
                _mm256_permute4x64_epi64(_mm256_packs_epi32(levels(x), levels(x + 8)), 0xD8));
  }
}

}  // namespace

const Kernels kAvx2{smooth, blur_down, blur_across, box};

}  // namespace rf::filter
