#include <cstring>

#include "kernels/output/kernels.h"

namespace rf::output {
namespace {

unsigned bits_of(float value) {
  unsigned bits;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

template <class T, class Narrow>
void convert_to(Rows rows, const Pattern& pattern, T* out, Narrow narrow) {
  for (int y = 0; y < rows.height; y++, out += rows.count) {
    const std::uint8_t* levels = rows.levels + y * rows.stride;
    for (std::size_t start = 0; start < rows.count; start += kPeriod) {
      const std::size_t run = rows.count - start < kPeriod ? rows.count - start : kPeriod;
      for (std::size_t i = 0; i < run; i++) {
        out[start + i] = narrow(scaled(levels[start + i], pattern.scale[i], pattern.bias[i]));
      }
    }
  }
}

void convert(Rows rows, const Pattern& pattern, Dtype dtype, void* out) {
  auto* words = static_cast<std::uint16_t*>(out);
  if (dtype == Dtype::float32) {
    convert_to(rows, pattern, static_cast<float*>(out), [](float v) { return v; });
  } else if (dtype == Dtype::float16) {
    convert_to(rows, pattern, words, [](float v) { return to_float16(bits_of(v)); });
  } else {
    convert_to(rows, pattern, words, [](float v) { return to_bfloat16(bits_of(v)); });
  }
}

void interleave3(const std::uint8_t* const* rows, int count, std::uint8_t* pixels) {
  for (int c = 0; c < 3; c++) {
    const std::uint8_t* row = rows[c];
    for (int x = 0; x < count; x++) pixels[3 * x + c] = row[x];
  }
}

void separate3(const std::uint8_t* pixels, int count, std::uint8_t* const* rows) {
  for (int c = 0; c < 3; c++) {
    std::uint8_t* row = rows[c];
    for (int x = 0; x < count; x++) row[x] = pixels[3 * x + c];
  }
}

void noise(unsigned key, unsigned first, int count, float* out) {
  for (int i = 0; i < count; i++) out[i] = noise_at(key, first + i);
}

void look_up(const std::uint8_t* __restrict levels, std::size_t step, std::size_t count,
             const float* __restrict table, float* __restrict out) {
  std::size_t at = 0;
  for (; at + 4 <= count; at += 4) {
    for (std::size_t i = at; i < at + 4; i++) out[i] = table[levels[step * i]];
  }
  for (; at < count; at++) out[at] = table[levels[step * at]];
}

}  // namespace

const Kernels kPortable{convert, interleave3, separate3, noise, look_up, [] {}};

}  // namespace rf::output
