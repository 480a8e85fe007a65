#include "core/avx512.h"

#include "kernels/resample/kernels.h"

namespace rf::resample {
namespace {

// One instruction weighs four pixels by four signed bytes, so a weight is three digits in base 256.
// More taps than this many fours are left to AVX2.
constexpr int kMaxQuads = 4;

// Four taps' digits, the highest first, in each of sixteen lanes.
struct Digits {
  __m512i digit[3];
};

// The bytes of the result are the signed digits of each lane's weight.
RF_INLINE __m512i signed_digits(__m512i weights) {
  const __m512i bias = _mm512_set1_epi32(0x8080);
  return _mm512_xor_si512(_mm512_add_epi32(weights, bias), bias);
}

RF_INLINE __m128i four_weights(const Taps& taps, int output, int quad) {
  const int* weights = taps.weights + static_cast<std::ptrdiff_t>(output) * taps.pitch + 4 * quad;
  const int left = taps.pitch - 4 * quad;
  return _mm_maskz_loadu_epi32(left >= 4 ? 15 : left > 0 ? 3 : 0, weights);
}

template <int Quads>
RF_INLINE __m512i levels(const __m512i (&pixels)[Quads], const Digits* weights) {
  __m512i sum = _mm512_set1_epi32(kHalfLevel >> 16);
  for (int d = 0; d < 3; d++) {
    if (d) sum = _mm512_slli_epi32(sum, 8);
    for (int q = 0; q < Quads; q++) sum = _mm512_dpbusd_epi32(sum, pixels[q], weights[q].digit[d]);
  }
  return _mm512_srai_epi32(sum, kWeightBits);
}

RF_INLINE __m512i to_bytes(const __m512i (&sums)[4]) {
  return _mm512_packus_epi16(_mm512_packs_epi32(sums[0], sums[1]),
                             _mm512_packs_epi32(sums[2], sums[3]));
}

template <int Quads>
void down_by(const Pass& given, const Taps& taps) {
  const Pass pass = given;  // a copy, which the stores below cannot alias
  for (int y = 0; y < taps.outputs; y++) {
    Digits weights[Quads];
    const std::uint8_t* rows[Quads][4];
    for (int q = 0; q < Quads; q++) {
      const __m512i digits = signed_digits(_mm512_broadcast_i32x4(four_weights(taps, y, q)));
      for (int d = 0; d < 3; d++) {
        weights[q].digit[d] =
            _mm512_shuffle_epi8(digits, _mm512_set1_epi32(0x0C080400 + 0x01010101 * (2 - d)));
      }
      for (int k = 0; k < 4; k++) {
        // A missing row has no weight; the first stands in.
        const int t = 4 * q + k < taps.count[y] ? 4 * q + k : 0;
        rows[q][k] = pass.in + (taps.first[y] + t) * pass.in_stride;
      }
    }
    std::uint8_t* out = pass.out + y * pass.out_stride;
    for (int x = 0; x < pass.lines; x += 64) {
      __m512i pixels[4][Quads], sums[4];
      for (int q = 0; q < Quads; q++) {
        const __m512i a = load64(rows[q][0] + x), b = load64(rows[q][1] + x);
        const __m512i c = load64(rows[q][2] + x), d = load64(rows[q][3] + x);
        const __m512i upper[2] = {_mm512_unpacklo_epi8(a, b), _mm512_unpackhi_epi8(a, b)};
        const __m512i lower[2] = {_mm512_unpacklo_epi8(c, d), _mm512_unpackhi_epi8(c, d)};
        for (int i = 0; i < 2; i++) {
          pixels[2 * i][q] = _mm512_unpacklo_epi16(upper[i], lower[i]);
          pixels[2 * i + 1][q] = _mm512_unpackhi_epi16(upper[i], lower[i]);
        }
      }
      for (int i = 0; i < 4; i++) sums[i] = levels(pixels[i], weights);
      _mm512_mask_storeu_epi8(out + x, first_bytes(static_cast<std::size_t>(pass.lines - x)),
                              to_bytes(sums));
    }
  }
}

void down(const Pass& pass, const Taps& taps) {
  constexpr decltype(Kernels::down) kByQuads[] = {down_by<1>, down_by<2>, down_by<3>, down_by<4>};
  (taps.pitch > 4 * kMaxQuads ? kAvx2.down : kByQuads[(taps.pitch - 1) / 4])(pass, taps);
}

// Sixteen outputs, all of whose taps lie in the 64 bytes from `start` on.
template <int Quads>
struct Group {
  Digits weights[Quads];
  __m512i picks;
  int start;
};

// Where each tap's digit is among the weights of eight outputs.
constexpr Picks kLowestDigits = picks_by([](int i) { return 4 * (i % 32); });

// False if the image shrinks too much for that.
template <int Quads>
bool lay_out(const Taps& taps, Group<Quads>* group) {
  for (int x = 0; x < taps.outputs; x += 16, group++) {
    const auto output = [&](int i) { return x + i < taps.outputs ? x + i : taps.outputs - 1; };
    group->start = taps.first[x];
    int picks[16];
    for (int i = 0; i < 16; i++) {
      const int offset = taps.first[output(i)] - group->start;
      if (offset < 0 || offset + taps.pitch > 64) return false;
      picks[i] = 0x03020100 + 0x01010101 * offset;
    }
    group->picks = load64(picks);
    for (int q = 0; q < Quads; q++) {
      __m128i gathered[16];
      for (int i = 0; i < 16; i++) gathered[i] = four_weights(taps, output(i), q);
      __m512i digits[4];
      for (int i = 0; i < 4; i++) digits[i] = signed_digits(load64(gathered + 4 * i));
      for (int d = 0; d < 3; d++) {
        const __m512i where =
            _mm512_add_epi8(load64(&kLowestDigits), _mm512_set1_epi8(static_cast<char>(2 - d)));
        group->weights[q].digit[d] =
            _mm512_mask_blend_epi64(0xF0, _mm512_permutex2var_epi8(digits[0], where, digits[1]),
                                    _mm512_permutex2var_epi8(digits[2], where, digits[3]));
      }
    }
  }
  return true;
}

// Four rows at a time, which share their weights.
template <int Quads>
void across_rows(const Pass pass, int outputs, const Group<Quads>* groups) {
  const __m512i by_row = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
  for (int y = 0; y < pass.lines; y += 4) {
    const Rows rows = rows_from(pass, y);
    const Group<Quads>* group = groups;
    for (int x = 0; x < outputs; x += 16, group++) {
      __m512i sums[4];
      for (int i = 0; i < 4; i++) {
        const __m512i bytes = load64(rows.in[i] + group->start);
        __m512i pixels[Quads];
        for (int q = 0; q < Quads; q++) {
          const __m512i picks = _mm512_add_epi8(group->picks, _mm512_set1_epi32(0x04040404 * q));
          pixels[q] = _mm512_permutexvar_epi8(picks, bytes);
        }
        sums[i] = levels(pixels, group->weights);
      }
      const __m512i bytes = _mm512_permutexvar_epi32(by_row, to_bytes(sums));
      store16(rows.out[0] + x, _mm512_castsi512_si128(bytes));
      store16(rows.out[1] + x, _mm512_extracti32x4_epi32(bytes, 1));
      store16(rows.out[2] + x, _mm512_extracti32x4_epi32(bytes, 2));
      store16(rows.out[3] + x, _mm512_extracti32x4_epi32(bytes, 3));
    }
  }
}

template <int Quads>
void across_by(const Pass* channels, int count, const Taps& taps, std::uint8_t* layout) {
  auto* groups = reinterpret_cast<Group<Quads>*>(layout);
  if (!lay_out(taps, groups)) return kAvx2.across(channels, count, taps, layout);
  for (int c = 0; c < count; c++) across_rows(channels[c], taps.outputs, groups);
}

void across(const Pass* channels, int count, const Taps& taps, std::uint8_t* layout) {
  constexpr decltype(Kernels::across) kByQuads[] = {across_by<1>, across_by<2>, across_by<3>,
                                                    across_by<4>};
  const bool is_long = taps.pitch > 4 * kMaxQuads;
  (is_long ? kAvx2.across : kByQuads[(taps.pitch - 1) / 4])(channels, count, taps, layout);
}

}  // namespace

const Kernels kAvx512{across, down};

}  // namespace rf::resample
