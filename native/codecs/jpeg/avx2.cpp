#include "core/avx2.h"

#include "codecs/jpeg/kernels.h"
#include "codecs/jpeg/vector_avx2.h"
#include "codecs/jpeg/vector_lanes.h"

namespace rf::jpeg {
namespace {

std::size_t unstuff(const std::uint8_t* from, std::size_t size, std::size_t readable,
                    std::uint8_t* out) {
  if (readable < size + 32) return kPortable.unstuff(from, size, readable, out);
  return unstuff_by<32>(from, size, out, [](const std::uint8_t* in, std::uint8_t* to) {
    const __m256i bytes = load32(in);
    store32(to, bytes);
    const int hits = _mm256_movemask_epi8(_mm256_cmpeq_epi8(bytes, _mm256_set1_epi8(-1)));
    return _tzcnt_u32(static_cast<unsigned>(hits));
  });
}

// Eight transforms side by side. Each input holds a pair of frequencies in every lane.
template <int Shift>
RF_INLINE void transform(const __m256i (&in)[4], __m256i (&out)[8]) {
  const auto times = [&](int pair, const int* weights) {
    return _mm256_madd_epi16(in[pair], factors(weights[0], weights[1]));
  };
  const __m256i half = _mm256_set1_epi32(1 << (Shift - 1));
  __m256i even[4];
  for (int i = 0; i < 2; i++) {
    const __m256i low = _mm256_add_epi32(times(0, kEven[i]), half), high = times(1, kEven[i] + 2);
    even[i] = _mm256_add_epi32(low, high);
    even[3 - i] = _mm256_sub_epi32(low, high);
  }
  for (int i = 0; i < 4; i++) {
    const __m256i odd = _mm256_add_epi32(times(2, kOdd[i]), times(3, kOdd[i] + 2));
    out[i] = _mm256_srai_epi32(_mm256_add_epi32(even[i], odd), Shift);
    out[7 - i] = _mm256_srai_epi32(_mm256_sub_epi32(even[i], odd), Shift);
  }
}

template <int Pick>
RF_INLINE __m256i pick(__m256i a, __m256i b) {
  return _mm256_castps_si256(
      _mm256_shuffle_ps(_mm256_castsi256_ps(a), _mm256_castsi256_ps(b), Pick));
}

// From eight rows to four pairs of columns.
RF_INLINE void turn(const __m256i (&rows)[8], __m256i (&pairs)[4]) {
  __m256i packed[4];
  for (int i = 0; i < 4; i++) packed[i] = _mm256_packs_epi32(rows[2 * i], rows[2 * i + 1]);
  const __m256i upper[2] = {pick<0x88>(packed[0], packed[1]), pick<0xDD>(packed[0], packed[1])};
  const __m256i lower[2] = {pick<0x88>(packed[2], packed[3]), pick<0xDD>(packed[2], packed[3])};
  for (int i = 0; i < 2; i++) {
    pairs[i] = _mm256_permute2x128_si256(upper[i], lower[i], 0x20);
    pairs[2 + i] = _mm256_permute2x128_si256(upper[i], lower[i], 0x31);
  }
}

RF_INLINE void store_block(const __m256i (&columns)[8], std::uint8_t* out, std::ptrdiff_t stride) {
  const __m256i by_row = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
  __m256i sides[2];
  for (int i = 0; i < 2; i++) {
    const __m256i* c = columns + 4 * i;
    const __m256i bytes =
        _mm256_packs_epi16(_mm256_packs_epi32(c[0], c[1]), _mm256_packs_epi32(c[2], c[3]));
    sides[i] = _mm256_shuffle_epi8(_mm256_xor_si256(bytes, _mm256_set1_epi8(-128)), by_row);
  }
  const __m256i rows[2] = {_mm256_unpacklo_epi32(sides[0], sides[1]),
                           _mm256_unpackhi_epi32(sides[0], sides[1])};
  for (int i = 0; i < 2; i++, out += 2 * stride) {
    store_halves(out, out + stride, _mm256_castsi256_si128(rows[i]));
    store_halves(out + 4 * stride, out + 5 * stride, _mm256_extracti128_si256(rows[i], 1));
  }
}

RF_INLINE void dequantise(const std::int16_t* block, const std::int16_t* quantisers,
                          __m256i (&pairs)[4]) {
  for (int i = 0; i < 4; i++)
    pairs[i] = _mm256_mullo_epi16(load32(block + 16 * i), load32(quantisers + 16 * i));
}

RF_INLINE void clear_block(std::int16_t* block) {
  for (int i = 0; i < 4; i++) store32(block + 16 * i, _mm256_setzero_si256());
}

// Sets the sign bit of each word of `flags` whose result `overflows`.
RF_INLINE void flag_overflow(__m256i results, __m256i& flags) {
  flags = _mm256_or_si256(flags, _mm256_add_epi16(results, _mm256_set1_epi16(kColumnLimit)));
}

RF_INLINE bool has_no_flag(__m256i flags) {
  return _mm256_testz_si256(flags, _mm256_set1_epi16(-32768));
}

bool inverse_dct(const BlockRow& row) {
  const BlockRow blocks = row;  // a copy, which the stores below cannot alias
  __m256i flags = _mm256_setzero_si256();
  // Two short loops overlap their blocks better than one long one.
  for (int n = 0; n < blocks.count; n++) {
    std::int16_t* block = block_of(blocks, n);
    __m256i pairs[4], lines[8];
    dequantise(block, blocks.quantisers, pairs);
    transform<kColumnShift>(pairs, lines);
    turn(lines, pairs);
    for (int i = 0; i < 4; i++) store32(block + 16 * i, pairs[i]);
  }
  for (int n = 0; n < blocks.count; n++) {
    std::int16_t* block = block_of(blocks, n);
    __m256i pairs[4], lines[8];
    for (int i = 0; i < 4; i++) flag_overflow(pairs[i] = load32(block + 16 * i), flags);
    clear_block(block);
    transform<kRowShift>(pairs, lines);
    store_block(lines, blocks.pixels + 8 * n, blocks.stride);
  }
  return has_no_flag(flags);
}

// The even weights are negated, since -32768 fits in 16 bits and 32768 does not.
template <int Side>
bool reduced_dct(const BlockRow blocks) {
  constexpr ReducedDct kDct = Side == 4 ? kDct4 : kDct2;
  const auto even = [&](int i, int k) { return factors(-kDct.even[i][k], -kDct.even[i][k + 1]); };
  const auto odd = [&](int i, int k) { return factors(kDct.odd[i][k], kDct.odd[i][k + 1]); };
  const auto weighed = [](__m256i a, __m256i by_a, __m256i b, __m256i by_b) {
    return _mm256_add_epi32(_mm256_madd_epi16(a, by_a), _mm256_madd_epi16(b, by_b));
  };
  const auto finish = [&](__m256i minus_evens, __m256i odds, int shift, __m256i& sum,
                          __m256i& difference) {
    shift += kDct.extra_shift;
    const __m256i evens = _mm256_sub_epi32(_mm256_set1_epi32(1 << (shift - 1)), minus_evens);
    sum = _mm256_srai_epi32(_mm256_add_epi32(evens, odds), shift);
    difference = _mm256_srai_epi32(_mm256_sub_epi32(evens, odds), shift);
  };
  // The packed bytes have columns 0, 3, 1 and 2 in turn.
  const __m128i by_row = Side == 4
                             ? _mm_setr_epi8(0, 8, 12, 4, 1, 9, 13, 5, 2, 10, 14, 6, 3, 11, 15, 7)
                             : _mm_setr_epi8(0, 4, 3, 7, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
  __m256i flags = _mm256_setzero_si256();
  for (int n = 0; n < blocks.count; n++) {
    __m256i pairs[4], rows[4] = {}, sums[2] = {}, left, right;
    dequantise(block_of(blocks, n), blocks.quantisers, pairs);
    clear_block(block_of(blocks, n));
    for (int i = 0; i < Side / 2; i++) {
      finish(weighed(pairs[0], even(i, 0), pairs[1], even(i, 2)),
             weighed(pairs[2], odd(i, 0), pairs[3], odd(i, 2)), kColumnShift, rows[i], rows[3 - i]);
    }
    // From here on a lane is a row, with its even columns in the low half and its odd in the high.
    const __m256i upper = _mm256_packs_epi32(rows[0], rows[1]),
                  lower = _mm256_packs_epi32(rows[2], rows[3]);
    flag_overflow(upper, flags);
    flag_overflow(lower, flags);
    for (int i = 0; i < Side / 2; i++) {
      sums[i] = weighed(pick<0x88>(upper, lower), _mm256_blend_epi32(even(i, 0), odd(i, 0), 0xF0),
                        pick<0xDD>(upper, lower), _mm256_blend_epi32(even(i, 2), odd(i, 2), 0xF0));
    }
    finish(_mm256_permute2x128_si256(sums[0], sums[1], 0x20),
           _mm256_permute2x128_si256(sums[0], sums[1], 0x31), kRowShift, left, right);
    const __m256i words = _mm256_packs_epi32(left, right);
    const __m128i bytes =
        _mm_packs_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    std::uint8_t levels[16];
    store16(levels, _mm_shuffle_epi8(_mm_xor_si128(bytes, _mm_set1_epi8(-128)), by_row));
    for (int y = 0; y < Side; y++) {
      std::memcpy(blocks.pixels + y * blocks.stride + Side * n, levels + Side * y, Side);
    }
  }
  return has_no_flag(flags);
}

}  // namespace

bool reduced_dct_avx2(const BlockRow& blocks, int side) {
  return side == 4 ? reduced_dct<4>(blocks) : reduced_dct<2>(blocks);
}

int run_lanes_avx2(Lanes& lanes) { return run_lanes(lanes); }
int run_pair_avx2(Lanes& lanes, int first, int second) { return run_pair(lanes, first, second); }
int run_scanner_avx2(Scanner& scanner) { return run_scanner(scanner); }

bool run_band_avx2(Band& band, std::uint64_t* masks, std::int16_t* blocks, int count) {
  return run_band(band, masks, blocks, count);
}

namespace {

void upsample(const std::uint8_t* nearer, const std::uint8_t* farther, int count, Rounding rounding,
              std::uint8_t* out) {
  const auto thrice = [](__m256i v) { return _mm256_add_epi16(v, _mm256_add_epi16(v, v)); };
  const auto column = [&](int x) {
    return _mm256_add_epi16(thrice(_mm256_cvtepu8_epi16(load16(nearer + x))),
                            _mm256_cvtepu8_epi16(load16(farther + x)));
  };
  for (int x = 0; x < count; x += 16) {
    const __m256i centre = thrice(column(x));
    const auto blend = [&](int neighbour, int bias) {
      const __m256i sum = _mm256_add_epi16(centre, column(neighbour));
      return _mm256_srli_epi16(_mm256_add_epi16(sum, factors(bias, bias)), 4);
    };
    store32(out + 2 * x, _mm256_or_si256(blend(x - 1, rounding.even),
                                         _mm256_slli_epi16(blend(x + 1, rounding.odd), 8)));
  }
}

RF_INLINE void row_to_rgb(std::uint8_t* y_r, std::uint8_t* cb_g, std::uint8_t* cr_b, int count) {
  // The whole part of each factor is added apart, so that the rest fits in 16 bits.
  const __m256i red = _mm256_set1_epi16(kRedRest), blue = _mm256_set1_epi16(kBlueRest);
  const __m256i green = factors(kGreenFromCb, kGreenFromCr + 65536);
  const __m256i zero = _mm256_setzero_si256(), centre = _mm256_set1_epi16(128);
  const auto scaled_green = [&](__m256i pairs) {
    return _mm256_srai_epi32(
        _mm256_add_epi32(_mm256_madd_epi16(pairs, green), _mm256_set1_epi32(32768)), 16);
  };
  for (int x = 0; x < count; x += 32) {
    const __m256i bytes[3] = {load32(y_r + x), load32(cb_g + x), load32(cr_b + x)};
    __m256i r[2], g[2], b[2];
    for (int half = 0; half < 2; half++) {
      const auto words = [&](__m256i v) {
        return half ? _mm256_unpackhi_epi8(v, zero) : _mm256_unpacklo_epi8(v, zero);
      };
      const __m256i luma = words(bytes[0]), cb = _mm256_sub_epi16(words(bytes[1]), centre),
                    cr = _mm256_sub_epi16(words(bytes[2]), centre);
      r[half] = _mm256_add_epi16(_mm256_add_epi16(luma, cr), _mm256_mulhrs_epi16(cr, red));
      g[half] = _mm256_add_epi16(_mm256_sub_epi16(luma, cr),
                                 _mm256_packs_epi32(scaled_green(_mm256_unpacklo_epi16(cb, cr)),
                                                    scaled_green(_mm256_unpackhi_epi16(cb, cr))));
      b[half] = _mm256_add_epi16(_mm256_add_epi16(luma, _mm256_add_epi16(cb, cb)),
                                 _mm256_mulhrs_epi16(cb, blue));
    }
    store32(y_r + x, _mm256_packus_epi16(r[0], r[1]));
    store32(cb_g + x, _mm256_packus_epi16(g[0], g[1]));
    store32(cr_b + x, _mm256_packus_epi16(b[0], b[1]));
  }
}

void to_rgb(const Planes& image) {
  by_rows(image, [](auto... rows) { row_to_rgb(rows...); });
}

}  // namespace

// Vectors of eight scan no faster than the scalar lanes do.
const Kernels kAvx2{unstuff,
                    nullptr,
                    run_vectors<Avx2Vector>,
                    13,
                    run_lanes_avx2,
                    run_pair_avx2,
                    run_scanner_avx2,
                    run_band_avx2,
                    inverse_dct,
                    reduced_dct_avx2,
                    upsample,
                    to_rgb};

}  // namespace rf::jpeg
