// What a region of a JPEG needs of the file. The decoder and the GPU path share it, so that they
// read the same bits and refuse the same tables.
#pragma once

#include "codecs/jpeg/kernels.h"
#include "core/planes.h"

namespace rf::jpeg {

// The MCUs that some pixels need. Smoothing reads the next chroma sample, which belongs to the
// neighbouring pixel.
inline Rect mcus_under(const Header& header, Rect region) {
  const auto span = [](int first, int count, int size, int sampling) {
    const int reach = sampling - 1, mcu = 8 * sampling;
    const int low = std::max(first - reach, 0) / mcu;
    return std::pair{low, std::min(first + count - 1 + reach, size - 1) / mcu - low + 1};
  };
  const auto [top, height] = span(region.top, region.height, header.height, header.luma_y);
  const auto [left, width] = span(region.left, region.width, header.width, header.luma_x);
  return {top, left, height, width};
}

// Of the subsampled chroma of those MCUs, the rows and columns that lie inside the picture.
inline Shape chroma_inside(const Header& header, Rect mcus, int reduction = 1) {
  const int side = 8 / reduction;
  const int rows = reduced(header.height, header.luma_y * reduction) - side * mcus.top;
  const int columns = reduced(header.width, 2 * reduction) - side * mcus.left;
  return {std::min(rows, side * mcus.height), std::min(columns, side * mcus.width), 2};
}

// libjpeg does not smooth rows of one or two samples, nor blocks of one.
inline bool smooths_chroma(const Header& header, int reduction = 1) {
  return header.width > 4 * reduction && reduction < 8;
}

// For coefficient `k` in the order of the scan.
inline std::int16_t quantiser(const Component& component, int k) {
  const Bytes q = component.quantisers;
  return static_cast<std::int16_t>(q.size == 64 ? q.data[k]
                                                : q.data[2 * k] << 8 | q.data[2 * k + 1]);
}

struct Segment {
  Checkpoint from, to;

  std::size_t most_bytes() const { return (to.bit >> 3) - (from.bit >> 3) + 1; }

  // Copies its bytes without stuffed zeros and restart markers, to scratch memory. In the copy it
  // starts at bit `from.bit & 7`, and ends at the bit that this returns.
  std::uint32_t copy(Bytes file, const Kernels& kernels, std::uint8_t* out) const {
    const std::size_t first = from.bit >> 3, last = to.bit >> 3;
    const std::size_t size =
        kernels.unstuff(file.data + first, last - first, file.size - first, out);
    if (to.bit & 7) out[size] = file.data[last];
    return static_cast<std::uint32_t>(8 * size) + (to.bit & 7);
  }
};

// Segment `x` of MCU row `y`. False if the table, whose size is right, puts it where none can be.
[[nodiscard]] inline bool find_segment(Bytes file, const Header& header, Bytes table, int y, int x,
                                       Segment& segment) {
  const std::size_t index = static_cast<std::size_t>(y) * segments_across(header) + x;
  segment = {load_checkpoint(table, index), load_checkpoint(table, index + 1)};
  const std::size_t first = segment.from.bit >> 3, last = segment.to.bit >> 3;
  const bool ends_inside_byte = segment.to.bit & 7;
  return first >= header.scan && segment.from.bit < segment.to.bit &&
         last + ends_inside_byte <= file.size && last - first <= kMaxSegmentBytes;
}

}  // namespace rf::jpeg
