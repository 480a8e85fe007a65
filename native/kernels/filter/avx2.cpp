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

// A weight is 65536 times its high part, plus a signed low part.
RF_INLINE std::int16_t high_part(unsigned weight) {
  return static_cast<std::int16_t>((weight + 32768) >> 16);
}
RF_INLINE std::int16_t low_part(unsigned weight) { return static_cast<std::int16_t>(weight); }

// Radius = -1 takes the radius at run time.
template <int Radius>
void box_of_radius(BoxPass pass, Box box) {
  const int radius = Radius < 0 ? box.radius : Radius;
  const __m256i full = _mm256_set1_epi16(high_part(box.full)),
                part = _mm256_set1_epi16(high_part(box.part));
  const __m256i lows = factors(low_part(box.full), low_part(box.part));
  const __m256i zero = _mm256_setzero_si256(), ones = _mm256_set1_epi8(1);
  // In 256ths of a level, which fill the 16 bits.
  const auto levels = [&](__m256i within, __m256i next_two) {
    const auto carried = [&](__m256i pairs) {
      return _mm256_srai_epi32(_mm256_madd_epi16(pairs, lows), 16);
    };
    const __m256i low = _mm256_packs_epi32(carried(_mm256_unpacklo_epi16(within, next_two)),
                                           carried(_mm256_unpackhi_epi16(within, next_two)));
    const __m256i high =
        _mm256_add_epi16(_mm256_mullo_epi16(within, full), _mm256_mullo_epi16(next_two, part));
    return _mm256_srli_epi16(_mm256_add_epi16(_mm256_add_epi16(high, _mm256_set1_epi16(128)), low),
                             8);
  };
  for (int y = 0; y < pass.height; y++, pass.in += pass.stride, pass.out += pass.stride) {
    for (int x = 0; x < pass.width; x += 32) {
      const auto add_pair = [&](int t, __m256i(&sums)[2]) {
        const __m256i a = load32(pass.in + x - t * pass.step),
                      b = load32(pass.in + x + t * pass.step);
        sums[0] = _mm256_add_epi16(sums[0], _mm256_maddubs_epi16(_mm256_unpacklo_epi8(a, b), ones));
        sums[1] = _mm256_add_epi16(sums[1], _mm256_maddubs_epi16(_mm256_unpackhi_epi8(a, b), ones));
      };
      const __m256i centre = load32(pass.in + x);
      __m256i within[2] = {_mm256_unpacklo_epi8(centre, zero), _mm256_unpackhi_epi8(centre, zero)};
      __m256i next_two[2] = {zero, zero};
      for (int t = 1; t <= radius; t++) add_pair(t, within);
      add_pair(radius + 1, next_two);
      store32(pass.out + x,
              _mm256_packus_epi16(levels(within[0], next_two[0]), levels(within[1], next_two[1])));
    }
  }
}

void box(BoxPass pass, Box box) {
  if (box.radius > 63) return kPortable.box(pass, box);  // whose sums take more than 15 bits
  if (box.radius > 1) return box_of_radius<-1>(pass, box);
  box.radius ? box_of_radius<1>(pass, box) : box_of_radius<0>(pass, box);
}

}  // namespace

const Kernels kAvx2{smooth, blur_down, blur_across, box};

}  // namespace rf::filter
