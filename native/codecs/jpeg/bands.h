// The AC scans of a progressive JPEG, each of which holds a band of one component's coefficients.
//
// A block has a mask of its coefficients that are not zero, in the order of the scan. The mask is
// all that a later scan needs to find its way, so a block outside the crop keeps nothing else.
#pragma once

#include "codecs/jpeg/lanes.h"
#include "codecs/jpeg/zigzag.h"

#if defined(__BMI2__)
#include <immintrin.h>
#endif

namespace rf::jpeg {

// No block takes more bits, so a reader that checks after each needs no more padding.
constexpr std::size_t kMaxBlockBytes = 64 * 32 / 8 + 32;

// Every scan has codes of its own, so this look-up is small, and quick to build.
struct Words {
  static constexpr int kBits = 10;
  std::uint16_t lookup[1 << kBits];  // length + 256 * meaning, or 0
  Code code;
};

// The entry for the word at the top of `bits`, of any length; 0 if the code has no such word.
[[nodiscard]] unsigned search(const Words& words, std::uint64_t bits) noexcept;

RF_INLINE unsigned word_at(const Words& words, std::uint64_t bits) {
  const unsigned word = words.lookup[bits >> (64 - Words::kBits)];
  return RF_UNLIKELY(!word) ? search(words, bits) : word;
}

// The top `count` of them, from 0 to 63.
RF_INLINE std::uint64_t top_bits(std::uint64_t bits, unsigned count) {
  return bits >> 1 >> (63 - count);
}

// The number in the top `size` bits, which is negative if the first of them is 0.
RF_INLINE int signed_value(std::uint64_t bits, unsigned size) {
  const int value = static_cast<int>(top_bits(bits, size));
  return value - (((1 << size) - 1) & (static_cast<int>(bits >> 63) - 1));
}

RF_INLINE unsigned ones_in(std::uint64_t word) {
#if defined(__POPCNT__) || (defined(__aarch64__) && defined(__GNUC__))
  return static_cast<unsigned>(__builtin_popcountll(word));
#else
  word -= word >> 1 & 0x5555555555555555;
  word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
  return static_cast<unsigned>(((word + (word >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >>
                               56);
#endif
}

// Only the set bit that has `rank` others below it; 0 if there is none.
RF_INLINE std::uint64_t one_of(std::uint64_t word, unsigned rank) {
#if defined(__BMI2__)
  return _pdep_u64(std::uint64_t{1} << rank, word);
#else
  while (rank--) word &= word - 1;
  return word & (0 - word);
#endif
}

// A scan under way, between two restart markers.
struct Band {
  const std::uint8_t* stream;  // unstuffed, with kMaxBlockBytes to spare
  std::uint32_t bit, end;
  unsigned first, last, low_bit;
  bool refines;
  unsigned idle_blocks;  // those to come that gain no coefficient
  const Words* words;
};

// After the word that ends a block. Gives the bits that it took.
RF_INLINE unsigned start_idling(Band& band, std::uint64_t bits, unsigned zeros) {
  band.idle_blocks = (1u << zeros) - 1 + static_cast<unsigned>(top_bits(bits, zeros));
  return zeros;
}

template <bool Keeps>
RF_INLINE bool start_block(Band& band, std::uint64_t& mask, std::int16_t* block) {
  if (band.idle_blocks) {
    band.idle_blocks--;
    return true;
  }
  for (unsigned k = band.first; k <= band.last; k++) {
    const std::uint64_t bits = peek(band.stream, band.bit);
    const unsigned word = word_at(*band.words, bits);
    const unsigned length = word & 255, size = word >> 8 & 15, zeros = word >> 12;
    band.bit += length + size;
    k += zeros;
    if (!size) {
      if (zeros == 15) continue;
      band.bit += start_idling(band, bits << length, zeros);
      return word != 0;
    }
    if (RF_UNLIKELY(k > band.last || size + band.low_bit > 15)) return false;
    mask |= std::uint64_t{1} << k;
    if (Keeps) {
      const int value = signed_value(bits << length, size) * (1 << band.low_bit);
      block[kPlaces[k]] = static_cast<std::int16_t>(value);
    }
  }
  return true;
}

// Each coefficient that is not zero gains a bit. Those bits lie between the words, which place the
// coefficients that are new.
template <bool Keeps>
RF_INLINE bool refine_block(Band& band, std::uint64_t& mask, std::int16_t* block) {
  const std::uint64_t inside = ~std::uint64_t{0} >> (63 - band.last) >> band.first << band.first;
  const std::uint64_t old = mask & inside;
  const int one = 1 << band.low_bit;
  std::uint64_t ahead = inside, gained = 0;
  const auto pass = [&](std::uint64_t places) {
    unsigned count = ones_in(old & places);
    if (Keeps && RF_UNLIKELY(count > 32)) {  // a peek holds 57
      gained = gained << 32 | top_bits(peek(band.stream, band.bit), 32);
      band.bit += 32;
      count -= 32;
    }
    if (Keeps) gained = gained << count | top_bits(peek(band.stream, band.bit), count);
    band.bit += count;
  };
  if (band.idle_blocks) {
    band.idle_blocks--;
  } else {
    while (ahead) {
      const std::uint64_t bits = peek(band.stream, band.bit);
      const unsigned word = word_at(*band.words, bits);
      const unsigned length = word & 255, size = word >> 8 & 15, zeros = word >> 12;
      band.bit += length + size;
      if (!size && zeros != 15) {
        if (!word) return false;
        band.bit += start_idling(band, bits << length, zeros);
        break;
      }
      const std::uint64_t place = one_of(ahead & ~old, zeros);
      if (RF_UNLIKELY(!place || size > 1)) return false;
      pass(ahead & (place - 1));
      ahead &= 0 - 2 * place;
      mask |= place * size;
      if (Keeps) {
        block[kPlaces[trailing_zeros(place)]] =
            static_cast<std::int16_t>(signed_value(bits << length, size) * one);
      }
    }
  }
  pass(ahead);
  if (Keeps && gained) {
    gained <<= 64 - ones_in(old);
    for (std::uint64_t rest = old; rest; rest &= rest - 1, gained <<= 1) {
      std::int16_t& value = block[kPlaces[trailing_zeros(rest)]];
      const int step = static_cast<int>(gained >> 63) << band.low_bit, sign = -(value < 0);
      value = static_cast<std::int16_t>(value + ((step ^ sign) - sign));
    }
  }
  return true;
}

template <bool Refines, bool Keeps>
RF_INLINE bool run_blocks(Band& shared, std::uint64_t* masks, std::int16_t* blocks, int count) {
  Band band = shared;  // a copy, which the stores cannot alias
  for (int n = 0; n < count; n++) {
    std::uint64_t mask = masks[n];
    std::int16_t* block = Keeps ? blocks + 64 * n : nullptr;
    const bool is_valid =
        Refines ? refine_block<Keeps>(band, mask, block) : start_block<Keeps>(band, mask, block);
    if (!is_valid || band.bit > band.end) return false;
    masks[n] = mask;
  }
  shared = band;
  return true;
}

// Decodes `count` blocks that lie side by side. With no `blocks` it keeps only their masks. False
// if the scan breaks the rules.
RF_INLINE bool run_band(Band& band, std::uint64_t* masks, std::int16_t* blocks, int count) {
  if (band.refines) {
    return blocks ? run_blocks<true, true>(band, masks, blocks, count)
                  : run_blocks<true, false>(band, masks, blocks, count);
  }
  return blocks ? run_blocks<false, true>(band, masks, blocks, count)
                : run_blocks<false, false>(band, masks, blocks, count);
}

}  // namespace rf::jpeg
