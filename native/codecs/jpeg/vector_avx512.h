// Sixteen unsigned 32-bit numbers. vector_avx2.h says what each operation does.
#pragma once

#include "codecs/jpeg/vector_avx2.h"
#include "codecs/jpeg/zigzag.h"
#include "core/avx512.h"

namespace rf::jpeg {
namespace {

struct Avx512Vector {
  using Vector = Avx512Vector;
  using Mask = __mmask16;
  static constexpr int kWidth = 16;
  static constexpr bool kFindsPlaces = true;

  Avx512Vector() = default;
  Avx512Vector(__m512i given) : v(given) {}
  Avx512Vector(std::uint32_t all) : v(_mm512_set1_epi32(static_cast<int>(all))) {}
  static Vector load(const void* from) { return load64(from); }
  void store(void* to) const { _mm512_storeu_si512(to, v); }

  friend Vector operator+(Vector a, Vector b) { return _mm512_add_epi32(a.v, b.v); }
  friend Vector operator-(Vector a, Vector b) { return _mm512_sub_epi32(a.v, b.v); }
  friend Vector operator&(Vector a, Vector b) { return _mm512_and_epi32(a.v, b.v); }
  friend Vector operator|(Vector a, Vector b) { return _mm512_or_epi32(a.v, b.v); }
  friend Vector operator>>(Vector a, int count) {
    return _mm512_srli_epi32(a.v, static_cast<unsigned>(count));
  }
  friend Vector operator<<(Vector a, Vector count) { return _mm512_sllv_epi32(a.v, count.v); }
  friend Vector min(Vector a, Vector b) { return _mm512_min_epu32(a.v, b.v); }
  friend Vector low_product(Vector a, Vector b) { return _mm512_mullo_epi16(a.v, b.v); }
  friend Vector second_byte(Vector a) {
    return _mm512_shuffle_epi8(a.v, _mm512_broadcast_i32x4(_mm_setr_epi32(-255, -251, -247, -243)));
  }

  friend Vector top_bits(Vector a, Vector count) { return shifted_in(0u, a, count); }
  friend Vector shifted_in(Vector high, Vector low, Vector count) {
    return _mm512_shldv_epi32(high.v, low.v, count.v);
  }

  friend Mask below(Vector a, Vector b) { return _mm512_cmplt_epi32_mask(a.v, b.v); }
  friend Vector only_where(Mask mask, Vector a) { return _mm512_maskz_mov_epi32(mask, a.v); }
  friend Vector shift_right_where(Mask mask, Vector a, std::uint32_t count) {
    return _mm512_mask_srli_epi32(a.v, mask, a.v, count);
  }
  friend std::uint32_t equal_lanes(Vector a, Vector b) { return _mm512_cmpeq_epi32_mask(a.v, b.v); }

  friend Vector pick(const std::uint32_t (&eight)[8], Vector index) {
    return _mm512_permutexvar_epi32(index.v, _mm512_castsi256_si512(load32(eight)));
  }

  // What `Lanes::place_at` holds.
  friend Vector place_at(Vector at) {
    return (at & ~63u) |
           _mm512_maskz_permutexvar_epi8(0x1111111111111111, at.v, load64(kPlaces.data()));
  }

  static Vector gather(const std::uint32_t* table, const std::int32_t* index) {
    const auto four = [&](int lane) {
      __m512i entries = Vector(table[index[lane]]).v;
      for (int i = 1; i < 4; i++) {
        entries = _mm512_mask_set1_epi32(entries, static_cast<Mask>(0x1111 << i),
                                         static_cast<int>(table[index[lane + i]]));
      }
      return entries;
    };
    const auto eight = [&](int lane) {
      return _mm512_mask_blend_epi32(0xF0F0, four(lane), four(lane + 4));
    };
    return _mm512_mask_blend_epi32(0xFF00, eight(0), eight(8));
  }

  static void gather_bits(const std::uint8_t* stream, const std::int32_t* offset, Vector& high,
                          Vector& low) {
    Avx2Vector highs[2], lows[2];
    for (int i = 0; i < 2; i++) Avx2Vector::gather_bits(stream, offset + 8 * i, highs[i], lows[i]);
    high = _mm512_inserti64x4(_mm512_castsi256_si512(highs[0].v), highs[1].v, 1);
    low = _mm512_inserti64x4(_mm512_castsi256_si512(lows[0].v), lows[1].v, 1);
  }

  __m512i v;
};

}  // namespace
}  // namespace rf::jpeg
