#include <arm_neon.h>

#include "codecs/jpeg/kernels.h"

namespace rf::jpeg {
namespace {

std::size_t unstuff(const std::uint8_t* from, std::size_t size, std::size_t readable,
                    std::uint8_t* out) {
  if (readable < size + 16) return kPortable.unstuff(from, size, readable, out);
  return unstuff_by<16>(from, size, out, [](const std::uint8_t* in, std::uint8_t* to) {
    const uint8x16_t bytes = vld1q_u8(in);
    vst1q_u8(to, bytes);
    // Narrowing leaves four bits for each byte.
    const uint8x8_t hits = vshrn_n_u16(vreinterpretq_u16_u8(vceqq_u8(bytes, vdupq_n_u8(0xFF))), 4);
    const std::uint64_t word = vget_lane_u64(vreinterpret_u64_u8(hits), 0);
    return word ? trailing_zeros(word) / 4 : 16u;
  });
}

// Eight transforms side by side.
template <int Shift>
RF_INLINE void transform(int16x8_t (&lines)[8]) {
  int16x4_t halves[2][8];
  for (int half = 0; half < 2; half++) {
    const auto weighed = [&](int32x4_t sum, int first, const int* weights) {
      for (int k = 0; k < 4; k++) {
        const int16x8_t line = lines[first + k];
        const auto weight = static_cast<std::int16_t>(weights[k]);
        sum = vmlal_n_s16(sum, half ? vget_high_s16(line) : vget_low_s16(line), weight);
      }
      return sum;
    };
    for (int i = 0; i < 4; i++) {
      const int32x4_t even = weighed(vdupq_n_s32(1 << (Shift - 1)), 0, kEven[i]);
      const int32x4_t odd = weighed(vdupq_n_s32(0), 4, kOdd[i]);
      // As unsigned numbers, whose sums may wrap.
      const uint32x4_t a = vreinterpretq_u32_s32(even), b = vreinterpretq_u32_s32(odd);
      halves[half][i] = vqmovn_s32(vshrq_n_s32(vreinterpretq_s32_u32(vaddq_u32(a, b)), Shift));
      halves[half][7 - i] = vqmovn_s32(vshrq_n_s32(vreinterpretq_s32_u32(vsubq_u32(a, b)), Shift));
    }
  }
  for (int i = 0; i < 8; i++) lines[i] = vcombine_s16(halves[0][i], halves[1][i]);
}

// Three perfect shuffles transpose eight lines.
RF_INLINE void turn(int16x8_t (&lines)[8]) {
  for (int round = 0; round < 3; round++) {
    int16x8_t next[8];
    for (int i = 0; i < 4; i++) {
      next[2 * i] = vzip1q_s16(lines[i], lines[i + 4]);
      next[2 * i + 1] = vzip2q_s16(lines[i], lines[i + 4]);
    }
    for (int i = 0; i < 8; i++) lines[i] = next[i];
  }
}

bool inverse_dct(const BlockRow& row) {
  const BlockRow blocks = row;        // a copy, which the stores below cannot alias
  uint16x8_t flags = vdupq_n_u16(0);  // a top bit is set by a result that `overflows`
  for (int n = 0; n < blocks.count; n++) {
    std::int16_t* block = block_of(blocks, n);
    int16x8_t lines[8];
    for (int i = 0; i < 4; i++) {
      const int16x8x2_t pair = vld2q_s16(block + 16 * i),
                        by = vld2q_s16(blocks.quantisers + 16 * i);
      for (int k = 0; k < 2; k++) {
        lines[2 * i + k] = vreinterpretq_s16_u16(
            vmulq_u16(vreinterpretq_u16_s16(pair.val[k]), vreinterpretq_u16_s16(by.val[k])));
      }
    }
    std::memset(block, 0, 64 * sizeof *block);
    transform<kColumnShift>(lines);
    for (const int16x8_t& line : lines) {
      flags = vorrq_u16(flags, vaddq_u16(vreinterpretq_u16_s16(line), vdupq_n_u16(kColumnLimit)));
    }
    turn(lines);
    transform<kRowShift>(lines);
    turn(lines);
    for (int y = 0; y < 8; y++) {
      vst1_u8(blocks.pixels + y * blocks.stride + 8 * n,
              veor_u8(vreinterpret_u8_s8(vqmovn_s16(lines[y])), vdup_n_u8(128)));
    }
  }
  return vmaxvq_u16(flags) < 0x8000;
}

void upsample(const std::uint8_t* nearer, const std::uint8_t* farther, int count, Rounding rounding,
              std::uint8_t* out) {
  const auto column = [&](int x) {
    return vmlal_u8(vmovl_u8(vld1_u8(farther + x)), vld1_u8(nearer + x), vdup_n_u8(3));
  };
  for (int x = 0; x < count; x += 8) {
    const uint16x8_t centre = column(x);
    const auto blend = [&](int neighbour, int bias) {
      const uint16x8_t sum = vmlaq_n_u16(column(neighbour), centre, 3);
      return vshrn_n_u16(vaddq_u16(sum, vdupq_n_u16(static_cast<std::uint16_t>(bias))), 4);
    };
    const uint8x8x2_t pixels{{blend(x - 1, rounding.even), blend(x + 1, rounding.odd)}};
    vst2_u8(out + 2 * x, pixels);
  }
}

void row_to_rgb(std::uint8_t* y_r, std::uint8_t* cb_g, std::uint8_t* cr_b, int count) {
  const auto centred = [](const std::uint8_t* p) {
    return vreinterpretq_s16_u16(vsubl_u8(vld1_u8(p), vdup_n_u8(128)));
  };
  const auto green = [](int16x4_t cb, int16x4_t cr) {
    return vrshrn_n_s32(vmlal_n_s16(vmull_n_s16(cb, kGreenFromCb), cr, kGreenFromCr + 65536), 16);
  };
  for (int x = 0; x < count; x += 8) {
    const int16x8_t luma = vreinterpretq_s16_u16(vmovl_u8(vld1_u8(y_r + x)));
    const int16x8_t cb = centred(cb_g + x), cr = centred(cr_b + x);
    const int16x8_t greens = vcombine_s16(green(vget_low_s16(cb), vget_low_s16(cr)),
                                          green(vget_high_s16(cb), vget_high_s16(cr)));
    vst1_u8(y_r + x, vqmovun_s16(vaddq_s16(vaddq_s16(luma, cr), vqrdmulhq_n_s16(cr, kRedRest))));
    vst1_u8(cb_g + x, vqmovun_s16(vaddq_s16(vsubq_s16(luma, cr), greens)));
    vst1_u8(cr_b + x,
            vqmovun_s16(vaddq_s16(vmlaq_n_s16(luma, cb, 2), vqrdmulhq_n_s16(cb, kBlueRest))));
  }
}

void to_rgb(const Planes& image) { by_rows(image, row_to_rgb); }

}  // namespace

const Kernels kNeon{unstuff,
                    nullptr,
                    nullptr,
                    0,
                    run_lanes_portable,
                    run_pair_portable,
                    run_scanner_portable,
                    run_band_portable,
                    inverse_dct,
                    reduced_dct_portable,
                    upsample,
                    to_rgb};

}  // namespace rf::jpeg
