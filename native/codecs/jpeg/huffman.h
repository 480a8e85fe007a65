// Huffman codes, as look-up tables over the next bits of a scan.
#pragma once

#include "codecs/jpeg/header.h"
#include "core/fence.h"

namespace rf::jpeg {

constexpr int kLookupBits = 11;
constexpr int kLookupSize = 1 << kLookupBits;
// The longest symbol, code and value together, that a look-up may give. Three then fit in one peek.
constexpr int kQuickBits = 18;
constexpr int kMaxSymbolBits = 16 + 15;
constexpr int kMaxCodes = 2 * kMaxComponents;

// A symbol as one word; 0 means none.
//   bits 0-7    its length in bits, code and value together
//   bits 8-15   the coefficients that it passes over (63 ends the block)
//   bits 16-31  what to add to its bits, read as a number, to get the coefficient
// The sum works because the first value bit, which is the sign, is part of the look-up.
using Symbol = std::uint32_t;

// The low half of a Symbol. It may stand for several AC symbols in a row.
using Stride = std::uint16_t;

// A stride or a double symbol passes at most this many coefficients before its last symbol. Nearer
// than that to the end of a block, where it could run into the next, symbols are taken singly.
constexpr unsigned kMaxLead = 9;

RF_INLINE unsigned length_of(Symbol symbol) { return symbol & 63; }
RF_INLINE unsigned run_of(Symbol symbol) { return symbol >> 8 & 255; }

RF_INLINE std::int16_t value_of(Symbol symbol, std::uint64_t bits) {
  return static_cast<std::int16_t>((bits >> ((0u - symbol) & 63)) + (symbol >> 16));
}

// At least 57 bits from position `bit` on, the first of them at the top.
RF_INLINE std::uint64_t peek(const std::uint8_t* stream, std::uint32_t bit) {
  return load_be64(stream + (bit >> 3)) << (bit & 7);
}

struct Code {
  std::uint8_t definition[16 + 256];  // as in the file
  std::size_t definition_size;
  std::uint16_t limit[16];  // for each length, its first unused word, moved to the top of 16 bits
  int to_index[16];         // for each length, what turns a word into an index among the symbols
  bool dc;
};

// An AC code has a second table, whose entries take two symbols at once where the look-up shows
// both. Such an entry passes the two, and gives the second's value. The first is a `Lead`.
struct Lead {
  std::uint8_t run;
  std::int8_t value;  // 0 if the entry is a single symbol
};

constexpr int kTables = kMaxCodes + 1 + kMaxComponents;
constexpr int doubles_of(int ac_slot) { return kMaxCodes + 1 + ac_slot / 2; }

// The codes of one image. Most collections share theirs, so they are rebuilt only when they change.
struct Codes {
  // One table for each code, an empty one at which a lane stops, and those of double symbols.
  Symbol lookup[kTables * kLookupSize];
  RF_FENCE(after_lookup);
  Lead leads[kTables * kLookupSize];
  RF_FENCE(after_leads);
  Code code[kMaxCodes];
  std::uint64_t version[kMaxCodes];  // counts the rebuilds of each code
  std::uint64_t doubles_version[kMaxCodes];
  int dc_slot[kMaxComponents], ac_slot[kMaxComponents];
};

// From a definition that `parse_header` has accepted.
void define(Bytes definition, bool dc, Code& code) noexcept;

// `codes` must start zeroed.
void load_codes(const Header& header, Codes& codes) noexcept;

// A number above 0 that is the same for images whose blocks use the same slots.
int layout_of(const Header& header, const Codes& codes) noexcept;

// From the look-up table of an AC code.
void build_strides(const Symbol* symbols, Stride* out) noexcept;

// Fills the tables of double symbols, unless they are up to date.
void load_doubles(const Header& header, Codes& codes) noexcept;

// The symbol at the top of `bits`, of any length; 0 if the code has no such word.
[[nodiscard]] Symbol search(const Code& code, std::uint64_t bits) noexcept;

}  // namespace rf::jpeg
