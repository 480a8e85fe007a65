#include "core/avx2.h"

#include <cstring>

#include "kernels/output/kernels.h"

namespace rf::output {
namespace {

RF_INLINE __m128i bfloats(__m256 values) {
  const __m256i bits = _mm256_castps_si256(values);
  const __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
  const __m256i high = _mm256_srli_epi32(
      _mm256_add_epi32(_mm256_add_epi32(bits, odd), _mm256_set1_epi32(0x7FFF)), 16);
  return _mm_packus_epi32(_mm256_castsi256_si128(high), _mm256_extracti128_si256(high, 1));
}

// A batch is far larger than the cache and is read much later, so aligned rows bypass the cache.
template <Dtype Type, bool Streaming>
RF_INLINE void store(std::uint8_t* out, __m256 values) {
  if constexpr (Type == Dtype::float32) {
    auto* floats = reinterpret_cast<float*>(out);
    Streaming ? _mm256_stream_ps(floats, values) : _mm256_storeu_ps(floats, values);
  } else {
    const __m128i words = Type == Dtype::float16
                              ? _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT)
                              : bfloats(values);
    Streaming ? _mm_stream_si128(reinterpret_cast<__m128i*>(out), words) : store16(out, words);
  }
}

template <Dtype Type, bool Streaming>
void convert_to(Rows rows, const Pattern& pattern, std::uint8_t* out) {
  constexpr std::size_t kSize = Type == Dtype::float32 ? 4 : 2;
  static_assert(kPeriod == 24);
  __m256 scale[3], bias[3];
  for (int i = 0; i < 3; i++) {
    scale[i] = _mm256_loadu_ps(pattern.scale + 8 * i);
    bias[i] = _mm256_loadu_ps(pattern.bias + 8 * i);
  }
  for (int y = 0; y < rows.height; y++, out += rows.count * kSize) {
    const std::uint8_t* levels = rows.levels + y * rows.stride;
    const auto values = [&](std::size_t at, std::size_t phase) {
      const __m256 eight = _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(levels + at)));
      return _mm256_add_ps(_mm256_mul_ps(eight, scale[phase]), bias[phase]);
    };
    std::size_t at = 0;
    const auto put = [&](std::size_t phase) {
      if (at + 8 > rows.count) return false;
      store<Type, Streaming>(out + at * kSize, values(at, phase));
      at += 8;
      return true;
    };
    while (put(0) && put(1) && put(2)) continue;
    if (at < rows.count) {
      std::uint8_t last[32];
      store<Type, false>(last, values(at, at / 8 % 3));
      std::memcpy(out + at * kSize, last, (rows.count - at) * kSize);
    }
  }
}

template <Dtype Type>
void convert_to(Rows rows, const Pattern& pattern, void* out) {
  const bool aligned = reinterpret_cast<std::uintptr_t>(out) % 32 == 0 && rows.count % 16 == 0;
  (aligned ? convert_to<Type, true> : convert_to<Type, false>)(rows, pattern,
                                                               static_cast<std::uint8_t*>(out));
}

void convert(Rows rows, const Pattern& pattern, Dtype dtype, void* out) {
  if (dtype == Dtype::float32) return convert_to<Dtype::float32>(rows, pattern, out);
  if (dtype == Dtype::float16) return convert_to<Dtype::float16>(rows, pattern, out);
  convert_to<Dtype::bfloat16>(rows, pattern, out);
}

// Sixteen pixels are three vectors either way. For each vector made and each one read, which byte
// goes where; -128 picks none.
struct Shuffles {
  std::int8_t picks[3][3][16];
};

constexpr Shuffles make_shuffles(bool interleaving) {
  Shuffles shuffles{};
  for (int made = 0; made < 3; made++) {
    for (int i = 0; i < 16; i++) {
      const int byte = interleaving ? 16 * made + i : 3 * i + made;
      const int read = interleaving ? byte % 3 : byte / 16;
      const int pick = interleaving ? byte / 3 : byte % 16;
      for (int k = 0; k < 3; k++) {
        shuffles.picks[made][k][i] = static_cast<std::int8_t>(k == read ? pick : -128);
      }
    }
  }
  return shuffles;
}

constexpr Shuffles kInterleave = make_shuffles(true), kSeparate = make_shuffles(false);

RF_INLINE __m128i gather(const __m128i (&in)[3], const std::int8_t (&picks)[3][16]) {
  const auto from = [&](int k) { return _mm_shuffle_epi8(in[k], load16(picks[k])); };
  return _mm_or_si128(_mm_or_si128(from(0), from(1)), from(2));
}

void interleave3(const std::uint8_t* const* rows, int count, std::uint8_t* pixels) {
  if (count < 16) return kPortable.interleave3(rows, count, pixels);
  for (int next = 0; next < count; next += 16) {
    const int x = next + 16 <= count ? next : count - 16;
    const __m128i in[3] = {load16(rows[0] + x), load16(rows[1] + x), load16(rows[2] + x)};
    for (int k = 0; k < 3; k++) store16(pixels + 3 * x + 16 * k, gather(in, kInterleave.picks[k]));
  }
}

void separate3(const std::uint8_t* pixels, int count, std::uint8_t* const* rows) {
  if (count < 16) return kPortable.separate3(pixels, count, rows);
  for (int next = 0; next < count; next += 16) {
    const int x = next + 16 <= count ? next : count - 16;
    const std::uint8_t* from = pixels + 3 * x;
    const __m128i in[3] = {load16(from), load16(from + 16), load16(from + 32)};
    for (int k = 0; k < 3; k++) store16(rows[k] + x, gather(in, kSeparate.picks[k]));
  }
}

void noise(unsigned key, unsigned first, int count, float* out) {
  const auto all = [](unsigned value) { return _mm256_set1_epi32(static_cast<int>(value)); };
  const auto mix = [&](__m256i hash, int shift, unsigned factor) {
    return _mm256_mullo_epi32(_mm256_xor_si256(hash, _mm256_srli_epi32(hash, shift)), all(factor));
  };
  const __m256i lanes =
      _mm256_mullo_epi32(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), all(kNoiseStep));
  for (int i = 0; i < count; i += 8) {
    __m256i hash = _mm256_add_epi32(all(key + (first + i) * kNoiseStep), lanes);
    hash = mix(mix(hash, 16, kNoiseMixers[0]), 13, kNoiseMixers[1]);
    const __m256 x = (_mm256_cvtepi32_ps(_mm256_srli_epi32(hash, 16)) - 32767.5f) * 0x1p-15f;
    const __m256 room = 1.f - x * x;
    __m256 sum = _mm256_set1_ps(kNoiseSlope);
    for (int t = 0; t < kNoiseTerms; t++) sum += kNoiseWeights[t] / (room + kNoiseOffsets[t]);
    _mm256_storeu_ps(out + i, x * sum);
  }
}

// Separate loads, since some processors take far longer over a gather.
void look_up(const std::uint8_t* levels, std::size_t step, std::size_t count, const float* table,
             float* out) {
  std::size_t at = 0;
  const auto value = [&](std::size_t i) { return table[levels[step * (at + i)]]; };
  for (; at < count && reinterpret_cast<std::uintptr_t>(out + at) % 32; at++) out[at] = value(0);
  for (; at + 8 <= count; at += 8) {
    _mm256_stream_ps(out + at, _mm256_setr_ps(value(0), value(1), value(2), value(3), value(4),
                                              value(5), value(6), value(7)));
  }
  for (; at < count; at++) out[at] = value(0);
}

void flush() { _mm_sfence(); }

}  // namespace

const Kernels kAvx2{convert, interleave3, separate3, noise, look_up, flush};

}  // namespace rf::output
