// Eight unsigned 32-bit numbers, with the operations that Huffman decoding in vectors needs.
#pragma once

#include "core/avx2.h"

namespace rf::jpeg {
namespace {

struct Avx2Vector {
  using Vector = Avx2Vector;
  using Mask = Avx2Vector;
  static constexpr int kWidth = 8;
  // A look-up in 64 entries costs more here than a load for each lane.
  static constexpr bool kFindsPlaces = false;

  Avx2Vector() = default;
  Avx2Vector(__m256i given) : v(given) {}
  Avx2Vector(std::uint32_t all) : v(_mm256_set1_epi32(static_cast<int>(all))) {}
  static Vector load(const void* from) { return load32(from); }
  void store(void* to) const { store32(to, v); }

  friend Vector operator+(Vector a, Vector b) { return _mm256_add_epi32(a.v, b.v); }
  friend Vector operator-(Vector a, Vector b) { return _mm256_sub_epi32(a.v, b.v); }
  friend Vector operator&(Vector a, Vector b) { return _mm256_and_si256(a.v, b.v); }
  friend Vector operator|(Vector a, Vector b) { return _mm256_or_si256(a.v, b.v); }
  friend Vector operator>>(Vector a, int count) { return _mm256_srli_epi32(a.v, count); }
  // A count above 31 gives 0.
  friend Vector operator<<(Vector a, Vector count) { return _mm256_sllv_epi32(a.v, count.v); }
  friend Vector min(Vector a, Vector b) { return _mm256_min_epu32(a.v, b.v); }
  // The low 16 bits of the product of two 16-bit numbers.
  friend Vector low_product(Vector a, Vector b) { return _mm256_mullo_epi16(a.v, b.v); }
  friend Vector second_byte(Vector a) {
    return _mm256_shuffle_epi8(a.v,
                               _mm256_broadcastsi128_si256(_mm_setr_epi32(-255, -251, -247, -243)));
  }

  // The counts of these two are below 32.
  friend Vector top_bits(Vector a, Vector count) { return _mm256_srlv_epi32(a.v, (32u - count).v); }
  // The upper half of the 64 bits `high` and `low`, after a shift to the left.
  friend Vector shifted_in(Vector high, Vector low, Vector count) {
    return high << count | top_bits(low, count);
  }

  // Both are below 2^31.
  friend Mask below(Vector a, Vector b) { return _mm256_cmpgt_epi32(b.v, a.v); }
  friend Vector only_where(Mask mask, Vector a) { return mask & a; }
  friend Vector shift_right_where(Mask mask, Vector a, std::uint32_t count) {
    return _mm256_srlv_epi32(a.v, (mask & count).v);
  }
  // A bit for each lane.
  friend std::uint32_t equal_lanes(Vector a, Vector b) {
    return static_cast<std::uint32_t>(
        _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_cmpeq_epi32(a.v, b.v))));
  }

  friend Vector pick(const std::uint32_t (&eight)[8], Vector index) {
    return _mm256_permutevar8x32_epi32(load32(eight), index.v);
  }

  // These two make separate loads, since some processors take far longer over a gather instruction.
  static Vector gather(const std::uint32_t* table, const std::int32_t* index) {
    const auto entry = [&](int lane) { return Vector(table[index[lane]]).v; };
    const auto two = [&](int lane) {
      return _mm256_blend_epi32(entry(lane), entry(lane + 1), 0xAA);
    };
    const auto four = [&](int lane) { return _mm256_blend_epi32(two(lane), two(lane + 2), 0xCC); };
    return _mm256_blend_epi32(four(0), four(4), 0xF0);
  }

  // Eight bytes from each offset, as a big-endian number in two halves.
  static void gather_bits(const std::uint8_t* stream, const std::int32_t* offset, Vector& high,
                          Vector& low) {
    const __m256i swap = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(3, 2, 1, 0, 7, 6, 5, 4, 11, 10, 9, 8, 15, 14, 13, 12));
    const auto bytes = [&](int lane) {
      return _mm256_broadcastq_epi64(_mm_loadu_si64(stream + offset[lane]));
    };
    const auto two = [&](int lane) {
      return _mm256_blend_epi32(bytes(lane), bytes(lane + 1), 0xCC);
    };
    const auto four = [&](int lane) {
      return _mm256_castsi256_ps(
          _mm256_shuffle_epi8(_mm256_blend_epi32(two(lane), two(lane + 4), 0xF0), swap));
    };
    const __m256 first = four(0), second = four(2);
    high = _mm256_castps_si256(_mm256_shuffle_ps(first, second, 0x88));
    low = _mm256_castps_si256(_mm256_shuffle_ps(first, second, 0xDD));
  }

  __m256i v;
};

}  // namespace
}  // namespace rf::jpeg
