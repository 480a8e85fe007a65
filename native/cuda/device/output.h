// The stages that write into the batch's arrays, and mix their images.
#pragma once

#include "cuda/device/colour.h"
#include "kernels/mix/arithmetic.h"

namespace rf::cuda {

using output::Dtype;

static inline int bytes_of(Dtype dtype) {
  return dtype == Dtype::uint8 ? 1 : dtype == Dtype::float32 ? 4 : 2;
}

// An array of any dtype, whose values are seen as their bits.
struct Values {
  Byte* first;
  Dtype dtype;

  unsigned get(long long index) const {
    if (dtype == Dtype::uint8) return first[index];
    if (dtype == Dtype::float32) return reinterpret_cast<unsigned*>(first)[index];
    return reinterpret_cast<unsigned short*>(first)[index];
  }

  void set(long long index, unsigned bits) const {
    if (dtype == Dtype::uint8) {
      first[index] = static_cast<Byte>(bits);
    } else if (dtype == Dtype::float32) {
      reinterpret_cast<unsigned*>(first)[index] = bits;
    } else {
      reinterpret_cast<unsigned short*>(first)[index] = static_cast<unsigned short>(bits);
    }
  }

  float widened(unsigned bits) const {
    if (dtype == Dtype::uint8) return static_cast<float>(bits);
    if (dtype == Dtype::float16) return mix::from_float16(bits);
    return float_of(dtype == Dtype::float32 ? bits : bits << 16);
  }

  unsigned narrowed(float value) const {
    if (dtype == Dtype::uint8) return mix::level_of(value);
    if (dtype == Dtype::float16) return output::to_float16(bits_of(value));
    return dtype == Dtype::float32 ? bits_of(value) : output::to_bfloat16(bits_of(value));
  }
};

static inline Values values_of(const Share& share, const Target& target) {
  Byte* array = *reinterpret_cast<Byte**>(share.whole_upload + target.address);
  return {array + target.first * bytes_of(target.dtype), target.dtype};
}

static inline long long index_in(const Target& target, int channel, int y, int x) {
  return channel * target.channel_step + static_cast<long long>(y) * target.row_step +
         x * target.pixel_step;
}

static inline void run_write(const Share& share) {
  const Writing writing = share.stage.writing;
  const int channels = share.stage.channels;
  const Image in = share.image(share.stage.in);
  const Values out = values_of(share, writing.target);
  share.each_place([&](int y, int x) {
    const Pixel pixel = in(y, x);
    RF_UNROLL
    for (int c = 0; c < 4; c++) {
      if (c >= channels) continue;
      const Byte level = level_in(pixel, c);
      out.set(index_in(writing.target, c, y, x),
              out.dtype == Dtype::uint8
                  ? level
                  : out.narrowed(output::scaled(level, writing.scale[c], writing.bias[c])));
    }
  });
}

static inline void run_patch(const Share& share) {
  const Writing& writing = share.stage.writing;
  const Area area = writing.area;
  const Values out = values_of(share, writing.target);
  share.each_place([&](int y, int x) {
    const int row = area.top + (writing.mirrored_y ? area.height - 1 - y : y);
    const int column = area.left + (writing.mirrored_x ? area.width - 1 - x : x);
    for (int c = 0; c < share.stage.channels; c++) {
      const float scale = writing.scale[c];
      // With no scale the host repeats the first row, which shows in the sign of a zero.
      const float noise = noise_in(area, writing.key, c, scale != 0 ? y : 0, x);
      out.set(index_in(writing.target, c, row, column),
              out.narrowed(noise * scale + writing.bias[c]));
    }
  });
}

// A picture that the host has rendered, which is all of its part of the upload.
static inline void run_copy(const Share& share) {
  const Target target = share.stage.writing.target;
  const int channels = share.stage.channels, width = share.stage.width;
  const bool interleaved = target.channel_step == 1;
  const int step = interleaved ? channels : 1;
  const Target source{0, 0, interleaved ? 1 : share.stage.items, width * step, step, target.dtype};
  const Values in{share.upload, target.dtype}, out = values_of(share, target);
  share.each_place([&](int y, int x) {
    for (int c = 0; c < channels; c++) {
      out.set(index_in(target, c, y, x), in.get(index_in(source, c, y, x)));
    }
  });
}

// An item is a value.
static inline void run_clear(const Share& share) {
  const Values out = values_of(share, share.stage.writing.target);
  share.each_item([&](unsigned item) { out.set(item, 0); });
}

// An item is a value of an image. One thread takes it through the whole batch, and so can mix in
// place: each becomes `mixed(values, own, other)`, where the other is that of the image before.
template <class Function>
static inline void mix_with_previous(const Share& share, Function mixed) {
  const Mixing mixing = share.stage.mixing;
  const Values values = values_of(share, mixing.target);
  share.each_place([&](int line, int x) {
    long long index = index_in(mixing.target, line / mixing.lines, line % mixing.lines, 0) + x;
    unsigned other = values.get(index + (mixing.images - 1) * mixing.image_step);
    for (int image = 0; image < mixing.images; image++, index += mixing.image_step) {
      const unsigned own = values.get(index);
      values.set(index, mixed(values, own, other));
      other = own;
    }
  });
}

static inline void run_blend(const Share& share) {
  const float own_share = share.stage.mixing.own_share;
  const float other_share = share.stage.mixing.other_share;
  mix_with_previous(share, [&](const Values& values, unsigned own, unsigned other) {
    return values.narrowed(
        mix::blended(values.widened(own), values.widened(other), own_share, other_share));
  });
}

static inline void run_paste(const Share& share) {
  mix_with_previous(share, [](const Values&, unsigned, unsigned other) { return other; });
}

}  // namespace rf::cuda
