#include "core/avx2.h"

#include "codecs/png/kernels.h"

namespace rf::png {
namespace {

// In each half of the vectors, swaps 16 rows with 16 columns.
RF_INLINE void transpose(const __m256i* in, __m256i* out) {
  __m256i half[16];
  // Two rounds of interleaving at a time, on four vectors that stay in registers.
  const auto interleave_twice = [](const __m256i* from, __m256i* to) {
    for (int i = 0; i < 4; i++) {
      const __m256i a = _mm256_unpacklo_epi8(from[i], from[i + 8]);
      const __m256i b = _mm256_unpackhi_epi8(from[i], from[i + 8]);
      const __m256i c = _mm256_unpacklo_epi8(from[i + 4], from[i + 12]);
      const __m256i d = _mm256_unpackhi_epi8(from[i + 4], from[i + 12]);
      to[4 * i] = _mm256_unpacklo_epi8(a, c);
      to[4 * i + 1] = _mm256_unpackhi_epi8(a, c);
      to[4 * i + 2] = _mm256_unpacklo_epi8(b, d);
      to[4 * i + 3] = _mm256_unpackhi_epi8(b, d);
    }
  };
  interleave_twice(in, half);
  interleave_twice(half, out);
}

// The corner wins unless it is at least twice as near to one of the others, which makes that one
// lose.
RF_INLINE __m256i paeth(__m256i left, __m256i up, __m256i corner) {
  const __m256i low = _mm256_min_epu8(left, up), high = _mm256_max_epu8(left, up);
  const __m256i over = _mm256_subs_epu8(corner, low), under = _mm256_subs_epu8(high, corner);
  const auto is_half_of = [](__m256i part, __m256i whole) {
    return _mm256_cmpeq_epi8(_mm256_min_epu8(part, _mm256_subs_epu8(whole, part)), part);
  };
  return _mm256_blendv_epi8(_mm256_blendv_epi8(corner, low, is_half_of(under, over)), high,
                            is_half_of(over, under));
}

// A vector holds one byte of each of the 32 rows. Each row runs a pixel behind the row above, so
// that its neighbours are ready. The lower 16 rows run further behind, and read row 15 from memory,
// so that nothing crosses the halves of a vector.
template <int kStep, bool kHasAverage>
void unfilter_diagonally(const Band& band) {
  constexpr std::ptrdiff_t kLowerLag = 16 * (kStep + 2);
  static_assert(kLowerLag + 16 * kStep + 16 <= kRowMargin);
  alignas(32) std::uint8_t filters[kBandRows] = {}, lags[kBandRows];
  for (int y = 0; y < band.rows; y++) filters[y] = band.filtered[y * band.filtered_stride];
  for (int y = 0; y < kBandRows; y++) lags[y] = static_cast<std::uint8_t>(y % 16 * kStep);
  const auto is = [&](Filter filter) {
    return _mm256_cmpeq_epi8(load32(filters), _mm256_set1_epi8(static_cast<char>(filter)));
  };
  // With zeros for the neighbours that a filter does not use, Paeth also does None, Sub and Up.
  const __m256i is_average = is(kAverage), is_paeth = is(kPaeth);
  const __m256i uses_both = _mm256_or_si256(is_average, is_paeth);
  const __m256i uses_left = _mm256_or_si256(uses_both, is(kSub));
  const __m256i uses_up = _mm256_or_si256(uses_both, is(kUp));
  const __m256i reverse = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0));

  const auto in_stride = static_cast<std::ptrdiff_t>(band.filtered_stride);
  const auto out_stride = static_cast<std::ptrdiff_t>(band.out_stride);
  const std::ptrdiff_t in_lower = 16 * in_stride - kLowerLag,
                       out_lower = 16 * out_stride - kLowerLag;
  const auto load_halves = [](const std::uint8_t* upper, std::ptrdiff_t to_lower) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(load16(upper)), load16(upper + to_lower),
                                   1);
  };
  // Both start with the last pixel of the 16 bytes before.
  __m256i done[kStep + 16] = {}, ups[kStep + 16] = {};
  const std::ptrdiff_t last_lag = kLowerLag + 15 * kStep;
  const std::ptrdiff_t end = static_cast<std::ptrdiff_t>(band.bytes) + last_lag;
  const std::uint8_t* const filtered = band.filtered + 1;
  std::uint8_t* const out = band.out;
  for (std::ptrdiff_t x = 0; x < end; x += 16) {
    __m256i rows[16], columns[16];
    for (int y = 0; y < 16; y++)
      rows[y] = load_halves(filtered + x + y * (in_stride - kStep), in_lower);
    transpose(rows, columns);
    __m256i top = load_halves(out + x - out_stride, out_lower);
    // Whatever lies left of a row's start counts as 0.
    if (x < kLowerLag) top = _mm256_blend_epi32(top, _mm256_setzero_si256(), 0xF0);
    for (int i = 0; x < last_lag && i < 16; i++) {
      const auto place = [](std::ptrdiff_t at) {
        return _mm_set1_epi8(static_cast<char>(at < -1 ? -1 : at > 127 ? 127 : at));
      };
      const __m256i places = _mm256_setr_m128i(place(x + i), place(x + i - kLowerLag));
      columns[i] = _mm256_andnot_si256(_mm256_cmpgt_epi8(load32(lags), places), columns[i]);
    }
    top = _mm256_shuffle_epi8(top, reverse);
    for (int i = 0; i < 16; i++) {
      const __m256i left = _mm256_and_si256(done[i], uses_left);
      const __m256i up = _mm256_and_si256(_mm256_alignr_epi8(done[i], top, 15), uses_up);
      top = _mm256_slli_si256(top, 1);
      __m256i predicted = paeth(left, up, _mm256_and_si256(ups[i], is_paeth));
      if (kHasAverage) {
        const __m256i odd = _mm256_and_si256(_mm256_xor_si256(left, up), _mm256_set1_epi8(1));
        predicted = _mm256_blendv_epi8(predicted, _mm256_sub_epi8(_mm256_avg_epu8(left, up), odd),
                                       is_average);
      }
      done[kStep + i] = _mm256_add_epi8(columns[i], predicted);
      ups[kStep + i] = up;
    }
    transpose(done + kStep, rows);
    for (int y = 0; y < 16; y++) {
      std::uint8_t* const upper = out + x + y * (out_stride - kStep);
      store16(upper, _mm256_castsi256_si128(rows[y]));
      store16(upper + out_lower, _mm256_extracti128_si256(rows[y], 1));
    }
    for (int i = 0; i < kStep; i++) {
      done[i] = done[16 + i];
      ups[i] = ups[16 + i];
    }
  }
}

template <int kStep>
void unfilter_by(const Band& band, bool has_average) {
  has_average ? unfilter_diagonally<kStep, true>(band) : unfilter_diagonally<kStep, false>(band);
}

void unfilter(const Band& band) {
  int with_left = 0;
  bool has_average = false;
  for (int y = 0; y < band.rows; y++) {
    const int filter = band.filtered[y * band.filtered_stride];
    with_left += filter != kNone && filter != kUp;
    has_average |= filter == kAverage;
  }
  // The other rows fill vectors by themselves.
  if (with_left < 2) return kPortable.unfilter(band);
  switch (band.step) {
    case 1:
      return unfilter_by<1>(band, has_average);
    case 2:
      return unfilter_by<2>(band, has_average);
    case 3:
      return unfilter_by<3>(band, has_average);
    case 4:
      return unfilter_by<4>(band, has_average);
    case 6:
      return unfilter_by<6>(band, has_average);
    default:
      return unfilter_by<8>(band, has_average);
  }
}

std::uint32_t adler32(Bytes bytes, std::uint32_t checksum) {
  constexpr std::size_t kBlock = 4096;  // whose sums fit in 32 bits
  const __m256i zero = _mm256_setzero_si256();
  const __m256i weights =
      _mm256_setr_epi8(32, 31, 30, 29, 28, 27, 26, 25, 24, 23, 22, 21, 20, 19, 18, 17, 16, 15, 14,
                       13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1);
  const auto total = [](__m256i parts) {
    std::uint32_t words[8];
    store32(words, parts);
    std::uint64_t all = 0;
    for (const std::uint32_t word : words) all += word;
    return all;
  };
  std::uint64_t sum = checksum & 0xFFFF, sum_of_sums = checksum >> 16;
  std::size_t at = 0;
  while (bytes.size - at >= 32) {
    const std::size_t count = bytes.size - at < kBlock ? (bytes.size - at) / 32 * 32 : kBlock;
    __m256i sums = zero, earlier = zero, weighted = zero;
    for (const std::size_t end = at + count; at < end; at += 32) {
      const __m256i own = load32(bytes.data + at);
      earlier = _mm256_add_epi32(earlier, sums);
      sums = _mm256_add_epi32(sums, _mm256_sad_epu8(own, zero));
      weighted = _mm256_add_epi32(
          weighted, _mm256_madd_epi16(_mm256_maddubs_epi16(own, weights), factors(1, 1)));
    }
    sum_of_sums =
        (sum_of_sums + count * sum + 32 * total(earlier) + total(weighted)) % kAdlerModulus;
    sum = (sum + total(sums)) % kAdlerModulus;
  }
  return kPortable.adler32({bytes.data + at, bytes.size - at},
                           static_cast<std::uint32_t>(sum_of_sums << 16 | sum));
}

}  // namespace

const Kernels kAvx2 = {unfilter, adler32};

}  // namespace rf::png
