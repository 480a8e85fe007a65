#include <arm_neon.h>

#include "kernels/resample/kernels.h"

namespace rf::resample {
namespace {

// Eight sums.
struct Sums {
  int32x4_t high[2] = {vdupq_n_s32(0), vdupq_n_s32(0)};
  int32x4_t low[2] = {vdupq_n_s32(kHalfLevel), vdupq_n_s32(kHalfLevel)};

  void add(uint8x8_t levels, int16x8_t highs, int16x8_t lows) {
    const int16x8_t pixels = vreinterpretq_s16_u16(vmovl_u8(levels));
    high[0] = vmlal_s16(high[0], vget_low_s16(pixels), vget_low_s16(highs));
    high[1] = vmlal_high_s16(high[1], pixels, highs);
    low[0] = vmlal_s16(low[0], vget_low_s16(pixels), vget_low_s16(lows));
    low[1] = vmlal_high_s16(low[1], pixels, lows);
  }

  uint8x8_t levels() const {
    const auto words = [&](int i) {
      return vshrn_n_s32(vmlaq_n_s32(low[i], high[i], 1 << kLowBits), 16);
    };
    return vqshrun_n_s16(vcombine_s16(words(0), words(1)), kWeightBits - 16);
  }
};

void down(const Pass& given, const Taps& taps) {
  const Pass pass = given;  // a copy, which the stores below cannot alias
  for (int y = 0; y < taps.outputs; y++) {
    const int* weights = taps.weights + static_cast<std::ptrdiff_t>(y) * taps.pitch;
    const std::uint8_t* in = pass.in + taps.first[y] * pass.in_stride;
    const int count = taps.count[y];
    for (int x = 0; x < pass.lines; x += 32) {
      Sums sums[4];
      for (int t = 0; t < count; t++) {
        const int16x8_t high = vdupq_n_s16(high_part(weights[t]));
        const int16x8_t low = vdupq_n_s16(low_part(weights[t]));
        for (int i = 0; i < 4; i++) {
          sums[i].add(vld1_u8(in + t * pass.in_stride + x + 8 * i), high, low);
        }
      }
      for (int i = 0; i < 4; i++)
        vst1_u8(pass.out + y * pass.out_stride + x + 8 * i, sums[i].levels());
    }
  }
}

// One tap of eight outputs, all of whose taps lie within 48 bytes.
struct Octet {
  std::int16_t high[8], low[8];
  std::uint8_t picks[8];
};

// False if the image shrinks too much for that.
bool lay_out(const Taps& taps, Octet* octet) {
  for (int x = 0; x < taps.outputs; x += 8) {
    for (int t = 0; t < taps.pitch; t++, octet++) {
      for (int i = 0; i < 8; i++) {
        const int output = x + i < taps.outputs ? x + i : taps.outputs - 1;
        const int offset = taps.first[output] - taps.first[x];
        if (offset < 0 || offset + taps.pitch > 48) return false;
        const int weight = taps.weights[static_cast<std::ptrdiff_t>(output) * taps.pitch + t];
        octet->high[i] = high_part(weight);
        octet->low[i] = low_part(weight);
        octet->picks[i] = static_cast<std::uint8_t>(offset + t);
      }
    }
  }
  return true;
}

void across_rows(const Pass pass, const Taps taps, const Octet* octets) {
  for (int y = 0; y < pass.lines; y += 4) {
    const Rows rows = rows_from(pass, y);
    for (int x = 0; x < taps.outputs; x += 8) {
      const Octet* octet = octets + static_cast<std::ptrdiff_t>(x / 8) * taps.pitch;
      for (int i = 0; i < 4; i += 2) {  // two rows fill the registers
        const uint8x16x3_t bytes[2] = {vld1q_u8_x3(rows.in[i] + taps.first[x]),
                                       vld1q_u8_x3(rows.in[i + 1] + taps.first[x])};
        Sums sums[2];
        for (int t = 0; t < taps.pitch; t++) {
          for (int k = 0; k < 2; k++) {
            sums[k].add(vqtbl3_u8(bytes[k], vld1_u8(octet[t].picks)), vld1q_s16(octet[t].high),
                        vld1q_s16(octet[t].low));
          }
        }
        for (int k = 0; k < 2; k++) vst1_u8(rows.out[i + k] + x, sums[k].levels());
      }
    }
  }
}

void across(const Pass* channels, int count, const Taps& taps, std::uint8_t* layout) {
  auto* octets = reinterpret_cast<Octet*>(layout);
  // With that many taps, compilers vectorise the portable sum well.
  if (!lay_out(taps, octets)) return kPortable.across(channels, count, taps, layout);
  for (int c = 0; c < count; c++) across_rows(channels[c], taps, octets);
}

}  // namespace

const Kernels kNeon{across, down};

}  // namespace rf::resample
