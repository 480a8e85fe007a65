// What the host tells the kernels. A picture is made in stages, and each stage is a number of items
// that do not depend on each other.
//
// The headers of this folder compile under NVRTC, which has no standard library, and as host C++.
// The host works out every size and offset from a plan that it has checked. Only the bits of a scan
// and its checkpoints' predictors reach a kernel unchecked.
#pragma once

#include "kernels/colour/arithmetic.h"
#include "kernels/filter/arithmetic.h"
#include "kernels/output/arithmetic.h"
#include "kernels/resample/arithmetic.h"
#include "kernels/warp/arithmetic.h"

namespace rf::cuda {

using Byte = unsigned char;
using Offset = unsigned long long;
// Channel c is byte c. The bytes after the last channel mean nothing.
using Pixel = unsigned;

enum class Kernel { pixels, segments };
constexpr unsigned kPixelThreads = 256, kSegmentThreads = 32;  // of a block

// clang-format off
#define RF_STAGES(X)                                                                       \
  X(lookups) X(ycbcr) X(unpack)                                                            \
  X(gather) X(resample) X(warp) X(overlay)                                                 \
  X(premultiply) X(unpremultiply) X(convert) X(look_up) X(saturate) X(turn_hue) X(erase)   \
  X(adjust_hsv) X(permute) X(sum) X(histogram) X(contrast) X(autocontrast) X(equalize)     \
  X(sharpen) X(blur_down) X(blur_across) X(box)                                            \
  X(write) X(patch) X(copy) X(clear) X(blend) X(paste)
// clang-format on

// `decode` has a kernel of its own, since it needs far more registers.
#define RF_KIND(name) name,
enum class Kind { RF_STAGES(RF_KIND) decode };
#undef RF_KIND

// Pixels in a picture's scratch memory. Crops, mirrors and transposing change only this.
struct View {
  int first, down, across;
  int height, width;
};

struct Area {
  int top, left, height, width;
};

// Below, a field that ends in `_at` is an offset in the picture's part of the upload, and one that
// ends in `_in_scratch` an offset in its scratch memory. Both count bytes.

constexpr int kLookupBits = 10, kLookupSize = 1 << kLookupBits;
constexpr int kSegmentMcus = 8;

// The fields are those of jpeg::Code.
struct Code {
  unsigned short limit[16];
  int to_index[16];
  Byte meanings[256];
};

// Positions count bits in the picture's stream, which has no stuffed zeros and no markers.
struct Segment {
  unsigned bit, goal_bit;
  short dc[3], goal_dc[3];
};

// The planes that a rectangle of MCUs decodes to: luma, then each chroma plane.
struct Frame {
  int luma_x, luma_y;
  Area mcus;
  unsigned luma_in_scratch, chroma_in_scratch, chroma_bytes;
};

struct Scan {
  Frame frame;
  int mcus_x, mcu_count, restart_mcus;
  unsigned dc_codes, ac_codes;  // byte c is the number of component c's code
  unsigned codes_at, lookups_in_scratch, quantisers_at, segments_at, stream_at, last_word;
  Offset damage_flag;  // in the whole upload: a byte to set if the host must draw the picture
};

struct Upsampling {
  Frame frame;
  int top, left;      // of the wanted pixels among those decoded
  int rows, columns;  // the chroma samples that lie inside the picture
  bool smooths;
};

struct Gathering {
  unsigned rows_at, columns_at;
  Pixel fill;
};

struct Resampling {
  unsigned first_at, count_at, weights_at;
  int pitch;
  bool goes_down;
};

struct Warping {
  warp::Matrix matrix;
  resample::Filter filter;
  Pixel fill;
  int in_top, in_left, out_top, out_left;  // where the views lie in their whole images
  bool is_affine;
};

struct Overlaying {
  float opacity;
  bool has_stencil;
  unsigned stencil_at;  // a byte for each item: whether to draw it
};

struct Recolouring {
  unsigned tables_at;   // 256 levels for each colour
  unsigned tallies_at;  // zeros: one long sum, or 256 counts for each colour
  Offset pixels;        // how many were tallied
  float factor;
  int amount;  // the new number of channels, the steps of hue, or a channel in each byte
};

struct Erasing {
  Area whole;  // the erased rectangle, seen from the stage's view, which it covers
  unsigned key;
  Pixel fill;
};

struct Filtering {
  int top, left;  // of the output in the input
  float factor;
  int radius;
  unsigned weights_at, inputs_at, floats_in_scratch;
  filter::Box box;
  bool goes_down;
};

// A picture's place in one of the batch's arrays. Steps count values.
struct Target {
  Offset address;  // in the whole upload: where the array's address is
  long long first, channel_step;
  int row_step, pixel_step;
  output::Dtype dtype;
};

struct Writing {
  Target target;
  float scale[4], bias[4];
  Area area;  // of a patch
  unsigned key;
  bool mirrored_x, mirrored_y;
};

struct Mixing {
  Target target;
  long long image_step;
  int images, lines;  // `lines` of each channel, or of all if they are interleaved
  float own_share, other_share;
};

struct Stage {
  Kind kind;
  unsigned items, repeats;  // each thread takes up to `repeats` items
  int width;                // items are pixels, row by row, unless the stage says otherwise
  int channels;
  View in, out;
  Offset upload, scratch;  // where the picture's parts begin
  union {
    Scan scan;
    Upsampling upsampling;
    unsigned levels_at;
    Gathering gathering;
    Resampling resampling;
    Warping warping;
    Overlaying overlaying;
    colour::HsvGains gains;
    Recolouring recolouring;
    Erasing erasing;
    Filtering filtering;
    Writing writing;
    Mixing mixing;
  };
};

}  // namespace rf::cuda
