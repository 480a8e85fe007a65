#include "plan/plan.h"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <limits>

#include "kernels/warp/arithmetic.h"

namespace rf::plan {
namespace {

// Far above what can be rendered. It only keeps the steps' own arithmetic from overflowing.
constexpr Side kMostSide = std::numeric_limits<int>::max();

[[noreturn]] void refuse_side(double side) {
  throw Refusal("the steps would make the image " + text_of(side) +
                " pixels along one side, which cannot be done. Check the sizes in the steps, or "
                "cap them with Resize's max_size");
}

Size checked(Size size) {
  for (const Side side : {size.height, size.width}) {
    if (side < 1 || side > kMostSide) refuse_side(static_cast<double>(side));
  }
  return size;
}

template <class Numbers>
std::string listed(const Numbers& numbers) {
  std::string text;
  for (const auto number : numbers) {
    text += (text.empty() ? "" : ", ") + text_of(static_cast<double>(number));
  }
  return "(" + text + ")";
}

}  // namespace

std::string text_of(Size size) {
  return std::to_string(size.height) + " x " + std::to_string(size.width);
}

std::string text_of(double value) {
  char text[32];
  std::snprintf(text, sizeof text, "%.15g", value);
  return text;
}

Side whole(double value) {
  if (!(std::abs(value) <= static_cast<double>(kMostSide))) refuse_side(std::trunc(value));
  return static_cast<Side>(value);
}

Shape shape_of(Size size, int channels) {
  const auto side = [](Side given) {
    return static_cast<int>(std::min<Side>(given, ops::kMaxSide + 1));
  };
  return {side(size.height), side(size.width), channels};
}

void Plan::restart(Size size, int channels) {
  size_ = checked(size);
  channels_ = channels;
  scaling_.clear();
  stored_size_.reset();
  reduction_ = 1;
  overlays.clear();
  other_sample = nullptr;
  numbers.clear();
  numbers.reserve(64);
  write(Op::channels, channels);
  start_tracking();
}

void Plan::start_tracking() {
  tracked_from_ = size_;
  moves.clear();
  boxes.reset();
  largest_class_share = nullptr;
  partner_.clear();
  shares_all_ = false;
}

void Plan::pair_with(Plan start, Side scale) {
  scale_ = whole(static_cast<double>(scale));
  if (!(start.size() == scaled(size_))) throw std::invalid_argument("the partner's size differs");
  stored_size_.reset();  // a draft would move the crops
  partner_.clear();
  partner_.push_back(std::move(start));
}

Plan* Plan::sharer() {
  if (!shares_all_ || partner_.empty()) return nullptr;
  if (partner_[0].channels_ != channels_) {
    throw Refusal("T.Both was given an image of " + std::to_string(channels_) +
                  " channels and a target of " + std::to_string(partner_[0].channels_) +
                  ". Move T.Both before the step that changes the image's channels");
  }
  return &partner_[0];
}

Values Plan::scaled(Values matrix) const {
  const auto scale = static_cast<double>(scale_);
  for (const std::size_t shift : {2, 5}) matrix.at(shift) *= scale;
  for (std::size_t tilt = 6; tilt < matrix.size(); tilt++) matrix[tilt] /= scale;
  return matrix;
}

Values Plan::each(const Values& values) const {
  const auto count = static_cast<std::size_t>(channels_);
  if (values.size() == count) return values;
  if (values.size() == 1) return Values(count, values[0]);
  throw Refusal("a step has " + std::to_string(values.size()) + " values, " + listed(values) +
                ", for an image of " + std::to_string(count) +
                " channels. Give one value, or one for each channel");
}

void Plan::note(Move move, Filter filter) {
  if (move.kind != Move::crop && sharer()) {
    throw Refusal(
        "T.Both holds a step that moves pixels. Take that step out of T.Both, since the target "
        "image moves with the first image anyway");
  }
  for (Plan& other : partner_) {
    if (move.kind == Move::resize) other.resize(scaled(move.size), filter);
    if (move.kind == Move::warp) other.warp(scaled(move.size), scaled(move.given), filter, {0});
  }
  track(std::move(move));
}

void Plan::track(Move move) {
  if (move.kind == Move::warp && move.given.size() != 6 && move.given.size() != 8) {
    throw std::invalid_argument("a matrix has 6 or 8 numbers");
  }
  checked(move.size);
  if (boxes) boxes->follow(move, size_);
  size_ = move.size;
  moves.push_back(std::move(move));
}

void Plan::repeat(const Move& move, const Values& fill) {
  const auto given = [&](std::size_t at) { return whole(move.given.at(at)); };
  switch (move.kind) {
    case Move::crop:
      return crop(given(0), given(1), move.size);
    case Move::pad:
      return pad({given(0), given(1), given(2), given(3)}, static_cast<Padding>(given(4)), fill);
    case Move::resize:
      return resize(move.size, Filter::nearest);
    case Move::draft:
      pad({given(0), given(1), given(2), given(3)}, Padding::edge, fill);
      return resize(move.size, Filter::nearest);
    case Move::warp:
      return warp(move.size, move.given, Filter::nearest, fill);
    case Move::mirror_x:
      return mirror_x();
    case Move::mirror_y:
      return mirror_y();
    case Move::transpose:
      return transpose();
  }
}

void Plan::crop(Side top, Side left, Size size) {
  for (Plan& other : partner_) other.crop(top * scale_, left * scale_, scaled(size));
  write(Op::crop, top, left, size.height, size.width);
  track({Move::crop, size, {static_cast<double>(top), static_cast<double>(left)}});
}

void Plan::pad(Sides sides, Padding mode, const Values& fill) {
  const auto taken = [&](std::size_t side) { return std::max<Side>(-sides[side], 0); };
  if (*std::min_element(sides.begin(), sides.end()) < 0) {
    const Size rest{size_.height - taken(1) - taken(3), size_.width - taken(0) - taken(2)};
    if (rest.height < 1 || rest.width < 1) {
      throw Refusal("padding " + listed(sides) + " leaves nothing of " + text_of(size_) +
                    " pixels. Use less negative padding");
    }
    crop(taken(1), taken(0), rest);
    for (Side& side : sides) side = std::max<Side>(side, 0);
  }
  if (sides == Sides{}) return;
  const auto [left, top, right, bottom] = sides;
  for (Plan& other : partner_)
    other.pad({left * scale_, top * scale_, right * scale_, bottom * scale_}, mode, fill);
  write(Op::pad, top, left, bottom, right, mode);
  write(each(fill));
  Values given(sides.begin(), sides.end());
  given.push_back(static_cast<double>(mode));
  track({Move::pad, {size_.height + top + bottom, size_.width + left + right}, std::move(given)});
}

void Plan::resize(Size size, Filter filter) {
  draft(size);
  if (size == size_) return;
  write(Op::resize, size.height, size.width, filter);
  track({Move::resize, size});
  for (Plan& other : partner_) other.resize(scaled(size), filter);
}

void Plan::mirror_x() {
  for (Plan& other : partner_) other.mirror_x();
  write(Op::mirror_x);
  track({Move::mirror_x, size_});
}

void Plan::mirror_y() {
  for (Plan& other : partner_) other.mirror_y();
  write(Op::mirror_y);
  track({Move::mirror_y, size_});
}

void Plan::transpose() {
  for (Plan& other : partner_) other.transpose();
  write(Op::transpose);
  track({Move::transpose, {size_.width, size_.height}});
}

void Plan::turn_upright(int orientation) {
  if (orientation >= 5) transpose();
  if (orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7) mirror_x();
  if (orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8) mirror_y();
}

void Plan::warp(Size size, const Values& matrix, Filter filter, const Values& fill) {
  static_assert(warp::kMaxSide == 65500, "the message gives it");
  if (std::max({size.height, size.width, size_.height, size_.width}) > warp::kMaxSide) {
    throw Refusal("a warp takes " + text_of(size_) + " pixels to " + text_of(size) +
                  ", and the limit for a side is 65,500. Resize first");
  }
  write(matrix.size() == 6 ? Op::affine : Op::perspective, size.height, size.width, filter);
  write(matrix);
  write(each(fill));
  track({Move::warp, size, matrix});
  for (Plan& other : partner_) other.warp(scaled(size), scaled(matrix), filter, fill);
}

void Plan::overlay(std::shared_ptr<Overlay> other, Side top, Side left, Rect part, double opacity) {
  const Size size = other->plan().size();
  Boxes others = other->plan().boxes.value();
  const Side right = size_.width - left - size.width, bottom = size_.height - top - size.height;
  const Values margins{static_cast<double>(left), static_cast<double>(top),
                       static_cast<double>(right), static_cast<double>(bottom), 0};
  others.follow({Move::pad, size_, margins}, size);
  boxes.value().join(others);
  if (!part.height) return;
  write(Op::overlay, overlays.size(), top + part.top, left + part.left, part.height, part.width,
        part.top, part.left, opacity);
  overlays.push_back(std::move(other));
}

void Plan::convert(int channels) {
  if (Plan* other = sharer()) other->convert(channels);
  write(Op::channels, channels);
  channels_ = channels;
}

void Plan::hue(double turns) { add(Op::hue, whole(turns * 255) & 255); }

void Plan::posterize(int bits) {
  if (bits < 8) add(Op::posterize, bits);
}

void Plan::erase(Side top, Side left, Size size, const Values& values, Side noise_key) {
  if (Plan* other = sharer())
    other->erase(top * scale_, left * scale_, scaled(size), values, noise_key);
  write(scaling_.empty() ? Op::erase : Op::overwrite, top, left, size.height, size.width,
        noise_key);
  write(each(values));
}

void Plan::normalize(Values scaling) {
  if (Plan* other = sharer()) {
    if (other->scaling_ != scaling_) {
      throw Refusal(
          "T.Both holds a Normalize, and another Normalize comes before it. Put the earlier one in "
          "T.Both too");
    }
    other->normalize(scaling);
  }
  write(Op::normalize);
  write(scaling);
  scaling_ = std::move(scaling);
}

}  // namespace rf::plan
