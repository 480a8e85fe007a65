// Steps that choose by the boxes, or among them. Those of SSD are as torchvision has them.
#include "plan/steps/step.h"

namespace rf::plan {
namespace {

bool is_centred_in(const Box& box, const Box& crop) {
  const double x = (box.left + box.right) / 2, y = (box.top + box.bottom) / 2;
  return crop.left < x && x < crop.right && crop.top < y && y < crop.bottom;
}

// Whether a box has its centre inside `crop`, and at least that intersection over union with it.
bool overlaps(const Box& box, const Box& crop, double least) {
  if (!is_centred_in(box, crop)) return false;
  const double shared = Box{std::max(box.left, crop.left), std::max(box.top, crop.top),
                            std::min(box.right, crop.right), std::min(box.bottom, crop.bottom)}
                            .area();
  return shared > 0 && shared >= least * (box.area() + crop.area() - shared);
}

// torchvision's never ends if no option can be met, and this gives up.
void random_iou_crop(Plan& plan, Rng& rng, Range scale, Range ratio, const Values& options,
                     Side trials) {
  constexpr int kMaxRounds = 1000;
  Boxes& boxes = boxes_for("RandomIoUCrop", plan);
  for (int round = 0; round < kMaxRounds && !boxes.rows.empty(); round++) {
    const double least = options[any_index(rng, options)];
    if (least >= 1) return;
    for (Side trial = 0; trial < trials; trial++) {
      const double across = std::trunc(plan.width() * scale.drawn(rng));
      const double down = std::trunc(plan.height() * scale.drawn(rng));
      if (across < 1 || down < 1) continue;
      if (across / down < ratio.low || across / down > ratio.high) continue;
      const double left = std::trunc((plan.width() - across) * rng.random());
      const double top = std::trunc((plan.height() - down) * rng.random());
      const Box crop{left, top, left + across, top + down};
      const auto is_hit = [&](const Box& box) { return overlaps(box, crop, least); };
      if (std::none_of(boxes.rows.begin(), boxes.rows.end(), is_hit)) continue;
      boxes.keep([&](const Box& box) { return is_centred_in(box, crop); });
      return plan.crop(whole(top), whole(left), {whole(down), whole(across)});
    }
  }
}

void random_zoom_out(Plan& plan, Rng& rng, Range side_range, double p, const Values& fill) {
  if (rng.random() >= p) return;
  const double factor = side_range.drawn(rng);
  const Side down = whole(plan.height() * factor) - plan.size().height;
  const Side across = whole(plan.width() * factor) - plan.size().width;
  const Side left = whole(static_cast<double>(across) * rng.random());
  const Side top = whole(static_cast<double>(down) * rng.random());
  plan.pad({left, top, across - left, down - top}, Padding::constant, fill);
}

// It judges the boxes in float32, as they are delivered, with no rounding past an edge.
void sanitize_boxes(Plan& plan, Rng&, double min_size, double min_area) {
  const auto single = [](double value) { return static_cast<float>(value); };
  boxes_for("SanitizeBoundingBoxes", plan).keep([&](const Box& box) {
    const float across = single(box.right) - single(box.left);
    const float down = single(box.bottom) - single(box.top);
    return std::min(across, down) >= single(min_size) && across * down >= single(min_area) &&
           std::min(single(box.left), single(box.top)) >= 0 && single(box.right) <= plan.width() &&
           single(box.bottom) <= plan.height();
  });
}

void filter_objects(Plan& plan, Rng&, double min_side, double min_visible, double max_aspect) {
  boxes_for("FilterObjects", plan).keep([&](const Box& box) {
    const auto [shorter, longer] = std::minmax({box.right - box.left, box.bottom - box.top});
    return shorter >= min_side && box.visible >= min_visible && longer <= max_aspect * shorter;
  });
}

void clamp_boxes(Plan& plan, Rng&) {
  if (plan.boxes) plan.note({Move::crop, plan.size(), {0, 0}});
}

}  // namespace

Boxes& boxes_for(const char* step, Plan& plan) {
  if (!plan.boxes)
    throw Refusal(std::string(step) +
                  " needs rf.Boxes, and the target has none. Remove the step, or use a source that "
                  "has boxes");
  return *plan.boxes;
}

std::vector<Named> detection_steps() {
  return {RF_STEP(random_iou_crop), RF_STEP(random_zoom_out), RF_STEP(sanitize_boxes),
          RF_STEP(filter_objects), RF_STEP(clamp_boxes)};
}

}  // namespace rf::plan
