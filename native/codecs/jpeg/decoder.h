// Decodes any rectangle of a JPEG, touching only the segments that it covers.
#pragma once

#include <memory>
#include <vector>

#include "codecs/jpeg/kernels.h"
#include "codecs/jpeg/progressive.h"
#include "codecs/jpeg/table_builder.h"
#include "core/planes.h"

namespace rf::jpeg {

// Holds the tables and scratch memory of one thread. Methods may throw std::bad_alloc.
class RegionDecoder {
 public:
  explicit RegionDecoder(Isa isa);

  // Appends the seek table of the scan to `table`. Gives `ok`, `cut` or `irregular`.
  [[nodiscard]] Status build_table(Bytes file, const Header& header,
                                   std::vector<std::uint8_t>& table);

  // Sets `out` to `region`, which lies inside the image, as grey (or luma) or RGB. `table` is not
  // trusted: one that does not fit gives `bad_table`, and `out` is then unspecified. A progressive
  // image takes no table, and gives `irregular` if its scans break the rules. So does any image in
  // which a block of the region overflows. With a `reduction` of 2, 4 or 8, the region is one of
  // libjpeg's picture that is so many times smaller.
  [[nodiscard]] Status decode(Bytes file, const Header& header, Bytes table, Rect region,
                              Workspace& workspace, Planes& out, bool luma_only = false,
                              int reduction = 1);

  void trim() noexcept {
    table_builder_.trim();
    progressive_.trim();
    chroma_.trim();
  }

 private:
  const Kernels& kernels_;
  std::unique_ptr<Lanes> lanes_;
  TableBuilder table_builder_;
  Progressive progressive_;
  Buffer chroma_;
};

}  // namespace rf::jpeg
