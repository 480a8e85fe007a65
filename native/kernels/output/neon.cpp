#include <arm_neon.h>

#include <cstring>

#include "kernels/output/kernels.h"

namespace rf::output {
namespace {

template <Dtype Type>
RF_INLINE void store(std::uint8_t* out, float32x4_t values) {
  if constexpr (Type == Dtype::float32) {
    vst1q_u8(out, vreinterpretq_u8_f32(values));
  } else if constexpr (Type == Dtype::float16) {
    vst1_u8(out, vreinterpret_u8_f16(vcvt_f16_f32(values)));
  } else {
    const uint32x4_t bits = vreinterpretq_u32_f32(values);
    const uint32x4_t odd = vandq_u32(vshrq_n_u32(bits, 16), vdupq_n_u32(1));
    vst1_u8(out, vreinterpret_u8_u16(vaddhn_u32(vaddq_u32(bits, odd), vdupq_n_u32(0x7FFF))));
  }
}

template <Dtype Type>
void convert_to(const std::uint8_t* levels, std::size_t count, const Pattern& pattern, void* to) {
  constexpr std::size_t kSize = Type == Dtype::float32 ? 4 : 2;
  std::uint8_t last[8 * kSize], *const out = static_cast<std::uint8_t*>(to);
  for (std::size_t at = 0, phase = 0; at < count; at += 8) {
    const uint16x8_t words = vmovl_u8(vld1_u8(levels + at));
    const uint32x4_t halves[2] = {vmovl_u16(vget_low_u16(words)), vmovl_high_u16(words)};
    const bool is_whole = at + 8 <= count;
    for (std::size_t i = 0; i < 2; i++, phase += 4) {
      const float32x4_t product =
          vmulq_f32(vcvtq_f32_u32(halves[i]), vld1q_f32(pattern.scale + phase));
      store<Type>((is_whole ? out + at * kSize : last) + 4 * i * kSize,
                  vaddq_f32(product, vld1q_f32(pattern.bias + phase)));
    }
    if (!is_whole) std::memcpy(out + at * kSize, last, (count - at) * kSize);
    if (phase == kPeriod) phase = 0;
  }
}

void convert(Rows rows, const Pattern& pattern, Dtype dtype, void* out) {
  const auto convert_row = dtype == Dtype::float32   ? convert_to<Dtype::float32>
                           : dtype == Dtype::float16 ? convert_to<Dtype::float16>
                                                     : convert_to<Dtype::bfloat16>;
  const std::size_t row_bytes = rows.count * (dtype == Dtype::float32 ? 4 : 2);
  for (int y = 0; y < rows.height; y++) {
    convert_row(rows.levels + y * rows.stride, rows.count, pattern,
                static_cast<std::uint8_t*>(out) + y * row_bytes);
  }
}

void interleave3(const std::uint8_t* const* rows, int count, std::uint8_t* pixels) {
  int x = 0;
  for (; x + 16 <= count; x += 16) {
    const uint8x16x3_t planes{
        {vld1q_u8(rows[0] + x), vld1q_u8(rows[1] + x), vld1q_u8(rows[2] + x)}};
    vst3q_u8(pixels + 3 * x, planes);
  }
  const std::uint8_t* const rest[3] = {rows[0] + x, rows[1] + x, rows[2] + x};
  kPortable.interleave3(rest, count - x, pixels + 3 * x);
}

void separate3(const std::uint8_t* pixels, int count, std::uint8_t* const* rows) {
  int x = 0;
  for (; x + 16 <= count; x += 16) {
    const uint8x16x3_t planes = vld3q_u8(pixels + 3 * x);
    for (int c = 0; c < 3; c++) vst1q_u8(rows[c] + x, planes.val[c]);
  }
  std::uint8_t* const rest[3] = {rows[0] + x, rows[1] + x, rows[2] + x};
  kPortable.separate3(pixels + 3 * x, count - x, rest);
}

void noise(unsigned key, unsigned first, int count, float* out) {
  kPortable.noise(key, first, count, out);
}

void look_up(const std::uint8_t* levels, std::size_t step, std::size_t count, const float* table,
             float* out) {
  kPortable.look_up(levels, step, count, table, out);
}

}  // namespace

const Kernels kNeon{convert, interleave3, separate3, noise, look_up, [] {}};

}  // namespace rf::output
