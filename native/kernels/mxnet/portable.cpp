#include "kernels/mxnet/loops.h"

namespace rf::mxnet {
namespace {

bool lay_out(const Pairs&, std::uint8_t*) { return false; }

void sum_across(const float* row, const Taps& taps, float* out) {
  for (int i = 0; i < taps.count; i++) out[i] = loops::sum_taps(row, taps, i);
}

void sum_down(const float* const* rows, const float* weights, int taps, int count, float* out) {
  for (int i = 0; i < count; i++) out[i] = 0;
  for (int tap = 0; tap < taps; tap++) loops::add_row(rows[tap], weights[tap], count, out);
}

void put(const float* row, int count, float* out) { std::memcpy(out, row, count * sizeof *row); }

void warp_bilinear(const Packed& source, const Line& line, Rows out) {
  for (int i = 0; i < line.count; i++) {
    const loops::Spot spot = loops::spot_of(source, line, i, 2);
    const std::uint32_t *top = spot.first, *bottom = top + source.width;
    for (int c = 0; c < 4; c++) {
      const auto level = [c](std::uint32_t pixel) {
        return static_cast<int>(pixel >> 8 * c & 255);
      };
      out[c][i] = blend_four(level(top[0]), level(top[1]), level(bottom[0]), level(bottom[1]),
                             spot.phase_x, spot.phase_y);
    }
  }
}

void flush() {}

}  // namespace

const Kernels kPortable = {lay_out,
                           loops::blend_row_across,
                           loops::blend_rows_down,
                           loops::add_row<std::uint8_t>,
                           loops::add_row<float>,
                           sum_across,
                           sum_down,
                           loops::recolour,
                           loops::round_row,
                           loops::pack,
                           warp_bilinear,
                           loops::warp_any,
                           loops::sum,
                           loops::stretch,
                           loops::saturate,
                           loops::turn_hue<std::uint8_t>,
                           loops::turn_hue<float>,
                           loops::shift_hls,
                           loops::add,
                           put,
                           loops::to_float32,
                           loops::to_float16,
                           flush};

}  // namespace rf::mxnet
