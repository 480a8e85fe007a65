// The stages that load a picture: a JPEG, with a thread for each segment, or decoded pixels.
#pragma once

#include "codecs/jpeg/arithmetic.h"
#include "cuda/device/share.h"

namespace rf::cuda {

// The word at the top of `bits`, if it has `shortest` to `longest` bits: its length in the high
// byte and its meaning in the low. Otherwise 0.
template <int Shortest, int Longest>
static inline unsigned search(const Code& code, unsigned bits) {
  const unsigned top = bits >> 16;
  int length = Shortest;
  RF_UNROLL
  for (int i = Shortest; i <= Longest; i++) length += top >= code.limit[i - 1];
  if (length > Longest) return 0;
  const int index = code.to_index[length - 1] + static_cast<int>(top >> (16 - length));
  return length << 8 | code.meanings[index & 255];
}

// An item is an entry of a look-up table. Most photos have codes of their own, and their tables
// would be a tenth of the upload.
static inline void run_lookups(const Share& share) {
  const Code* codes = share.uploaded<Code>(share.stage.scan.codes_at);
  auto* lookups = share.in_scratch<unsigned short>(share.stage.scan.lookups_in_scratch);
  share.each_item([&](unsigned item) {
    lookups[item] = static_cast<unsigned short>(
        search<1, kLookupBits>(codes[item >> kLookupBits], item << (32 - kLookupBits)));
  });
}

// Past the end of the stream it reads the last word again.
class BitReader {
 public:
  BitReader(const unsigned* words, unsigned last_word, unsigned bit)
      : words_(words), last_word_(last_word), next_(bit / 32), ahead_(load()) {
    peek();
    drop(bit % 32);
  }

  // The next 32 bits. Up to that many may then be dropped.
  unsigned peek() {
    if (held_ <= 32) {
      window_ |= static_cast<Offset>(big_endian(ahead_)) << (32 - held_);
      held_ += 32;
      next_++;
      ahead_ = load();  // a word early, so that no symbol waits for it
    }
    return static_cast<unsigned>(window_ >> 32);
  }

  void drop(unsigned count) {
    window_ <<= count;
    held_ -= count;
  }

  unsigned position() const { return 32 * next_ - held_; }

 private:
  unsigned load() const { return words_[next_ < last_word_ ? next_ : last_word_]; }

  const unsigned* words_;
  unsigned last_word_, next_, ahead_, held_ = 0;
  Offset window_ = 0;
};

struct Symbol {
  int meaning, value;
};

// Bits that are no symbol clear `is_valid` and end the block. Going on, and not returning, keeps
// the threads of a warp together.
static inline Symbol read_symbol(BitReader& reader, const Code& code, const unsigned short* lookup,
                                 bool& is_valid) {
  const unsigned bits = reader.peek();
  unsigned entry = lookup[bits >> (32 - kLookupBits)];
  if (!entry) entry = search<kLookupBits + 1, 16>(code, bits);
  is_valid &= entry != 0;
  const unsigned length = entry >> 8, size = entry & 15;
  const int raw = static_cast<int>(bits << length >> 1 >> (31 - size)), range = 1 << size;
  reader.drop(length + size);
  return {static_cast<int>(entry & 255), raw < range / 2 ? raw - range + 1 : raw};
}

// A thread's coefficients in the order of the scan, `Step` apart. On a device they are interleaved
// with those of the block's other threads, in shared memory, but no thread touches another's.
template <int Step>
struct Block {
  short* first;

  short& operator[](int k) const { return first[k * Step]; }

  void clear() const {
    RF_UNROLL
    for (int k = 0; k < 64; k++) (*this)[k] = 0;
  }
};

// Where the scan has the coefficient of a row and column.
static constexpr int zigzag(int row, int column) {
  const int diagonal = row + column, along = diagonal % 2 ? row : column;
  if (diagonal < 8) return diagonal * (diagonal + 1) / 2 + along;
  return 64 - (15 - diagonal) * (16 - diagonal) / 2 + along - (diagonal - 7);
}

// Every index is a constant once the loops are unrolled, which keeps the arrays in registers.
// False if the block overflows.
template <int Step>
static inline bool inverse_dct(Block<Step> block, const short* quantisers, Byte* out, int stride) {
  bool has_overflowed = false;
  int rows[8][8], in[8], levels[8];
  RF_UNROLL
  for (int column = 0; column < 8; column++) {
    RF_UNROLL
    for (int row = 0; row < 8; row++) {
      const int k = zigzag(row, column);
      in[jpeg::kInputOrder[row]] = static_cast<short>(block[k] * quantisers[k]);
    }
    jpeg::inverse_dct8(in, jpeg::kColumnShift, levels);
    RF_UNROLL
    for (int y = 0; y < 8; y++) {
      rows[y][jpeg::kInputOrder[column]] = levels[y];
      has_overflowed |= jpeg::overflows(levels[y]);
    }
  }
  RF_UNROLL
  for (int y = 0; y < 8; y++) {
    jpeg::inverse_dct8(rows[y], jpeg::kRowShift, levels);
    Offset packed = 0;
    RF_UNROLL
    for (int x = 0; x < 8; x++) {
      packed |= static_cast<Offset>(jpeg::clamp(levels[x] + 128, 0, 255)) << 8 * x;
    }
    *reinterpret_cast<Offset*>(out + y * stride) = packed;
  }
  return !has_overflowed;
}

// An item is a segment. Its checks are those of jpeg::Decoder, so that both refuse the same tables.
template <int Step>
static inline void run_decode(const Share& share, Block<Step> block) {
  const Scan scan = share.stage.scan;
  const Frame frame = scan.frame;
  const int luma_blocks = frame.luma_x * frame.luma_y;
  const int mcu_blocks = luma_blocks + share.stage.channels - 1;
  const Segment& segment = share.uploaded<Segment>(scan.segments_at)[share.first];
  const int row = static_cast<int>(share.first) / share.stage.width;
  const int column = static_cast<int>(share.first) % share.stage.width;
  const int start = (frame.mcus.left / kSegmentMcus + column) * kSegmentMcus;
  const int segment_end = lesser(start + kSegmentMcus, scan.mcus_x);
  const int end = lesser(segment_end, frame.mcus.left + frame.mcus.width);
  const Code* codes = share.uploaded<Code>(scan.codes_at);
  const auto* lookups = share.in_scratch<unsigned short>(scan.lookups_in_scratch);

  BitReader reader(share.uploaded<unsigned>(scan.stream_at), scan.last_word, segment.bit);
  short luma_dc = segment.dc[0], blue_dc = segment.dc[1], red_dc = segment.dc[2];
  bool is_valid = true;
  for (int x = start; x < end; x++) {
    for (int b = 0; b < mcu_blocks; b++) {
      const int c = b < luma_blocks ? 0 : b - luma_blocks + 1;
      const int dc_code = level_in(scan.dc_codes, c), ac_code = level_in(scan.ac_codes, c);
      block.clear();
      const int step =
          read_symbol(reader, codes[dc_code], lookups + dc_code * kLookupSize, is_valid).value;
      luma_dc = static_cast<short>(luma_dc + (c == 0 ? step : 0));
      blue_dc = static_cast<short>(blue_dc + (c == 1 ? step : 0));
      red_dc = static_cast<short>(red_dc + (c == 2 ? step : 0));
      block[0] = c == 0 ? luma_dc : c == 1 ? blue_dc : red_dc;
      for (int k = 1; k < 64; k++) {
        const Symbol symbol =
            read_symbol(reader, codes[ac_code], lookups + ac_code * kLookupSize, is_valid);
        const bool ends_block = (symbol.meaning & 15) == 0 && symbol.meaning != 0xF0;
        k = lesser(k + (ends_block ? 63 : symbol.meaning >> 4), 63);
        block[k] = static_cast<short>(symbol.value);
      }
      if (x < frame.mcus.left) continue;
      const int across = c ? 1 : frame.luma_x, down = c ? 1 : frame.luma_y, inner = c ? 0 : b;
      const int stride = 8 * across * frame.mcus.width;
      const int top = 8 * (row * down + inner / 2);
      const int left = 8 * ((x - frame.mcus.left) * across + inner % 2);
      Byte* plane = share.in_scratch<Byte>(
          c ? frame.chroma_in_scratch + (c - 1) * frame.chroma_bytes : frame.luma_in_scratch);
      is_valid &= inverse_dct(block, share.uploaded<short>(scan.quantisers_at) + 64 * c,
                              plane + top * stride + left, stride);
    }
    is_valid &= reader.position() <= segment.goal_bit;
    const int done = (frame.mcus.top + row) * scan.mcus_x + x + 1;
    if (scan.restart_mcus && done % scan.restart_mcus == 0 && done < scan.mcu_count) {
      reader.peek();
      reader.drop((0u - reader.position()) % 8);
      luma_dc = blue_dc = red_dc = 0;
    }
  }
  if (end == segment_end) {
    is_valid &= reader.position() == segment.goal_bit && luma_dc == segment.goal_dc[0] &&
                blue_dc == segment.goal_dc[1] && red_dc == segment.goal_dc[2];
  }
  if (!is_valid) share.whole_upload[scan.damage_flag] = 1;
}

// The chroma at a pixel of the decoded MCUs.
static inline int chroma_at(const Upsampling& up, const Byte* plane, int y, int x) {
  const int stride = 8 * up.frame.mcus.width;
  if (up.frame.luma_x == 1) return plane[y * stride + x];
  const bool both_axes = up.frame.luma_y == 2;
  const int near_y = both_axes ? y / 2 : y, near_x = x / 2;
  if (!up.smooths) return plane[near_y * stride + near_x];
  const int far_y = both_axes ? within(near_y + (y % 2 ? 1 : -1), up.rows) : y;
  const int far_x = within(near_x + (x % 2 ? 1 : -1), up.columns);
  const auto column = [&](int at) {
    return jpeg::smooth(plane[near_y * stride + at], plane[far_y * stride + at]);
  };
  const int even = both_axes ? jpeg::kRounding420.even : jpeg::kRounding422.even;
  const int odd = both_axes ? jpeg::kRounding420.odd : jpeg::kRounding422.odd;
  return (jpeg::smooth(column(near_x), column(far_x)) + (x % 2 ? odd : even)) >> 4;
}

static inline void run_ycbcr(const Share& share) {
  const Upsampling up = share.stage.upsampling;
  const bool is_grey = share.stage.channels == 1;
  const int stride = 8 * up.frame.luma_x * up.frame.mcus.width;
  const Byte* lumas = share.in_scratch<Byte>(up.frame.luma_in_scratch);
  const Byte* blues = share.in_scratch<Byte>(up.frame.chroma_in_scratch);
  share.draw([&](int row, int column) -> Pixel {
    const int y = up.top + row, x = up.left + column, luma = lumas[y * stride + x];
    if (is_grey) return luma;
    const int cb = chroma_at(up, blues, y, x) - 128;
    const int cr = chroma_at(up, blues + up.frame.chroma_bytes, y, x) - 128;
    return pixel_of(jpeg::add_chroma(luma, jpeg::kRedFromCr * cr),
                    jpeg::add_chroma(luma, jpeg::kGreenFromCb * cb + jpeg::kGreenFromCr * cr),
                    jpeg::add_chroma(luma, jpeg::kBlueFromCb * cb), 0);
  });
}

// From interleaved levels.
static inline void run_unpack(const Share& share) {
  const int width = share.stage.width, channels = share.stage.channels;
  const Byte* first = share.uploaded<Byte>(share.stage.levels_at);
  share.draw([&](int y, int x) {
    const Byte* levels = first + (y * width + x) * channels;
    return each_channel([&](int c) { return levels[lesser(c, channels - 1)]; });
  });
}

}  // namespace rf::cuda
