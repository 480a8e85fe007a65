// The arithmetic that makes the decoder equal to libjpeg, and so to Pillow, bit for bit.
// It includes nothing, so that a compiler with no standard library can use it.
#pragma once

namespace rf::jpeg {

// libjpeg's accurate integer IDCT multiplied out, in units of 2^-13. Outputs i and 7 - i are
// even(i) + odd(i) and even(i) - odd(i).
constexpr int kEven[4][4] = {// weights of inputs 0, 4, 2, 6
                             {8192, 8192, 10703, 4433},
                             {8192, -8192, 4433, -10704},
                             {8192, -8192, -4433, 10704},
                             {8192, 8192, -10703, -4433}};
constexpr int kOdd[4][4] = {// weights of inputs 1, 3, 5, 7
                            {11363, 9633, 6437, 2260},
                            {9633, -2259, -11362, -6436},
                            {6437, -11362, 2261, 9633},
                            {2260, -6436, 9633, -11363}};
constexpr int kColumnShift = 11, kRowShift = 18;

// The place of each frequency among the inputs above: 0, 4, 2, 6, 1, 3, 5, 7.
constexpr int kInputOrder[8] = {0, 4, 2, 5, 1, 6, 3, 7};

// Where a block keeps the coefficient of a row and column. Inputs that are multiplied and added
// as a pair lie side by side, so that the vector IDCT starts with no shuffle.
static constexpr int coefficient_place(int row, int column) {
  return kInputOrder[row] / 2 * 16 + kInputOrder[column] * 2 + kInputOrder[row] % 2;
}

static inline int clamp(int value, int low, int high) {
  return value < low ? low : value > high ? high : value;
}

// libjpeg-turbo adds the results of the column pass in 16 bits, and each of its builds overflows in
// its own way. They all agree with this decoder while the results stay within this limit. Those of
// a block that was made from 8-bit samples do, however coarse its quantisers: only damage passes
// it.
constexpr int kColumnLimit = 1 << 14;

static inline bool overflows(int result) {
  return result < -kColumnLimit || result >= kColumnLimit;
}

// One pass over eight inputs in the order above. Sums wrap and results saturate, as the vector
// instructions do.
static inline void inverse_dct8(const int (&in)[8], int shift, int (&out)[8]) {
  for (int i = 0; i < 4; i++) {
    unsigned even = 1u << (shift - 1), odd = 0;
    for (int k = 0; k < 4; k++) {
      even += static_cast<unsigned>(in[k] * kEven[i][k]);
      odd += static_cast<unsigned>(in[4 + k] * kOdd[i][k]);
    }
    out[i] = clamp(static_cast<int>(even + odd) >> shift, -32768, 32767);
    out[7 - i] = clamp(static_cast<int>(even - odd) >> shift, -32768, 32767);
  }
}

// libjpeg's IDCTs that make 4 or 2 samples of eight inputs, multiplied out in the same way. Outputs
// i and 3 - i are even(i) + odd(i) and even(i) - odd(i). The smaller one has only the outer two.
struct ReducedDct {
  int even[2][4], odd[2][4];
  int extra_shift;
};
constexpr ReducedDct kDct4{{{16384, 0, 15137, -6270}, {16384, 0, -15137, 6270}},
                           {{20995, 7373, -4926, -4176}, {8697, -17799, 11893, -1730}},
                           1};
constexpr ReducedDct kDct2{{{32768, 0, 0, 0}}, {{29692, -10426, 6967, -5906}}, 2};

// Smooth upsampling weighs the nearer sample 3 to 1, down and then across. libjpeg alternates its
// rounding between even and odd pixels, and differently for the two samplings.
struct Rounding {
  int even, odd;
};
constexpr Rounding kRounding422{4, 8}, kRounding420{8, 7};

static inline int smooth(int nearer, int farther) { return 3 * nearer + farther; }

// JFIF's colour conversion, in units of 2^-16.
constexpr int kRedFromCr = 91881, kBlueFromCb = 116130;
constexpr int kGreenFromCb = -22554, kGreenFromCr = -46802;

static inline int add_chroma(int luma, int scaled_chroma) {
  return clamp(luma + ((scaled_chroma + 32768) >> 16), 0, 255);
}

}  // namespace rf::jpeg
