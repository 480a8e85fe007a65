#include "plan/steps/matrices.h"

#include <algorithm>
#include <cmath>

namespace rf::plan {
namespace {

double radians(double degrees) { return degrees * (kPi / 180); }

double to_15_places(double value) { return std::nearbyint(value * 1e15) / 1e15; }

}  // namespace

Values affine(Point centre, double degrees, Point shift, double scale, Point shear) {
  const double turn = radians(degrees);
  const double lean_x = std::tan(radians(shear.x)), lean_y = radians(shear.y);
  // Where the unit steps along x and y go, before scaling. They span an area of one.
  const Point right{std::cos(turn - lean_y) / std::cos(lean_y),
                    std::sin(turn - lean_y) / std::cos(lean_y)};
  const Point down{-right.x * lean_x - std::sin(turn), std::cos(turn) - right.y * lean_x};
  const double a = down.y / scale, b = -down.x / scale, d = -right.y / scale, e = right.x / scale;
  const Point to{centre.x + shift.x, centre.y + shift.y};
  return {a, b, centre.x - a * to.x - b * to.y, d, e, centre.y - d * to.x - e * to.y};
}

void rotate(Plan& plan, double degrees, Filter filter, const Values& fill, bool expand,
            std::optional<Point> centre) {
  degrees = std::fmod(degrees, 360);
  if (degrees < 0) degrees += 360;
  double height = plan.height(), width = plan.width();
  if (!centre && std::fmod(degrees, expand || height == width ? 90 : 180) == 0) {
    // The EXIF orientations whose undoing makes so many quarter turns.
    constexpr int kOrientations[] = {1, 8, 3, 6};
    return plan.turn_upright(kOrientations[whole(degrees / 90) % 4]);
  }
  const double c = to_15_places(std::cos(radians(degrees)));
  const double s = to_15_places(std::sin(radians(degrees)));
  const auto [x, y] = centre.value_or(Point{width / 2, height / 2});
  Point origin{s * y - c * x + x, -s * x - c * y + y};
  const auto source_of = [&](double across, double down) {
    return Point{c * across - s * down + origin.x, s * across + c * down + origin.y};
  };
  if (expand) {
    const Point p = source_of(0, 0), q = source_of(width, 0);
    const Point r = source_of(0, height), t = source_of(width, height);
    const auto [left, right] = std::minmax({p.x, q.x, r.x, t.x});
    const auto [top, bottom] = std::minmax({p.y, q.y, r.y, t.y});
    width = std::ceil(right) - std::floor(left);
    height = std::ceil(bottom) - std::floor(top);
    origin = source_of((plan.width() - width) / 2, (plan.height() - height) / 2);
  }
  plan.warp({whole(height), whole(width)}, {c, -s, origin.x, s, c, origin.y}, filter, fill);
}

Values perspective(const std::array<Point, 4>& corners, double height, double width) {
  const auto [x0, y0] = corners[0];
  const auto [x1, y1] = corners[1];
  const auto [x2, y2] = corners[2];
  const auto [x3, y3] = corners[3];
  // The map from the unit square to the corners, scaled so that its entries are whole numbers.
  const double skew_x = x0 - x1 + x2 - x3, skew_y = y0 - y1 + y2 - y3;
  const double i = (x1 - x2) * (y3 - y2) - (x3 - x2) * (y1 - y2);
  const double g = skew_x * (y3 - y2) - skew_y * (x3 - x2);
  const double h = skew_y * (x1 - x2) - skew_x * (y1 - y2);
  const double a = (x1 - x0) * i + g * x1, b = (x3 - x0) * i + h * x3, c = x0 * i;
  const double d = (y1 - y0) * i + g * y1, e = (y3 - y0) * i + h * y3, f = y0 * i;
  // Its inverse is its adjugate, up to a factor.
  const double last = a * e - b * d;
  if (last == 0 || i == 0 || i + g == 0 || i + h == 0 || i + g + h == 0) return {};
  const double across = (width - 1) / last, down = (height - 1) / last;
  Values matrix{(e * i - f * h) * across, (c * h - b * i) * across, (b * f - c * e) * across,
                (f * g - d * i) * down,   (a * i - c * g) * down,   (c * d - a * f) * down,
                (d * h - e * g) / last,   (b * g - a * h) / last};
  for (double& entry : matrix) entry = static_cast<float>(entry);  // as torchvision keeps it
  return matrix;
}

}  // namespace rf::plan
