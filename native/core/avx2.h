// Small helpers for the files that are compiled with AVX2. No other file may include this.
#pragma once

#include <immintrin.h>

#include "core/base.h"

namespace rf {

RF_INLINE __m128i load16(const void* p) { return _mm_loadu_si128(static_cast<const __m128i*>(p)); }

RF_INLINE __m256i load32(const void* p) {
  return _mm256_loadu_si256(static_cast<const __m256i*>(p));
}

RF_INLINE void store16(void* p, __m128i v) { _mm_storeu_si128(static_cast<__m128i*>(p), v); }
RF_INLINE void store32(void* p, __m256i v) { _mm256_storeu_si256(static_cast<__m256i*>(p), v); }

// The low and the high 8 bytes, each to its own place.
RF_INLINE void store_halves(void* low, void* high, __m128i v) {
  _mm_storeu_si64(low, v);
  _mm_storeh_pi(static_cast<__m64*>(high), _mm_castsi128_ps(v));
}

// Two 16-bit factors for _mm256_madd_epi16, in every lane.
RF_INLINE __m256i factors(int first, int second) {
  return _mm256_set1_epi32(static_cast<int>((static_cast<unsigned>(first) & 0xFFFF) |
                                            static_cast<unsigned>(second) << 16));
}

}  // namespace rf
