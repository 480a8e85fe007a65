// Which look-up tables a lane needs next, in a form that vectors can use.
#pragma once

#include "codecs/jpeg/huffman.h"

namespace rf::jpeg {

// A queue is one word. Above its lowest kLookupBits it names the DC table of a block, its AC table,
// the next block's DC table and so on. Each is named by how far before the empty table it lies, so
// an exhausted queue stops a lane.
struct TableQueues {
  static constexpr std::uint32_t kBits = 3, kLength = 7, kFirst = 7 << kLookupBits;
  static_assert(kMaxCodes < 1 << kBits && kLookupBits + kBits * kLength <= 32);

  static constexpr int kToEighths = 16 - 3;  // the shift from a share of an MCU

  // For each block of an MCU, at the eighth of the MCU in which it starts.
  std::uint32_t from_block[8];
  std::uint32_t block_share;  // of an MCU, in units of 2^-16, rounded up
  std::uint32_t end;          // the count of coefficients at which lanes stop

  void lay_out(const Header& header, const Codes& codes, int mcus) {
    const int blocks = header.mcu_blocks;
    for (int block = 0; block < blocks; block++) {
      std::uint32_t queue = 0;
      for (int k = kLength - 1; k >= 0; k--) {
        const int c = header.component_of((block + k / 2) % blocks);
        queue = queue << kBits | (kMaxCodes - (k % 2 ? codes.ac_slot[c] : codes.dc_slot[c]));
      }
      from_block[8 * block / blocks] = queue << kLookupBits;
    }
    block_share = static_cast<std::uint16_t>(0xFFFF / blocks + 1);
    end = static_cast<std::uint32_t>(64 * blocks * mcus);
  }
};

}  // namespace rf::jpeg
