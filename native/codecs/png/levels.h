// Turns a PNG's samples into planes of 8-bit levels, with Pillow's results.
#pragma once

#include "codecs/png/decoder.h"
#include "core/planes.h"

namespace rf::png {

// 1 for grey, 3 for colours, and 4 with any kind of transparency.
int channels_of(const Header& header);

// False for a transparent level that is not one of 8 or 16 bits, which is left to Pillow.
bool has_levels(const Header& header);

// Fills `out`, which has the region's size. Of 16 bits it keeps the highest 8.
[[nodiscard]] Status decode_levels(RegionDecoder& decoder, const Header& header, Bytes table,
                                   Rect region, Isa isa, const Planes& out);

// Quick proofs that a whole picture passes the rules in `recfeed._sources.alpha` and `depth`. One
// that fails them may still pass there.
bool is_visible_without_alpha(const Planes& image);
bool uses_highest_bits(const Planes& image);

}  // namespace rf::png
