// From levels to the numbers of a batch. It includes nothing, so that a compiler with no standard
// library can use it.
#pragma once

namespace rf::output {

enum class Dtype { uint8, float32, float16, bfloat16 };

// Two roundings: the compiler must not fuse them.
static inline float scaled(unsigned char level, float scale, float bias) {
  return static_cast<float>(level) * scale + bias;
}

// Drops the low `shift` bits, to nearest with ties to even.
static inline unsigned rounded(unsigned bits, unsigned shift) {
  return (bits + (1u << (shift - 1)) - 1 + (bits >> shift & 1)) >> shift;
}

// Both take the bits of a float32 that is not NaN.
static inline unsigned short to_bfloat16(unsigned bits) {
  return static_cast<unsigned short>(rounded(bits, 16));
}

static inline unsigned short to_float16(unsigned bits) {
  const unsigned magnitude = bits & 0x7FFFFFFF, exponent = magnitude >> 23;
  unsigned half = 0;
  if (exponent > 142) {
    half = 0x7C00;
  } else if (exponent > 112) {
    half = rounded(magnitude - (112u << 23), 13);
  } else if (exponent > 101) {  // subnormal
    half = rounded((magnitude & 0x7FFFFF) | 0x800000, 126 - exponent);
  }
  return static_cast<unsigned short>((bits >> 16 & 0x8000) | half);
}

// Noise is a hash of a key and a value's index, so it is the same in whatever order it is made.
// The factors are the golden ratio and those of MurmurHash3's finaliser.
constexpr unsigned kNoiseStep = 0x9E3779B9, kNoiseMixers[] = {0x85EBCA6B, 0xC2B2AE35};

// The normal quantile of (1 + x) / 2 is x * (slope + the sum of weight / (1 - x * x + offset)): a
// least-squares fit, with an error of 0.0012 (root mean square). It needs no logarithm, whose last
// bit would differ between machines.
constexpr int kNoiseTerms = 4;
constexpr float kNoiseSlope = 0.84033742f;
constexpr float kNoiseWeights[kNoiseTerms] = {0.58746509f, 0.028755344f, 0.0014687166f,
                                              9.40139e-5f};
constexpr float kNoiseOffsets[kNoiseTerms] = {0x1p-1f, 0x1p-5f, 0x1p-9f, 0x1p-13f};

// One of 65,536 equally likely quantiles of the standard normal distribution.
static inline float noise_at(unsigned key, unsigned index) {
  unsigned hash = key + index * kNoiseStep;
  hash = (hash ^ hash >> 16) * kNoiseMixers[0];
  hash = (hash ^ hash >> 13) * kNoiseMixers[1];
  const float x = (static_cast<float>(static_cast<int>(hash >> 16)) - 32767.5f) * 0x1p-15f;
  const float room = 1 - x * x;
  float sum = kNoiseSlope;
  for (int i = 0; i < kNoiseTerms; i++) sum += kNoiseWeights[i] / (room + kNoiseOffsets[i]);
  return x * sum;
}

}  // namespace rf::output
