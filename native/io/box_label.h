// MXNet's detection label, where it needs no repair. `recfeed._sources.recordio.box_labels` reads
// any other.
#pragma once

#include <vector>

#include "core/base.h"

namespace rf::io {

// The columns of `recfeed.Boxes`.
struct BoxColumns {
  std::vector<float> corners;
  std::vector<std::int64_t> labels;
  std::vector<std::uint8_t> difficult, crowd;
};

// Appends the boxes, in pixels, if the label is laid out rightly, each class is below
// `class_count`, and each box is a sound one in fractions of the image. Otherwise appends nothing.
[[nodiscard]] bool read_box_label(Bytes label, int height, int width, double class_count,
                                  BoxColumns& out);

}  // namespace rf::io
