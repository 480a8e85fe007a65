#include "engine/columns/rotation.h"

namespace rf::engine {

plan::Size stored_size(const codecs::ImageInfo& info) {
  return {info.shape.height, info.shape.width};
}

plan::Size upright_size(const codecs::ImageInfo& info) {
  return info.orientation >= 5 ? plan::Size{info.shape.width, info.shape.height}
                               : stored_size(info);
}

std::optional<bool> is_upright_by_size(plan::Size declared, const codecs::ImageInfo& info) {
  const bool fits_upright = declared == upright_size(info);
  if (fits_upright == (declared == stored_size(info))) return std::nullopt;
  return fits_upright;
}

plan::Plan settle_rotation(Image& image, Evidence evidence, std::vector<Issue>& issues) {
  const codecs::ImageInfo& info = *image.info();
  if (info.orientation == 1) return plan::Plan(stored_size(info), 1);
  const bool is_automatic = image.exif() == Exif::automatic;
  const bool is_asked_for = image.exif() != Exif::ignore;
  if (evidence.fits_both && is_automatic) {
    issues.push_back({IssueKind::assumed_upright, {static_cast<double>(info.orientation)}});
  }
  const bool described = evidence.is_upright.value_or(is_asked_for);
  const bool shown = is_automatic ? described : is_asked_for;
  plan::Plan turn(described ? upright_size(info) : stored_size(info), 1);
  image.set_upright(shown);
  if (shown != described)
    turn.turn_upright(shown ? info.orientation : inverse_of(info.orientation));
  if (described && !shown)
    issues.push_back({IssueKind::left_rotated, {turn.height(), turn.width()}});
  return turn;
}

}  // namespace rf::engine
