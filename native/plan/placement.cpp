#include "plan/placement.h"

#include <cmath>

namespace rf::plan {
namespace {

double real(Side side) { return static_cast<double>(side); }

// A warp's own matrix leads from the new image to the old.
Matrix inverse(const std::vector<double>& given) {
  const bool tilts = given.size() == 8;
  const double a = given[0], b = given[1], c = given[2], d = given[3], e = given[4], f = given[5];
  const double g = tilts ? given[6] : 0, h = tilts ? given[7] : 0;
  return {e - f * h,     c * h - b,     b * f - c * e,  //
          f * g - d,     a - c * g,     c * d - a * f,  //
          d * h - e * g, b * g - a * h, a * e - b * d};
}

Matrix matrix_of(const Move& move, Size from) {
  const double height = real(move.size.height), width = real(move.size.width);
  switch (move.kind) {
    case Move::crop:
      return {1, 0, -move.given[1], 0, 1, -move.given[0], 0, 0, 1};
    case Move::pad:
      return {1, 0, move.given[0], 0, 1, move.given[1], 0, 0, 1};
    case Move::resize:
      return {width / real(from.width), 0, 0, 0, height / real(from.height), 0, 0, 0, 1};
    case Move::draft: {
      const double scale = 1 / move.given[4];
      return {scale, 0, scale * move.given[0], 0, scale, scale * move.given[1], 0, 0, 1};
    }
    case Move::mirror_x:
      return {-1, 0, width, 0, 1, 0, 0, 0, 1};
    case Move::mirror_y:
      return {1, 0, 0, 0, -1, height, 0, 0, 1};
    case Move::transpose:
      return {0, 1, 0, 1, 0, 0, 0, 0, 1};
    default:
      return inverse(move.given);
  }
}

// One axis of the result, within that of the whole image.
struct Window {
  void take(double start, Side length, Side from) {
    offset += is_mirrored ? real(from - length) - start : start;
  }

  double offset = 0;
  bool is_mirrored = false;
};

}  // namespace

Matrix matrix_of(const Plan& plan) {
  Matrix whole{1, 0, 0, 0, 1, 0, 0, 0, 1};
  Size from = plan.tracked_from();
  for (const Move& move : plan.moves) {
    const Matrix step = matrix_of(move, from), earlier = whole;
    whole = {};
    for (int at = 0; at < 9; at++) {
      for (int k = 0; k < 3; k++) whole[at] += step[at / 3 * 3 + k] * earlier[3 * k + at % 3];
    }
    from = move.size;
  }
  if (const double last = whole[8]; last != 0) {
    for (double& number : whole) number /= last;
  }
  return whole;
}

Size crop_top_left(const Plan& plan) {
  Window down, across;
  bool is_cropped = false;
  Size from = plan.tracked_from();
  for (const Move& move : plan.moves) {
    if (move.kind == Move::crop || move.kind == Move::pad) {
      const bool crops = move.kind == Move::crop;
      down.take(crops ? move.given[0] : -move.given[1], move.size.height, from.height);
      across.take(crops ? move.given[1] : -move.given[0], move.size.width, from.width);
      is_cropped = true;
    } else if (move.kind == Move::resize) {
      down.offset *= real(move.size.height) / real(from.height);
      across.offset *= real(move.size.width) / real(from.width);
    } else if (move.kind == Move::draft) {
      down.offset /= move.given[4];
      across.offset /= move.given[4];
    } else if (move.kind == Move::transpose) {
      std::swap(down, across);
    } else if (move.kind != Move::warp && is_cropped) {
      (move.kind == Move::mirror_x ? across : down).is_mirrored ^= true;
    }
    from = move.size;
  }
  return {std::llround(down.offset), std::llround(across.offset)};
}

}  // namespace rf::plan
