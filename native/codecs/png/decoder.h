// Decodes a region of a PNG to its stored samples. It stops after the region's last row, and with a
// seek table starts near its first.
#pragma once

#include <functional>

#include "codecs/png/header.h"
#include "codecs/png/table.h"
#include "core/buffer.h"

namespace rf::png {

// Whether the file is long enough to gain from a seek table, and can have one.
bool takes_table(const Header& header);
// Whether such regions save enough to pay for building and keeping the table.
inline bool gains_from_table(const Header& header, Rect region) {
  return 4 * region.height < header.height && takes_table(header);
}

// For one thread at a time. Methods may throw std::bad_alloc. A region lies inside the image, and a
// table may be empty. The result is `irregular` for a damaged stream or a wrong CRC, which Pillow
// must judge, and `bad_table` if the table may be to blame.
class RegionDecoder {
 public:
  // Gets the number of a row of the region, and its samples: `header.bands` for each pixel, each in
  // a byte or, with 16 bits, in two with the high one first. kSlack more bytes can be read.
  using RowHandler = std::function<void(int row, const std::uint8_t* samples)>;

  explicit RegionDecoder(Isa isa) : isa_(isa) {}

  // Goes through the whole image, which `takes_table`, and appends its table.
  [[nodiscard]] Status build_table(const Header& header, std::vector<std::uint8_t>& table);

  // Samples are as they are stored: a palette's indices, and levels that are not scaled.
  [[nodiscard]] Status decode_rows(const Header& header, Bytes table, Rect region,
                                   const RowHandler& handle);

  // The same samples as height x width x bands, of uint8 or uint16. `stride` is in bytes.
  [[nodiscard]] Status decode_samples(const Header& header, Bytes table, Rect region,
                                      std::uint8_t* out, std::ptrdiff_t stride);

  void trim() noexcept {
    rows_.trim();
    samples_.trim();
  }

 private:
  Status decode_interlaced(const Header& header, Rect region, const RowHandler& handle);

  Isa isa_;
  Buffer rows_, samples_;
};

}  // namespace rf::png
