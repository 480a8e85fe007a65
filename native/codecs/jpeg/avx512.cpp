#include "core/avx512.h"

#include <initializer_list>

#include "codecs/jpeg/kernels.h"
#include "codecs/jpeg/vector_avx512.h"
#include "codecs/jpeg/vector_lanes.h"

namespace rf::jpeg {
namespace {

std::size_t unstuff(const std::uint8_t* from, std::size_t size, std::size_t readable,
                    std::uint8_t* out) {
  std::size_t kept = 0;
  std::uint64_t carried = 0;  // whether the last byte of the previous vector was 0xFF
  for (std::size_t at = 0; at < size; at += 64) {
    const std::uint64_t inside = first_bytes(size - at);
    const __m512i bytes = _mm512_maskz_loadu_epi8(inside, from + at);
    const std::uint64_t hits = _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(-1));
    const std::uint64_t following = hits << 1 | carried;
    const std::uint64_t markers = following & (_mm512_test_epi8_mask(bytes, bytes) | ~inside);
    if (RF_UNLIKELY(markers)) return kAvx2.unstuff(from, size, readable, out);
    const std::uint64_t wanted = inside & ~following;
    _mm512_storeu_si512(out + kept, _mm512_maskz_compress_epi8(wanted, bytes));
    kept += static_cast<std::size_t>(_mm_popcnt_u64(wanted));
    carried = hits >> 63;
  }
  return kept - carried;
}

// Sixteen transforms side by side, eight for each of two blocks. Each lane of an input holds a pair
// of frequencies.
template <int Shift>
RF_INLINE void transform(const __m512i (&in)[4], __m512i (&out)[8]) {
  const auto both = [](const int* weights) {
    return _mm512_set1_epi32(static_cast<int>((static_cast<unsigned>(weights[0]) & 0xFFFF) |
                                              static_cast<unsigned>(weights[1]) << 16));
  };
  const auto weighed = [&](__m512i sum, int pair, const int* weights) {
    return _mm512_dpwssd_epi32(sum, in[pair], both(weights));
  };
  const __m512i half = _mm512_set1_epi32(1 << (Shift - 1));
  const __m512i lows[2] = {weighed(half, 0, kEven[0]), weighed(half, 0, kEven[1])};
  for (int i = 0; i < 4; i++) {
    const __m512i even = weighed(lows[i == 1 || i == 2], 1, kEven[i] + 2);
    const __m512i odd = weighed(_mm512_madd_epi16(in[2], both(kOdd[i])), 3, kOdd[i] + 2);
    out[i] = _mm512_srai_epi32(_mm512_add_epi32(even, odd), Shift);
    out[7 - i] = _mm512_srai_epi32(_mm512_sub_epi32(even, odd), Shift);
  }
}

// From eight rows to four pairs of columns, in each block.
RF_INLINE void turn(const __m512i (&rows)[8], __m512i (&pairs)[4]) {
  __m512 packed[4];
  for (int i = 0; i < 4; i++) {
    packed[i] = _mm512_castsi512_ps(_mm512_packs_epi32(rows[2 * i], rows[2 * i + 1]));
  }
  const __m512 upper[2] = {_mm512_shuffle_ps(packed[0], packed[1], 0x88),
                           _mm512_shuffle_ps(packed[0], packed[1], 0xDD)};
  const __m512 lower[2] = {_mm512_shuffle_ps(packed[2], packed[3], 0x88),
                           _mm512_shuffle_ps(packed[2], packed[3], 0xDD)};
  const __m512i quarters[2] = {_mm512_setr_epi64(0, 1, 8, 9, 4, 5, 12, 13),
                               _mm512_setr_epi64(2, 3, 10, 11, 6, 7, 14, 15)};
  for (int i = 0; i < 4; i++) {
    pairs[i] = _mm512_permutex2var_epi64(_mm512_castps_si512(upper[i % 2]), quarters[i / 2],
                                         _mm512_castps_si512(lower[i % 2]));
  }
}

// Four rows of both blocks, from the packed left and right columns.
constexpr Picks rows_from(int top) {
  return picks_by([top](int i) {
    const int y = top + i / 16, block = i / 8 % 2, x = i % 8;
    return x / 4 * 64 + block * 32 + y / 4 * 16 + x % 4 * 4 + y % 4;
  });
}
constexpr Picks kRows[2] = {rows_from(0), rows_from(4)};

RF_INLINE void store_blocks(const __m512i (&columns)[8], __mmask16 wanted, std::uint8_t* out,
                            std::ptrdiff_t stride) {
  const auto side = [](const __m512i* c) {
    return _mm512_packs_epi16(_mm512_packs_epi32(c[0], c[1]), _mm512_packs_epi32(c[2], c[3]));
  };
  const __m512i left = side(columns), right = side(columns + 4);
  for (int half = 0; half < 2; half++, out += 4 * stride) {
    const __m512i rows = _mm512_xor_si512(
        _mm512_permutex2var_epi8(left, load64(&kRows[half]), right), _mm512_set1_epi8(-128));
    _mm_mask_storeu_epi8(out, wanted, _mm512_castsi512_si128(rows));
    _mm_mask_storeu_epi8(out + stride, wanted, _mm512_extracti32x4_epi32(rows, 1));
    _mm_mask_storeu_epi8(out + 2 * stride, wanted, _mm512_extracti32x4_epi32(rows, 2));
    _mm_mask_storeu_epi8(out + 3 * stride, wanted, _mm512_extracti32x4_epi32(rows, 3));
  }
}

bool inverse_dct(const BlockRow& row) {
  const BlockRow blocks = row;  // a copy, which the stores below cannot alias
  __m512i quantisers[4];
  __m512i flags = _mm512_setzero_si512();  // a sign bit is set by a result that `overflows`
  for (int i = 0; i < 4; i++) {
    quantisers[i] = _mm512_broadcast_i64x4(load32(blocks.quantisers + 16 * i));
  }
  for (int n = 0; n < blocks.count; n += 2) {
    const bool has_second = n + 1 < blocks.count;
    std::int16_t *first = block_of(blocks, n), *second = block_of(blocks, n + has_second);
    __m512i pairs[4], lines[8];
    for (int i = 0; i < 4; i++) {
      const __m512i both = _mm512_inserti64x4(_mm512_castsi256_si512(load32(first + 16 * i)),
                                              load32(second + 16 * i), 1);
      pairs[i] = _mm512_mullo_epi16(both, quantisers[i]);
    }
    for (std::int16_t* half : {first, first + 32, second, second + 32}) {
      _mm512_storeu_si512(half, _mm512_setzero_si512());
    }
    transform<kColumnShift>(pairs, lines);
    turn(lines, pairs);
    for (const __m512i& pair : pairs) {
      flags = _mm512_or_si512(flags, _mm512_add_epi16(pair, _mm512_set1_epi16(kColumnLimit)));
    }
    transform<kRowShift>(pairs, lines);
    store_blocks(lines, has_second ? 0xFFFF : 0xFF, blocks.pixels + 8 * n, blocks.stride);
  }
  return !_mm512_movepi16_mask(flags);
}

// The arithmetic of the next two is that of their AVX2 versions.
void upsample(const std::uint8_t* nearer, const std::uint8_t* farther, int count, Rounding rounding,
              std::uint8_t* out) {
  const auto thrice = [](__m512i v) { return _mm512_add_epi16(v, _mm512_add_epi16(v, v)); };
  const auto column = [&](int x) {
    return _mm512_add_epi16(thrice(_mm512_cvtepu8_epi16(load32(nearer + x))),
                            _mm512_cvtepu8_epi16(load32(farther + x)));
  };
  const __m512i even = _mm512_set1_epi16(static_cast<short>(rounding.even)),
                odd = _mm512_set1_epi16(static_cast<short>(rounding.odd));
  for (int x = 0; x < count; x += 32) {
    const __m512i centre = thrice(column(x));
    const auto blend = [&](int neighbour, __m512i bias) {
      return _mm512_srli_epi16(_mm512_add_epi16(_mm512_add_epi16(centre, bias), column(neighbour)),
                               4);
    };
    _mm512_mask_storeu_epi8(
        out + 2 * x, first_bytes(2 * static_cast<std::size_t>(count - x)),
        _mm512_or_si512(blend(x - 1, even), _mm512_slli_epi16(blend(x + 1, odd), 8)));
  }
}

RF_INLINE void row_to_rgb(std::uint8_t* y_r, std::uint8_t* cb_g, std::uint8_t* cr_b, int count) {
  const __m512i red = _mm512_set1_epi16(kRedRest), blue = _mm512_set1_epi16(kBlueRest);
  const __m512i green = _mm512_broadcast_i64x4(factors(kGreenFromCb, kGreenFromCr + 65536));
  const __m512i zero = _mm512_setzero_si512(), centre = _mm512_set1_epi16(128);
  const auto scaled_green = [&](__m512i pairs) {
    return _mm512_srai_epi32(_mm512_dpwssd_epi32(_mm512_set1_epi32(32768), pairs, green), 16);
  };
  for (int x = 0; x < count; x += 64) {
    const __mmask64 inside = first_bytes(static_cast<std::size_t>(count - x));
    const auto load = [&](const std::uint8_t* row) {
      return _mm512_maskz_loadu_epi8(inside, row + x);
    };
    const __m512i bytes[3] = {load(y_r), load(cb_g), load(cr_b)};
    __m512i r[2], g[2], b[2];
    for (int half = 0; half < 2; half++) {
      const auto words = [&](__m512i v) {
        return half ? _mm512_unpackhi_epi8(v, zero) : _mm512_unpacklo_epi8(v, zero);
      };
      const __m512i luma = words(bytes[0]), cb = _mm512_sub_epi16(words(bytes[1]), centre),
                    cr = _mm512_sub_epi16(words(bytes[2]), centre);
      r[half] = _mm512_add_epi16(_mm512_add_epi16(luma, cr), _mm512_mulhrs_epi16(cr, red));
      g[half] = _mm512_add_epi16(_mm512_sub_epi16(luma, cr),
                                 _mm512_packs_epi32(scaled_green(_mm512_unpacklo_epi16(cb, cr)),
                                                    scaled_green(_mm512_unpackhi_epi16(cb, cr))));
      b[half] = _mm512_add_epi16(_mm512_add_epi16(luma, _mm512_add_epi16(cb, cb)),
                                 _mm512_mulhrs_epi16(cb, blue));
    }
    _mm512_mask_storeu_epi8(y_r + x, inside, _mm512_packus_epi16(r[0], r[1]));
    _mm512_mask_storeu_epi8(cb_g + x, inside, _mm512_packus_epi16(g[0], g[1]));
    _mm512_mask_storeu_epi8(cr_b + x, inside, _mm512_packus_epi16(b[0], b[1]));
  }
}

void to_rgb(const Planes& image) {
  by_rows(image, [](auto... rows) { row_to_rgb(rows...); });
}

}  // namespace

const Kernels kAvx512{unstuff,
                      scan_vectors<Avx512Vector>,
                      run_vectors<Avx512Vector>,
                      8,
                      run_lanes_avx2,
                      run_pair_avx2,
                      run_scanner_avx2,
                      run_band_avx2,
                      inverse_dct,
                      reduced_dct_avx2,
                      upsample,
                      to_rgb};

}  // namespace rf::jpeg
