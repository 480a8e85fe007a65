// The markers of a JPEG.
#pragma once

#include <vector>

#include "core/base.h"

namespace rf::jpeg {

constexpr int kMaxComponents = 3;
constexpr int kMaxMcuBlocks = 6;

// Points into the parsed bytes.
struct Component {
  Bytes dc_codes, ac_codes;  // 16 counts, then the symbols
  Bytes quantisers;          // in zigzag order: 64 bytes, or 64 big-endian words
};

struct Header {
  int height = 0, width = 0;
  int orientation = 1;  // EXIF, 1 to 8
  int components = 0;   // 1 or 3
  Component component[kMaxComponents];
  int luma_x = 1, luma_y = 1;  // luma blocks across and down one MCU
  int mcu_blocks = 0;
  int mcus_x = 0, mcus_y = 0;
  int restart_mcus = 0;         // 0: no restart markers
  std::size_t scan = 0;         // offset of the first byte of coded data
  bool is_progressive = false;  // if so, the codes and the restart interval are each `Scan`'s own

  int component_of(int block) const {
    return block < luma_x * luma_y ? 0 : block - luma_x * luma_y + 1;
  }
};

// `ok` for one interleaved, sequential, 8-bit Huffman scan of grey or of YCbCr in 4:4:4, 4:2:2 or
// 4:2:0. Everything else is `unsupported`, valid or not: judging it is left to Pillow.
[[nodiscard]] Status parse_header(Bytes file, Header& header) noexcept;

// The same for a progressive JPEG, as far as its first scan. It can have no seek table.
[[nodiscard]] Status parse_progressive_header(Bytes file, Header& header) noexcept;

// A scan of a progressive JPEG: the bits from `low_bit` up, or that bit alone if it `refines`, of
// the coefficients `first` to `last`. Those are the DC, or some of one component's AC.
struct Scan {
  int components = 0;
  int component[kMaxComponents] = {};
  Bytes codes[kMaxComponents];  // empty when it refines the DC
  int first = 0, last = 0, low_bit = 0;
  bool refines = false;
  int restart_mcus = 0;
  Bytes data;
};

// Every scan of a progressive JPEG. False unless they give each bit of each coefficient once, in
// order, and an end marker follows: libjpeg would guess at the rest. May throw std::bad_alloc.
[[nodiscard]] bool parse_scans(Bytes file, std::vector<Scan>& scans);

}  // namespace rf::jpeg
