#include "core/avx2.h"

#include "kernels/mxnet/loops.h"

namespace rf::mxnet {
namespace {

// Four outputs take their inputs from one load of 16 bytes, unless the image shrinks too much.
bool lay_out(const Pairs& pairs, std::uint8_t* layout) {
  for (int i = 0; i < (pairs.count + 15) / 16 * 16; i++) {
    const int offset = pairs.first[i] - pairs.first[i & ~3];
    if (offset > 14) return false;
    store_le32(layout + 4 * i, 0x80018000 + 0x00010001 * static_cast<std::uint32_t>(offset));
  }
  return true;
}

void blend_row_across(const std::uint8_t* row, const Pairs& pairs, const std::uint8_t* layout,
                      short* out) {
  if (!layout) return loops::blend_row_across(row, pairs, layout, out);
  const int* first = pairs.first;
  const short* weights = pairs.weights;
  const auto eight = [&](int i) {
    const __m256i bytes = _mm256_set_m128i(load16(row + first[i + 4]), load16(row + first[i]));
    const __m256i taps = _mm256_shuffle_epi8(bytes, load32(layout + 4 * i));
    return _mm256_srai_epi32(_mm256_madd_epi16(taps, load32(weights + 2 * i)), 4);
  };
  for (int i = 0, count = pairs.count; i < count; i += 16) {
    store32(out + i, _mm256_permute4x64_epi64(_mm256_packs_epi32(eight(i), eight(i + 8)), 0xD8));
  }
}

void blend_rows_down(const short* upper, const short* lower, const short* weights, int count,
                     std::uint8_t* out) {
  const __m256i above = _mm256_set1_epi16(weights[0]), below = _mm256_set1_epi16(weights[1]);
  for (int i = 0; i < count; i += 16) {
    const __m256i sum = _mm256_add_epi16(_mm256_mulhi_epi16(load32(upper + i), above),
                                         _mm256_mulhi_epi16(load32(lower + i), below));
    const __m256i levels = _mm256_srai_epi16(_mm256_add_epi16(sum, _mm256_set1_epi16(2)), 2);
    store16(out + i,
            _mm_packus_epi16(_mm256_castsi256_si128(levels), _mm256_extracti128_si256(levels, 1)));
  }
}

RF_INLINE __m256i all(int value) { return _mm256_set1_epi32(value); }

// Eight outputs take their inputs from one or two loads, unless the image shrinks too much.
void sum_across(const float* row, const Taps& given, float* out) {
  const Taps taps = given;  // a copy, which no store can change
  int i = 0;
  for (; i + 8 <= taps.count; i += 8) {
    const int low = least(taps.first[i], taps.first[i + 7]);
    const int span = most(taps.first[i], taps.first[i + 7]) - low;
    const __m256i offsets = _mm256_sub_epi32(load32(taps.first + i), all(low));
    const auto add_up = [&](auto inputs_at) {
      const float* weights = taps.weights + i;
      __m256 sum = _mm256_setzero_ps();
      for (int tap = 0; tap < taps.taps; tap++) {
        sum += inputs_at(row + low + tap) *
               _mm256_loadu_ps(weights + static_cast<std::size_t>(tap) * taps.count);
      }
      _mm256_storeu_ps(out + i, sum);
    };
    const auto picked = [&](const float* at) {
      return _mm256_permutevar8x32_ps(_mm256_loadu_ps(at), offsets);
    };
    if (span < 8) {
      add_up(picked);
    } else if (span < kTapSlack) {
      const __m256 is_far = _mm256_castsi256_ps(_mm256_slli_epi32(offsets, 28));
      add_up([&](const float* at) { return _mm256_blendv_ps(picked(at), picked(at + 8), is_far); });
    } else {
      add_up([&](const float* at) { return _mm256_i32gather_ps(at, offsets, 4); });
    }
  }
  for (; i < taps.count; i++) out[i] = loops::sum_taps(row, taps, i);
}

void sum_down(const float* const* rows, const float* weights, int taps, int count, float* out) {
  int i = 0;
  for (; i + 32 <= count; i += 32) {
    __m256 sums[4] = {};
    for (int tap = 0; tap < taps; tap++) {
      for (int k = 0; k < 4; k++) sums[k] += _mm256_loadu_ps(rows[tap] + i + 8 * k) * weights[tap];
    }
    for (int k = 0; k < 4; k++) _mm256_storeu_ps(out + i + 8 * k, sums[k]);
  }
  for (int rest = i; rest < count; rest++) out[rest] = 0;
  for (int tap = 0; tap < taps; tap++)
    loops::add_row(rows[tap] + i, weights[tap], count - i, out + i);
}

// Two neighbouring pixels from each of four places. Plain loads beat a gather on most processors.
RF_INLINE __m256i neighbours(const std::uint32_t* pixels, const int* at) {
  const auto two = [&](int i) {
    return _mm_unpacklo_epi64(_mm_loadu_si64(pixels + at[i]), _mm_loadu_si64(pixels + at[i + 1]));
  };
  const __m256i by_channel = _mm256_broadcastsi128_si256(
      _mm_setr_epi8(0, 4, 1, 5, 2, 6, 3, 7, 8, 12, 9, 13, 10, 14, 11, 15));
  return _mm256_shuffle_epi8(_mm256_set_m128i(two(2), two(0)), by_channel);
}

void warp_bilinear(const Packed& given, const Line& given_line, Rows out) {
  const Packed source = given;  // copies, which no store can change
  const Line line = given_line;
  std::uint8_t *const a = out[0], *const b = out[1], *const c = out[2], *const d = out[3];
  const auto pixel = [](__m256i position, int size) {
    return _mm256_min_epi32(_mm256_max_epi32(_mm256_srai_epi32(position, kPositionBits), all(0)),
                            all(size - 2));
  };
  const auto phase = [](__m256i position) {
    return _mm256_srai_epi32(position, kPositionBits - kPhaseBits) & all(kPhases - 1);
  };
  for (int i = 0; i < line.count; i += 8) {
    const __m256i x = _mm256_add_epi32(load32(line.xs + i), all(line.x));
    const __m256i y = _mm256_add_epi32(load32(line.ys + i), all(line.y));
    int at[8];
    store32(at, _mm256_add_epi32(_mm256_mullo_epi32(pixel(y, source.height), all(source.width)),
                                 pixel(x, source.width)));
    __m256i across = _mm256_sub_epi32(all(kPhases), phase(x)) | _mm256_slli_epi32(phase(x), 8);
    across |= _mm256_slli_epi32(across, 16);
    const __m256i down = _mm256_sub_epi32(all(kPhases), phase(y)) | _mm256_slli_epi32(phase(y), 16);
    const auto four = [&](int k) {
      const __m256i weights = _mm256_permutevar8x32_epi32(
          across, _mm256_setr_epi32(k, k, k + 1, k + 1, k + 2, k + 2, k + 3, k + 3));
      const __m256i top = _mm256_maddubs_epi16(neighbours(source.pixels, at + k), weights);
      const __m256i bottom =
          _mm256_maddubs_epi16(neighbours(source.pixels + source.width, at + k), weights);
      const auto blended = [&](__m256i both, int n) {
        const __m256i by = _mm256_permutevar8x32_epi32(
            down, _mm256_setr_epi32(n, n, n, n, n + 2, n + 2, n + 2, n + 2));
        return _mm256_srai_epi32(_mm256_add_epi32(_mm256_madd_epi16(both, by), all(512)), 10);
      };
      return _mm256_packs_epi32(blended(_mm256_unpacklo_epi16(top, bottom), k),
                                blended(_mm256_unpackhi_epi16(top, bottom), k + 1));
    };
    const __m256i pixels = _mm256_permute4x64_epi64(_mm256_packus_epi16(four(0), four(4)), 0xD8);
    const __m256i apart = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
    const __m256i planes = _mm256_permutevar8x32_epi32(_mm256_shuffle_epi8(pixels, apart),
                                                       _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    store_halves(a + i, b + i, _mm256_castsi256_si128(planes));
    store_halves(c + i, d + i, _mm256_extracti128_si256(planes, 1));
  }
}

RF_INLINE __m256 floats_at(const void* levels) {
  return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(levels)));
}

// Two columns of taps at a time, each with its four channels.
void warp_any(const Packed& source, const Line& line, const float* weights, int taps, Rows out) {
  if (taps == 1) return loops::warp_any(source, line, weights, taps, out);
  for (int i = 0; i < line.count; i++) {
    const loops::Spot spot = loops::spot_of(source, line, i, taps);
    const float *across = weights + spot.phase_x * taps, *down = weights + spot.phase_y * taps;
    __m128 sums = _mm_setzero_ps();
    for (int x = 0; x < taps; x += 2) {
      __m256 columns = _mm256_setzero_ps();
      for (int y = 0; y < taps; y++) {
        columns += floats_at(spot.first + y * source.width + x) * down[y];
      }
      sums += _mm256_castps256_ps128(columns) * across[x];
      sums += _mm256_extractf128_ps(columns, 1) * across[x + 1];
    }
    const __m128i words = _mm_packs_epi32(_mm_cvtps_epi32(sums), _mm_setzero_si128());
    const auto pixel = static_cast<unsigned>(_mm_cvtsi128_si32(_mm_packus_epi16(words, words)));
    for (int c = 0; c < 4; c++) out[c][i] = static_cast<std::uint8_t>(pixel >> 8 * c);
  }
}

// A batch is larger than the cache, so these stores go past it.
void put(const float* row, int count, float* out) {
  const auto one = [&](int i) {
    int bits;
    std::memcpy(&bits, row + i, sizeof bits);
    _mm_stream_si32(reinterpret_cast<int*>(out + i), bits);
  };
  int i = 0;
  for (; i < count && reinterpret_cast<std::uintptr_t>(out + i) % 32; i++) one(i);
  for (; i + 8 <= count; i += 8) _mm256_stream_ps(out + i, _mm256_loadu_ps(row + i));
  for (; i < count; i++) one(i);
}

void to_float32(const std::uint8_t* row, int count, Formula formula, Standard by, float* out) {
  const bool streams = reinterpret_cast<std::uintptr_t>(out) % 32 == 0 && count % 8 == 0;
  if (!streams) return loops::to_float32(row, count, formula, by, out);
  for (int i = 0; i < count; i += 8) {
    _mm256_stream_ps(out + i, standardized(floats_at(row + i), formula, by));
  }
}

void to_float16(const std::uint8_t* row, int count, Formula formula, Standard by,
                std::uint16_t* out) {
  int i = 0;
  for (; i + 8 <= count; i += 8) {
    store16(out + i, _mm256_cvtps_ph(standardized(floats_at(row + i), formula, by), 0));
  }
  loops::to_float16(row + i, count - i, formula, by, out + i);
}

void flush() { _mm_sfence(); }

}  // namespace

const Kernels kAvx2 = {lay_out,
                       blend_row_across,
                       blend_rows_down,
                       loops::add_row<std::uint8_t>,
                       loops::add_row<float>,
                       sum_across,
                       sum_down,
                       loops::recolour,
                       loops::round_row,
                       loops::pack,
                       warp_bilinear,
                       warp_any,
                       loops::sum,
                       loops::stretch,
                       loops::saturate,
                       loops::turn_hue<std::uint8_t>,
                       loops::turn_hue<float>,
                       loops::shift_hls,
                       loops::add,
                       put,
                       to_float32,
                       to_float16,
                       flush};

}  // namespace rf::mxnet
