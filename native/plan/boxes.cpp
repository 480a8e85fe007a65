#include "plan/boxes.h"

#include <algorithm>
#include <limits>

namespace rf::plan {
namespace {

// Less than this of a box's side, in pixels, is left only by rounding.
constexpr double kSliver = 1e-3;

Box shifted(const Box& box, double x, double y) {
  return {box.left + x, box.top + y, box.right + x, box.bottom + y, box.row};
}

// The upright box around the four corners, as in torchvision.
Box warped(const Box& box, const std::vector<double>& matrix, double height, double width) {
  const bool tilts = matrix.size() == 8;
  const double a = matrix[0], b = matrix[1], c = matrix[2], d = matrix[3], e = matrix[4];
  const double f = matrix[5], g = tilts ? matrix[6] : 0, h = tilts ? matrix[7] : 0;
  constexpr double kFar = std::numeric_limits<double>::infinity();
  Box around{kFar, kFar, -kFar, -kFar, box.row};
  int in_front = 0, behind = 0;
  for (const double y : {box.top, box.bottom}) {
    for (const double x : {box.left, box.right}) {
      // The matrix leads from the new image to the old, and its adjugate leads back.
      const double depth = (d * h - e * g) * x + (b * g - a * h) * y + (a * e - b * d);
      in_front += depth > 0;
      behind += depth < 0;
      if (depth == 0) continue;
      const double to_x = ((e - f * h) * x + (c * h - b) * y + (b * f - c * e)) / depth;
      const double to_y = ((f * g - d) * x + (a - c * g) * y + (c * d - a * f)) / depth;
      around = {std::min(around.left, to_x), std::min(around.top, to_y),
                std::max(around.right, to_x), std::max(around.bottom, to_y), box.row};
    }
  }
  const bool crosses_horizon = in_front < 4 && behind < 4;
  return crosses_horizon ? Box{0, 0, width, height, box.row} : around;
}

Box moved(const Box& box, const Move& move, Size from) {
  const auto height = static_cast<double>(move.size.height);
  const auto width = static_cast<double>(move.size.width);
  const auto cut = [&](const Box& whole) {
    return Box{std::clamp(whole.left, 0.0, width), std::clamp(whole.top, 0.0, height),
               std::clamp(whole.right, 0.0, width), std::clamp(whole.bottom, 0.0, height), box.row};
  };
  switch (move.kind) {
    case Move::crop:
      return cut(shifted(box, -move.given[1], -move.given[0]));
    case Move::pad:
      return shifted(box, move.given[0], move.given[1]);
    case Move::resize: {
      // Multiplying first keeps an edge of the image exactly on the edge.
      const auto down = static_cast<double>(from.height), across = static_cast<double>(from.width);
      return {box.left * width / across, box.top * height / down, box.right * width / across,
              box.bottom * height / down, box.row};
    }
    case Move::draft: {
      const Box at = shifted(box, move.given[0], move.given[1]);
      const double block = move.given[4];
      return cut({at.left / block, at.top / block, at.right / block, at.bottom / block, box.row});
    }
    case Move::mirror_x:
      return {width - box.right, box.top, width - box.left, box.bottom, box.row};
    case Move::mirror_y:
      return {box.left, height - box.bottom, box.right, height - box.top, box.row};
    case Move::transpose:
      return {box.top, box.left, box.bottom, box.right, box.row};
    case Move::warp:
      return cut(warped(box, move.given, height, width));
  }
  return box;
}

}  // namespace

void Boxes::follow(const Move& move, Size from) {
  for (Box& box : rows) box = moved(box, move, from);
  if (move.kind != Move::crop && move.kind != Move::warp && move.kind != Move::draft) return;
  keep([](const Box& box) {
    return box.right - box.left > kSliver && box.bottom - box.top > kSliver;
  });
}

}  // namespace rf::plan
