// Feeds the segments under a rectangle of MCUs to the lanes, and turns what they decode into the
// samples of each component.
#pragma once

#include "codecs/jpeg/kernels.h"

namespace rf::jpeg {

// Gives `ok`, `bad_table` if the table and the scan disagree, or `irregular` if a block overflows.
[[nodiscard]] Status decode_mcus(const Kernels& kernels, Lanes& lanes, Bytes file,
                                 const Header& header, Bytes table, Rect mcus, const Plane* planes);

}  // namespace rf::jpeg
