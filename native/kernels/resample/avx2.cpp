#include "core/avx2.h"

#include "kernels/resample/kernels.h"

namespace rf::resample {
namespace {

// Eight sums, each of pairs of pixels.
struct Sums {
  __m256i high, low;
};

RF_INLINE Sums first_terms(__m256i pixels, __m256i high, __m256i low) {
  return {_mm256_madd_epi16(pixels, high), _mm256_madd_epi16(pixels, low)};
}

RF_INLINE void add_terms(Sums& sums, __m256i pixels, __m256i high, __m256i low) {
  sums.high = _mm256_add_epi32(sums.high, _mm256_madd_epi16(pixels, high));
  sums.low = _mm256_add_epi32(sums.low, _mm256_madd_epi16(pixels, low));
}

// In half levels, which leaves the rounding to `to_bytes`, where one instruction does sixteen.
RF_INLINE __m256i half_levels(const Sums& sums) {
  return _mm256_srai_epi32(_mm256_add_epi32(_mm256_slli_epi32(sums.high, kLowBits), sums.low),
                           kWeightBits - 1);
}

RF_INLINE __m256i to_bytes(const Sums (&sums)[4]) {
  const auto words = [&](int i) {
    return _mm256_mulhrs_epi16(_mm256_packs_epi32(half_levels(sums[i]), half_levels(sums[i + 1])),
                               _mm256_set1_epi16(1 << 14));
  };
  return _mm256_packus_epi16(words(0), words(2));
}

// Pairs = 0 takes the number of pairs of rows at run time.
template <int Pairs>
void down_row(const std::uint8_t* in, std::ptrdiff_t stride, int count, const int* weights,
              std::uint8_t* out, int width) {
  const auto parts = [&](int t, __m256i& high, __m256i& low) {
    high = factors(high_part(weights[t]), high_part(weights[t + 1]));
    low = factors(low_part(weights[t]), low_part(weights[t + 1]));
  };
  __m256i highs[Pairs ? Pairs : 1], lows[Pairs ? Pairs : 1];
  for (int pair = 0; pair < (Pairs ? Pairs : 1); pair++) parts(2 * pair, highs[pair], lows[pair]);
  const int pairs = Pairs ? Pairs : (count + 1) / 2;
  const __m256i zero = _mm256_setzero_si256();
  for (int x = 0; x < width; x += 32) {
    Sums sums[4] = {};
    for (int pair = 0; pair < pairs; pair++) {
      const int t = 2 * pair;
      // A missing last row has no weight; the one before it stands in.
      const __m256i a = load32(in + t * stride + x);
      const __m256i b = load32(in + (t + 1 < count ? t + 1 : t) * stride + x);
      const __m256i left = _mm256_unpacklo_epi8(a, b), right = _mm256_unpackhi_epi8(a, b);
      const __m256i pixels[4] = {_mm256_unpacklo_epi8(left, zero), _mm256_unpackhi_epi8(left, zero),
                                 _mm256_unpacklo_epi8(right, zero),
                                 _mm256_unpackhi_epi8(right, zero)};
      __m256i high = highs[Pairs ? pair : 0], low = lows[Pairs ? pair : 0];
      if (!Pairs && pair) parts(t, high, low);
      for (int i = 0; i < 4; i++) {
        if (pair) {
          add_terms(sums[i], pixels[i], high, low);
        } else {
          sums[i] = first_terms(pixels[i], high, low);
        }
      }
    }
    store32(out + x, to_bytes(sums));
  }
}

void down(const Pass& pass, const Taps& taps) {
  constexpr decltype(&down_row<0>) kByPairs[] = {down_row<0>, down_row<1>, down_row<2>,
                                                 down_row<3>, down_row<4>, down_row<5>,
                                                 down_row<6>, down_row<7>};
  for (int y = 0; y < taps.outputs; y++) {
    const std::uint8_t* in = pass.in + taps.first[y] * pass.in_stride;
    const int* weights = taps.weights + static_cast<std::ptrdiff_t>(y) * taps.pitch;
    std::uint8_t* out = pass.out + y * pass.out_stride;
    const int count = taps.count[y];
    kByPairs[count <= 14 ? (count + 1) / 2 : 0](in, pass.in_stride, count, weights, out,
                                                pass.lines);
  }
}

// Eight outputs. Each half of the vector picks a pair of taps from its own 16 bytes, which move on
// by two for each further pair.
struct alignas(32) Octet {
  std::uint8_t picks[32];
  int start[2];
};

// The weights of one pair of taps of an octet, or of sixteen taps of one output.
struct Weights {
  std::int16_t high[16], low[16];
};

RF_INLINE int output_at(const Taps& taps, int i) { return i < taps.outputs ? i : taps.outputs - 1; }

// False if the image shrinks so much that `sharers` outputs, 4 or 8, do not find a pair within 16
// bytes.
bool lay_out_octets(const Taps& taps, int sharers, Octet* octet, Weights* weights) {
  if (taps.pitch > 32) return false;
  const int pairs = taps.pitch / 2;
  for (int x = 0; x < taps.outputs; x += 8, octet++, weights += pairs) {
    for (int i = 0; i < 8; i++) {
      const int output = output_at(taps, x + i),
                start = taps.first[output_at(taps, x + (i & -sharers))];
      const int offset = taps.first[output] - start;
      if (offset < 0 || offset > 14) return false;
      octet->start[i / 4] = start;
      for (int k = 0; k < 2; k++) {
        octet->picks[4 * i + 2 * k] = static_cast<std::uint8_t>(offset + k);
        octet->picks[4 * i + 2 * k + 1] = 0x80;
        for (int pair = 0; pair < pairs; pair++) {
          const int weight = taps.weights[output * taps.pitch + 2 * pair + k];
          weights[pair].high[2 * i + k] = high_part(weight);
          weights[pair].low[2 * i + k] = low_part(weight);
        }
      }
    }
  }
  return true;
}

// Pairs = 0 takes the number of pairs of taps at run time.
template <int Pairs, int Sharers>
void across_by_octets(const Pass& pass, const Taps& taps, const Octet* octets,
                      const Weights* all_weights) {
  const int pairs = Pairs ? Pairs : taps.pitch / 2, width = taps.outputs;
  for (int y = 0; y < pass.lines; y += 4) {
    const Rows rows = rows_from(pass, y);
    const Octet* octet = octets;
    const Weights* weights = all_weights;
    for (int x = 0; x < width; x += 8, octet++, weights += pairs) {
      const __m256i picks = load32(octet->picks);
      const std::ptrdiff_t left = octet->start[0], right = octet->start[1];
      Sums sums[4];
      const auto take = [&](int pair, bool is_first) {
        const __m256i high = load32(weights[pair].high), low = load32(weights[pair].low);
        for (int i = 0; i < 4; i++) {
          const std::uint8_t* in = rows.in[i] + 2 * pair;
          const __m128i window = load16(in + left);
          const __m256i bytes = Sharers == 8 ? _mm256_broadcastsi128_si256(window)
                                             : _mm256_set_m128i(load16(in + right), window);
          const __m256i pixels = _mm256_shuffle_epi8(bytes, picks);
          if (is_first) {
            sums[i] = first_terms(pixels, high, low);
          } else {
            add_terms(sums[i], pixels, high, low);
          }
          // Keeps the compiler from reordering the sums, which takes more registers than there are.
          asm("" : "+x"(sums[i].high), "+x"(sums[i].low));
        }
      };
      take(0, true);
#pragma GCC unroll 8
      for (int pair = 1; pair < pairs; pair++) take(pair, false);
      const __m256i bytes =
          _mm256_permutevar8x32_epi32(to_bytes(sums), _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
      store_halves(rows.out[0] + x, rows.out[1] + x, _mm256_castsi256_si128(bytes));
      store_halves(rows.out[2] + x, rows.out[3] + x, _mm256_extracti128_si256(bytes, 1));
    }
  }
}

void lay_out_stretches(const Taps& taps, Weights* stretch) {
  for (int x = 0; x < taps.outputs; x++) {
    const int* weights = taps.weights + static_cast<std::ptrdiff_t>(x) * taps.pitch;
    for (int t = 0; t < taps.count[x]; t += 16, stretch++) {
      for (int k = 0; k < 16; k++) {
        const int weight = t + k < taps.count[x] ? weights[t + k] : 0;
        stretch->high[k] = high_part(weight);
        stretch->low[k] = low_part(weight);
      }
    }
  }
}

void across_by_stretches(const Pass& pass, const Taps& taps, const Weights* stretches) {
  for (int y = 0; y < pass.lines; y += 4) {
    const Rows rows = rows_from(pass, y);
    const Weights* stretch = stretches;
    for (int x = 0; x < taps.outputs; x++) {
      Sums sums[4] = {};
      for (int t = 0; t < taps.count[x]; t += 16, stretch++) {
        for (int i = 0; i < 4; i++) {
          add_terms(sums[i], _mm256_cvtepu8_epi16(load16(rows.in[i] + taps.first[x] + t)),
                    load32(stretch->high), load32(stretch->low));
        }
      }
      const auto whole = [&](int i) {
        return _mm256_add_epi32(_mm256_slli_epi32(sums[i].high, kLowBits), sums[i].low);
      };
      const __m256i halves = _mm256_hadd_epi32(_mm256_hadd_epi32(whole(0), whole(1)),
                                               _mm256_hadd_epi32(whole(2), whole(3)));
      int totals[4];
      store16(totals,
              _mm_add_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
      for (int i = 0; i < 4; i++) rows.out[i][x] = level_of(totals[i] + kHalfLevel);
    }
  }
}

// False if the taps cannot be laid out that way.
template <int Sharers>
bool try_octets(const Pass* channels, int count, const Taps& taps, std::uint8_t* layout) {
  auto* octets = reinterpret_cast<Octet*>(layout);
  auto* weights = reinterpret_cast<Weights*>(octets + (taps.outputs + 7) / 8);
  if (!lay_out_octets(taps, Sharers, octets, weights)) return false;
  constexpr decltype(&across_by_octets<0, Sharers>) kByPairs[] = {
      across_by_octets<0, Sharers>, across_by_octets<1, Sharers>, across_by_octets<2, Sharers>,
      across_by_octets<3, Sharers>, across_by_octets<4, Sharers>, across_by_octets<5, Sharers>,
      across_by_octets<6, Sharers>, across_by_octets<7, Sharers>};
  const auto kernel = kByPairs[taps.pitch <= 14 ? taps.pitch / 2 : 0];
  for (int c = 0; c < count; c++) kernel(channels[c], taps, octets, weights);
  return true;
}

void across(const Pass* channels, int count, const Taps& taps, std::uint8_t* layout) {
  if (try_octets<8>(channels, count, taps, layout)) return;
  if (try_octets<4>(channels, count, taps, layout)) return;
  auto* stretches = reinterpret_cast<Weights*>(layout);
  lay_out_stretches(taps, stretches);
  for (int c = 0; c < count; c++) across_by_stretches(channels[c], taps, stretches);
}

}  // namespace

const Kernels kAvx2{across, down};

}  // namespace rf::resample
