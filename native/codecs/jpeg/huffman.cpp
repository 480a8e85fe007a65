#include "codecs/jpeg/huffman.h"

#include <algorithm>
#include <utility>

namespace rf::jpeg {
namespace {

Symbol make_symbol(bool dc, unsigned meaning, unsigned word, unsigned length, bool positive) {
  const unsigned size = meaning & 15, zeros = meaning >> 4;
  const unsigned run = dc ? 0 : size == 0 && zeros != 15 ? 63 : zeros;
  const unsigned offset = 0u - (word << size) - (positive ? 0 : (1u << size) - 1);
  return (length + size) | run << 8 | offset << 16;
}

void build(Bytes definition, bool dc, Code& code, Symbol* lookup) {
  define(definition, dc, code);
  Symbol* out = lookup;
  unsigned word = 0, index = 0;
  for (unsigned length = 1; length <= 16; length++, word <<= 1) {
    const unsigned count = definition.data[length - 1];
    for (unsigned i = 0; length <= kLookupBits && i < count; i++) {
      const unsigned meaning = definition.data[16 + index + i], size = meaning & 15;
      const unsigned span = 1u << (kLookupBits - length);
      if (length + size > kQuickBits || (size && span == 1)) {
        out = std::fill_n(out, span, 0);
      } else {
        out = std::fill_n(out, span / 2, make_symbol(dc, meaning, word + i, length, false));
        out = std::fill_n(out, span - span / 2, make_symbol(dc, meaning, word + i, length, true));
      }
    }
    word += count;
    index += count;
  }
  std::fill(out, lookup + kLookupSize, 0);
}

// Components that name the same table share a slot, which keeps the look-ups in the fastest cache.
int load(const Header& header, int component, bool dc, Codes& codes) {
  const auto definition_of = [&](int c) {
    return dc ? header.component[c].dc_codes : header.component[c].ac_codes;
  };
  const Bytes definition = definition_of(component);
  int first = 0;
  while (definition_of(first).data != definition.data) first++;
  const int slot = 2 * first + !dc;
  Code& code = codes.code[slot];
  if (code.definition_size != definition.size ||
      std::memcmp(code.definition, definition.data, definition.size) != 0) {
    build(definition, dc, code, codes.lookup + slot * kLookupSize);
    codes.version[slot]++;
  }
  return slot;
}

// Puts the symbol `first` before each of some strides, where the two can be taken at once.
void extend(Stride first, const Stride* __restrict rests, const Stride* __restrict rest_leads,
            std::size_t count, Stride* __restrict strides, Stride* __restrict leads) {
  const auto lead = static_cast<std::int16_t>(run_of(first) + 1);
  const auto most_lead = static_cast<std::int16_t>(kMaxLead - lead);
  const auto most_bits = static_cast<std::int16_t>(kQuickBits - length_of(first));
  for (std::size_t i = 0; i < count; i++) {
    const Stride joins =
        -((rests[i] != 0) & (static_cast<std::int16_t>(rest_leads[i]) <= most_lead) &
          (static_cast<std::int16_t>(length_of(rests[i])) <= most_bits));
    strides[i] = first + ((rests[i] + 0x100) & joins);
    leads[i] = (lead + rest_leads[i]) & joins;
  }
}

void build_doubles(const Symbol* symbols, Symbol* doubles, Lead* leads) {
  std::uint16_t repeats[kLookupSize];  // how many entries from each on are the same
  repeats[kLookupSize - 1] = 1;
  for (int i = kLookupSize - 2; i >= 0; i--)
    repeats[i] = symbols[i] == symbols[i + 1] ? repeats[i + 1] + 1 : 1;
  for (unsigned index = 0; index < kLookupSize; index++) {
    const Symbol first = doubles[index] = symbols[index];
    const unsigned length = length_of(first), passed = run_of(first) + 1;
    leads[index] = {};
    if (!first || length >= kLookupBits || passed > kMaxLead) continue;
    const unsigned rest = (index << length) % kLookupSize;
    const Symbol second = symbols[rest];
    const int value = value_of(first, std::uint64_t{index} << (64 - kLookupBits));
    // The second counts only if the bits that are not known make no difference to it.
    if (!second || repeats[rest] < 1u << length || length + length_of(second) > kQuickBits ||
        value != static_cast<std::int8_t>(value)) {
      continue;
    }
    const unsigned first_bits = index >> (kLookupBits - length) << length_of(second);
    doubles[index] = second + length + (passed << 8) - (first_bits << 16);
    leads[index] = {static_cast<std::uint8_t>(passed - 1), static_cast<std::int8_t>(value)};
  }
}

}  // namespace

void define(Bytes definition, bool dc, Code& code) noexcept {
  std::memcpy(code.definition, definition.data, definition.size);
  code.definition_size = definition.size;
  code.dc = dc;
  unsigned word = 0, index = 0;
  for (unsigned length = 1; length <= 16; length++, word <<= 1) {
    code.to_index[length - 1] = static_cast<int>(index) - static_cast<int>(word);
    word += definition.data[length - 1];
    index += definition.data[length - 1];
    code.limit[length - 1] = static_cast<std::uint16_t>(word << (16 - length));
  }
}

void load_codes(const Header& header, Codes& codes) noexcept {
  for (int c = 0; c < header.components; c++) {
    codes.dc_slot[c] = load(header, c, true, codes);
    codes.ac_slot[c] = load(header, c, false, codes);
  }
}

int layout_of(const Header& header, const Codes& codes) noexcept {
  int layout = header.mcu_blocks;
  for (int c = 0; c < header.components; c++)
    layout = layout << 8 | codes.dc_slot[c] << 4 | codes.ac_slot[c];
  return layout;
}

// A stride is a symbol and then the stride that the rest of the bits give, so the tables for fewer
// bits come first. The one for `width` bits starts at index 2^width.
void build_strides(const Symbol* symbols, Stride* out) noexcept {
  Stride strides[2 * kLookupSize], leads[2 * kLookupSize] = {};
  std::copy_n(symbols, kLookupSize, strides + kLookupSize);
  // A symbol counts only if the bits that are not known make no difference to its length or run.
  for (unsigned count = kLookupSize / 2; count; count /= 2) {
    const Stride* __restrict wider = strides + 2 * count;
    Stride* __restrict made = strides + count;
    for (std::size_t i = 0; i < count; i++)
      made[i] = wider[2 * i] == wider[2 * i + 1] ? wider[2 * i] : 0;
  }
  for (unsigned width = 1; width <= kLookupBits; width++) {
    const unsigned count = 1u << width;
    // A short symbol has a run of entries that differ only in the rest of the bits.
    for (unsigned index = count; index < 2 * count;) {
      const Stride first = strides[index];
      const auto length = static_cast<Stride>(length_of(first)),
                 lead = static_cast<Stride>(run_of(first) + 1);
      const std::size_t rests = first && length < width ? count >> length : 1;
      if (rests > 1 && lead <= kMaxLead) {
        extend(first, strides + rests, leads + rests, rests, strides + index, leads + index);
      }
      index += static_cast<unsigned>(rests);
    }
  }
  std::copy_n(strides + kLookupSize, kLookupSize, out);
}

void load_doubles(const Header& header, Codes& codes) noexcept {
  for (int c = 0; c < header.components; c++) {
    const int slot = codes.ac_slot[c], first = doubles_of(slot) * kLookupSize;
    if (std::exchange(codes.doubles_version[slot], codes.version[slot]) != codes.version[slot])
      build_doubles(codes.lookup + slot * kLookupSize, codes.lookup + first, codes.leads + first);
  }
}

Symbol search(const Code& code, std::uint64_t bits) noexcept {
  const auto top = static_cast<std::uint16_t>(bits >> 48);
  std::uint16_t shorter = 0;
  for (const std::uint16_t limit : code.limit) shorter += top >= limit;
  if (shorter == 16) return 0;
  const unsigned length = shorter + 1u, word = top >> (16 - length);
  const unsigned meaning = code.definition[16 + code.to_index[shorter] + static_cast<int>(word)];
  return make_symbol(code.dc, meaning, word, length, bits << length >> 63);
}

}  // namespace rf::jpeg
