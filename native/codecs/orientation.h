// Reads a picture's orientation from its metadata, with the result of Pillow's `exif_transpose`.
#pragma once

#include "core/base.h"

namespace rf::codecs {

// Besides the orientations 1 to 8. A stated value outside those counts as 1.
constexpr int kNoOrientation = 0;
constexpr int kUnusualOrientation = -1;  // stored in a way that is left to Pillow

// From the first directory of a TIFF structure. `goes_on` if `tiff` is only its first part.
int exif_orientation(Bytes tiff, bool goes_on) noexcept;

// From the first `tiff:Orientation`, as an attribute or as an element. Gives 1 to 8.
int xmp_orientation(Bytes xmp) noexcept;

}  // namespace rf::codecs
