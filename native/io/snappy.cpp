#include "io/snappy.h"

#include <algorithm>
#include <vector>

namespace rf::io {
namespace {

struct Element {
  std::uint64_t length = 0;
  std::uint32_t distance = 0;  // back to what is copied, or 0 for a literal
};

// Moves `at` past the element's tag, to where a literal's bytes are.
bool read_element(Bytes stream, std::size_t& at, Element& element) {
  if (at >= stream.size) return false;
  const std::uint32_t tag = stream.data[at++], kind = tag & 3, upper = tag >> 2;
  const std::size_t width = kind ? 1u << (kind - 1) : upper < 60 ? 0 : upper - 59;
  if (width > stream.size - at) return false;
  std::uint32_t number = 0;
  for (std::size_t i = 0; i < width; i++) number |= std::uint32_t{stream.data[at++]} << 8 * i;
  if (kind == 0) {
    element = {std::uint64_t{width ? number : upper} + 1, 0};
    return true;
  }
  element =
      kind == 1 ? Element{(upper & 7) + 4, upper >> 3 << 8 | number} : Element{upper + 1, number};
  return element.distance != 0;
}

// A literal. Unpacking can start at any of its bytes up to the output position `last`.
struct Start {
  std::uint32_t first, last, length, offset;
};

}  // namespace

bool locate_in_snappy(Bytes stream, SnappyValue* values, std::size_t count) {
  if (stream.size > UINT32_MAX) return false;
  const auto narrow = [](std::uint64_t number) { return static_cast<std::uint32_t>(number); };
  const auto end_of = [&](std::size_t n) {
    return std::uint64_t{values[n].start} + values[n].size;
  };
  std::size_t at = 0;
  while (at < stream.size && stream.data[at++] & 0x80) continue;  // the length of the output
  std::vector<Start> starts;
  std::uint64_t made = 0;
  for (std::size_t ended = 0; ended < count;) {
    Element element;
    if (!read_element(stream, at, element) || made + element.length > UINT32_MAX) return false;
    if (element.distance) {
      if (element.distance > made) return false;
      const std::uint32_t source = narrow(made - element.distance);
      while (starts.back().first > source) starts.pop_back();
      starts.back().last = std::min(starts.back().last, source);
    } else {
      if (element.length > stream.size - at) return false;
      starts.push_back(
          {narrow(made), narrow(made + element.length - 1), narrow(element.length), narrow(at)});
      at += element.length;
    }
    made += element.length;
    // For now, `stored` is where the value's bytes end.
    for (; ended < count && end_of(ended) <= made; ended++) {
      if (ended && values[ended].start < end_of(ended - 1)) return false;
      values[ended].stored = narrow(element.distance ? at : at - (made - end_of(ended)));
    }
  }
  auto start = starts.begin();
  for (SnappyValue* value = values; value < values + count; value++) {
    while (start + 1 < starts.end() && start[1].first <= value->start) start++;
    const std::uint32_t into = std::min(value->start, start->last) - start->first;
    value->offset = start->offset + into;
    value->stored = value->size ? value->stored - value->offset : 0;
    value->literal = start->length - into;
    value->skip = value->size ? value->start - start->first - into : 0;
  }
  return true;
}

bool unpack_snappy(Bytes stored, SnappyPart part, std::uint8_t* out) noexcept {
  const std::uint64_t wanted = std::uint64_t{part.skip} + part.size;
  Element element{part.literal, 0};
  for (std::size_t at = 0, made = 0;;) {
    const auto length = static_cast<std::size_t>(std::min(element.length, wanted - made));
    if (!element.distance) {
      if (length > stored.size - at) return false;
      std::copy_n(stored.data + at, length, out + made);
      at += length;
    } else {
      if (element.distance > made) return false;
      // A copy may overlap its own output.
      for (std::size_t i = made; i < made + length; i++) out[i] = out[i - element.distance];
    }
    if ((made += length) == wanted) return true;
    if (!read_element(stored, at, element)) return false;
  }
}

}  // namespace rf::io
