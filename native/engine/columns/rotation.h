// Reconciles an image's EXIF orientation with the picture that its boxes or its mask describe.
#pragma once

#include "engine/image.h"
#include "engine/value.h"

namespace rf::engine {

plan::Size stored_size(const codecs::ImageInfo& info);
plan::Size upright_size(const codecs::ImageInfo& info);

// Whether an annotation that declares this size is of the upright picture, if the size tells.
std::optional<bool> is_upright_by_size(plan::Size declared, const codecs::ImageInfo& info);

// What an annotation says of the picture that it describes.
struct Evidence {
  std::optional<bool> is_upright;
  bool fits_both = false;  // it declares a size, which the rotation keeps
};

// Decides which picture the annotation describes and which is shown, for an image that has a
// header. Without evidence the annotation describes the upright picture, unless `exif` is `ignore`.
// Returns an empty plan of the first picture's size, or one that turns it into the second.
plan::Plan settle_rotation(Image& image, Evidence evidence, std::vector<Issue>& issues);

// The orientation that undoes another.
inline int inverse_of(int orientation) {
  return orientation == 6 ? 8 : orientation == 8 ? 6 : orientation;
}

}  // namespace rf::engine
