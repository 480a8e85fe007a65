// One thread's share of a stage, and the little that differs between a device and the host.
#pragma once

#include "cuda/device/stage.h"

#if defined(__CUDACC__)
#define RF_UNROLL _Pragma("unroll")
#else
#include <cstring>
#define RF_UNROLL
#endif

namespace rf::cuda {

#if defined(__CUDACC__)

static inline unsigned bits_of(float value) { return __float_as_uint(value); }
static inline float float_of(unsigned bits) { return __uint_as_float(bits); }
static inline unsigned big_endian(unsigned word) { return __byte_perm(word, 0, 0x0123); }

template <class T>
static inline void add_to(T& total, T amount) {
  atomicAdd(&total, amount);
}

#else

template <class To, class From>
static inline To same_bits(From value) {
  To result;
  std::memcpy(&result, &value, sizeof result);
  return result;
}

static inline unsigned bits_of(float value) { return same_bits<unsigned>(value); }
static inline float float_of(unsigned bits) { return same_bits<float>(bits); }
static inline unsigned big_endian(unsigned word) {
  return word << 24 | (word & 0xFF00) << 8 | (word >> 8 & 0xFF00) | word >> 24;
}

template <class T>
static inline void add_to(T& total, T amount) {
  total += amount;
}

#endif

static inline int lesser(int a, int b) { return a < b ? a : b; }
static inline int within(int at, int size) { return at < 0 ? 0 : lesser(at, size - 1); }

static inline Byte level_in(Pixel pixel, int channel) {
  return static_cast<Byte>(pixel >> 8 * channel);
}

static inline Pixel pixel_of(unsigned a, unsigned b, unsigned c, unsigned d) {
  return a | b << 8 | c << 16 | d << 24;
}

// From `level_of(channel)` for all four channels, which costs less than asking how many there are.
template <class Function>
static inline Pixel each_channel(Function level_of) {
  return pixel_of(level_of(0), level_of(1), level_of(2), level_of(3));
}

// The same for the colours, leaving the alpha of `pixel`.
template <class Function>
static inline Pixel each_colour(Pixel pixel, Function level_of) {
  return pixel_of(level_of(0), level_of(1), level_of(2), level_in(pixel, 3));
}

struct Image {
  Pixel* first;
  int down, across, height, width;

  Pixel& operator()(int y, int x) const { return first[y * down + x * across]; }
};

// Stages copy what they need of `stage` before they write, or each store would reload it.
struct Share {
  const Stage& stage;
  Byte *whole_upload, *upload, *scratch;
  unsigned first;  // item

  template <class T>
  T* uploaded(Offset at) const {
    return reinterpret_cast<T*>(upload + at);
  }

  template <class T>
  T* in_scratch(Offset at) const {
    return reinterpret_cast<T*>(scratch + at);
  }

  Image image(const View& view) const {
    return {in_scratch<Pixel>(0) + view.first, view.down, view.across, view.height, view.width};
  }

  // Neighbouring threads take neighbouring items, so that their accesses to memory merge.
  template <class Function>
  void each_item(Function work) const {
    const unsigned reach = first + stage.repeats * kPixelThreads;
    const unsigned end = reach < stage.items ? reach : stage.items;
    for (unsigned item = first; item < end; item += kPixelThreads) work(item);
  }

  // Calls `work(y, x)`.
  template <class Function>
  void each_place(Function work) const {
    const unsigned width = stage.width;
    each_item([&](unsigned item) {
      work(static_cast<int>(item / width), static_cast<int>(item % width));
    });
  }

  // Sets each pixel of the output to `make(y, x)`.
  template <class Function>
  void draw(Function make) const {
    const Image out = image(stage.out);
    each_place([&](int y, int x) { out(y, x) = make(y, x); });
  }

  // Replaces each pixel of the input by `changed(pixel)`.
  template <class Function>
  void change(Function changed) const {
    const Image in = image(stage.in);
    each_place([&](int y, int x) { in(y, x) = changed(in(y, x)); });
  }
};

}  // namespace rf::cuda
