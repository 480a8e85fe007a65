#include "codecs/jpeg/kernels.h"

namespace rf::jpeg {
namespace {

std::size_t unstuff(const std::uint8_t* from, std::size_t size, std::size_t, std::uint8_t* out) {
  std::size_t kept = 0;
  for (std::size_t at = 0; at < size; at++) {
    out[kept] = from[at];
    kept += from[at] != 0xFF || (++at < size && from[at] == 0);
  }
  return kept;
}

// One pass of a reduced IDCT. It wraps and saturates as `inverse_dct8` does.
template <int Side>
inline void reduced_pass(const int (&in)[8], int shift, int (&out)[Side]) {
  constexpr ReducedDct kDct = Side == 4 ? kDct4 : kDct2;
  shift += kDct.extra_shift;
  for (int i = 0; i < Side / 2; i++) {
    unsigned even = 1u << (shift - 1), odd = 0;
    for (int k = 0; k < 4; k++) {
      even += static_cast<unsigned>(in[k] * kDct.even[i][k]);
      odd += static_cast<unsigned>(in[4 + k] * kDct.odd[i][k]);
    }
    out[i] = clamp(static_cast<int>(even + odd) >> shift, -32768, 32767);
    out[Side - 1 - i] = clamp(static_cast<int>(even - odd) >> shift, -32768, 32767);
  }
}

// `pass` makes `Side` outputs of eight inputs.
template <int Side, void (*pass)(const int (&)[8], int, int (&)[Side])>
bool inverse_dct(const BlockRow& blocks) {
  bool has_overflowed = false;
  for (int n = 0; n < blocks.count; n++) {
    std::int16_t* block = block_of(blocks, n);
    int rows[Side][8], in[8], out[Side];
    for (int column = 0; column < 8; column++) {
      for (int k = 0; k < 8; k++) {
        const int place = k / 2 * 16 + column * 2 + k % 2;
        in[k] = static_cast<std::int16_t>(block[place] * blocks.quantisers[place]);
      }
      pass(in, kColumnShift, out);
      for (int y = 0; y < Side; y++) rows[y][column] = out[y];
    }
    for (int y = 0; y < Side; y++) {
      for (const int result : rows[y]) has_overflowed |= overflows(result);
      pass(rows[y], kRowShift, out);
      std::uint8_t* pixels = blocks.pixels + y * blocks.stride + Side * n;
      for (int x = 0; x < Side; x++)
        pixels[x] = static_cast<std::uint8_t>(clamp(out[x] + 128, 0, 255));
    }
    std::memset(block, 0, 64 * sizeof *block);
  }
  return !has_overflowed;
}

bool keep_means(const BlockRow blocks) {
  bool has_overflowed = false;
  for (int n = 0; n < blocks.count; n++) {
    std::int16_t* block = block_of(blocks, n);
    const int mean = (block[0] * blocks.quantisers[0] + 4) >> 3;
    has_overflowed |= mean < -512 || mean > 511;  // libjpeg keeps only 10 bits of it
    blocks.pixels[n] = static_cast<std::uint8_t>(clamp(mean + 128, 0, 255));
    // Compilers clear a longer run with a string instruction, which is slow to start.
    for (int at = 0; at < 64; at += 16) std::memset(block + at, 0, 16 * sizeof *block);
  }
  return !has_overflowed;
}

void upsample(const std::uint8_t* nearer, const std::uint8_t* farther, int count, Rounding rounding,
              std::uint8_t* out) {
  const auto column = [&](int x) { return smooth(nearer[x], farther[x]); };
  for (int x = 0; x < count; x++) {
    out[2 * x] = static_cast<std::uint8_t>((smooth(column(x), column(x - 1)) + rounding.even) >> 4);
    out[2 * x + 1] =
        static_cast<std::uint8_t>((smooth(column(x), column(x + 1)) + rounding.odd) >> 4);
  }
}

void row_to_rgb(std::uint8_t* y_r, std::uint8_t* cb_g, std::uint8_t* cr_b, int count) {
  for (int x = 0; x < count; x++) {
    const int luma = y_r[x], cb = cb_g[x] - 128, cr = cr_b[x] - 128;
    y_r[x] = static_cast<std::uint8_t>(add_chroma(luma, kRedFromCr * cr));
    cb_g[x] = static_cast<std::uint8_t>(add_chroma(luma, kGreenFromCb * cb + kGreenFromCr * cr));
    cr_b[x] = static_cast<std::uint8_t>(add_chroma(luma, kBlueFromCb * cb));
  }
}

void to_rgb(const Planes& image) { by_rows(image, row_to_rgb); }

}  // namespace

bool reduced_dct_portable(const BlockRow& blocks, int side) {
  return side == 4 ? inverse_dct<4, reduced_pass<4>>(blocks)
                   : inverse_dct<2, reduced_pass<2>>(blocks);
}

bool transform_blocks(const Kernels& kernels, const BlockRow& blocks, int side) {
  if (side == 8) return kernels.inverse_dct(blocks);
  return side == 1 ? keep_means(blocks) : kernels.reduced_dct(blocks, side);
}

int run_lanes_portable(Lanes& lanes) { return run_lanes(lanes); }
int run_pair_portable(Lanes& lanes, int first, int second) {
  return run_pair(lanes, first, second);
}
int run_scanner_portable(Scanner& scanner) { return run_scanner(scanner); }

bool run_band_portable(Band& band, std::uint64_t* masks, std::int16_t* blocks, int count) {
  return run_band(band, masks, blocks, count);
}

const Kernels kPortable{unstuff,
                        nullptr,
                        nullptr,
                        0,
                        run_lanes_portable,
                        run_pair_portable,
                        run_scanner_portable,
                        run_band_portable,
                        inverse_dct<8, inverse_dct8>,
                        reduced_dct_portable,
                        upsample,
                        to_rgb};

}  // namespace rf::jpeg
