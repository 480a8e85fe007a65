// MixUp's arithmetic. It includes nothing, so that a compiler with no standard library can use it.
#pragma once

namespace rf::mix {

// Three roundings, as in torchvision: the compiler must not fuse them.
static inline float blended(float own, float other, float own_share, float other_share) {
  return other * other_share + own * own_share;
}

static inline unsigned char level_of(float value) {
  return static_cast<unsigned char>(value + 0.5f);
}

// The value of a finite float16.
static inline float from_float16(unsigned half) {
  const unsigned exponent = half >> 10 & 31, fraction = half & 1023;
  const float magnitude =
      exponent ? static_cast<float>(fraction + 1024) * 0x1p-25f * static_cast<float>(1u << exponent)
               : static_cast<float>(fraction) * 0x1p-24f;
  return half & 0x8000 ? -magnitude : magnitude;
}

}  // namespace rf::mix
