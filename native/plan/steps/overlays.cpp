// Steps that make one picture of several samples.
#include "plan/rasteriser.h"
#include "plan/steps/mixture.h"

namespace rf::plan {
namespace {

// Null if that sample is bad, and is to be left out.
std::shared_ptr<Overlay> other_sample(const char* step, Plan& plan, std::size_t number) {
  if (!plan.other_sample)
    throw Refusal(std::string(step) +
                  " needs an rf.Loader, since it takes other samples from the source");
  boxes_for(step, plan);
  std::shared_ptr<Overlay> other = plan.other_sample(number);
  if (!other) return nullptr;
  boxes_for(step, other->plan());
  if (other->plan().channels() != plan.channels()) other->plan().convert(plan.channels());
  return other;
}

std::shared_ptr<Overlay> other_of_same_size(const char* step, Plan& plan) {
  std::shared_ptr<Overlay> other = other_sample(step, plan, 0);
  if (other) other->plan().resize(plan.size(), Filter::bilinear);
  return other;
}

void fit_longer_side(Plan& plan, Rng& rng, Side side) {
  resize_to(plan, rng, {static_cast<int>(Filter::bilinear)}, [&] {
    const Side longer = std::max(plan.size().height, plan.size().width);
    const auto scaled = [&](Side own) { return (own * side + longer - 1) / longer; };
    return Size{scaled(plan.size().height), scaled(plan.size().width)};
  });
}

void mosaic(Plan& plan, Rng& rng, Side side, double p, const Values& fill) {
  fit_longer_side(plan, rng, side);
  if (rng.random() >= p) return pad_evenly(plan, {side, side}, fill);
  const Side centre_x = side / 2 + below(rng, side), centre_y = side / 2 + below(rng, side);
  // The margins around a tile that has a corner at the centre. A negative one cuts it.
  const auto margins = [&](Size tile, bool is_right, bool is_below) {
    const Side left = centre_x - !is_right * tile.width, top = centre_y - !is_below * tile.height;
    return Sides{left, top, 2 * side - left - tile.width, 2 * side - top - tile.height};
  };
  plan.pad(margins(plan.size(), false, false), Padding::constant, fill);
  for (std::size_t tile = 1; tile < 4; tile++) {
    const std::shared_ptr<Overlay> other = other_sample("Mosaic", plan, tile - 1);
    if (!other) continue;
    Plan& own = other->plan();
    fit_longer_side(own, rng, side);
    Sides around = margins(own.size(), tile % 2, tile / 2), cut = around;
    for (Side& margin : cut) margin = std::min<Side>(margin, 0);
    for (Side& margin : around) margin = std::max<Side>(margin, 0);
    own.pad(cut, Padding::constant, fill);
    plan.overlay(other, around[1], around[0], {0, 0, own.shape().height, own.shape().width}, 1);
  }
}

void mix_objects(Plan& plan, Rng& rng, double p, double alpha) {
  if (rng.random() >= p) return;
  const double opacity = dirichlet(rng, alpha, 2)[0];
  if (const std::shared_ptr<Overlay> other = other_of_same_size("MixObjects", plan))
    plan.overlay(other, 0, 0, {0, 0, plan.shape().height, plan.shape().width}, opacity);
}

// Shrinks each box to what `pasted` leaves of its mask, and drops the objects that it hides.
void trim(Boxes& boxes, MaskPlane pasted, MaskPlane scratch) {
  boxes.keep([&](Box& box) {
    const Rect drawn = draw_mask(boxes, box, scratch);
    const Coverage before = coverage_of(scratch, drawn);
    for (int y = drawn.top; y < drawn.top + drawn.height; y++) {
      std::uint8_t* const row = scratch.row(y) + drawn.left;
      std::transform(row, row + drawn.width, pasted.row(y) + drawn.left, row,
                     [](std::uint8_t own, std::uint8_t over) { return own > over; });
    }
    const auto [left, bounds] = coverage_of(scratch, drawn);
    clear(scratch, drawn);
    if (left == before.pixels) return true;
    box.visible *= static_cast<double>(left) / static_cast<double>(before.pixels);
    box.become(bounds);
    return left > 0;
  });
}

void copy_paste(Plan& plan, Rng& rng, double p) {
  if (rng.random() >= p) return;
  const std::shared_ptr<Overlay> other = other_of_same_size("CopyPaste", plan);
  if (!other) return;
  Boxes &own = *plan.boxes, &pasted = *other->plan().boxes;
  for (const Boxes* each : {&own, &pasted}) {
    for (const Box& box : each->rows) {
      if (!box.instance.has_mask())
        throw Refusal("CopyPaste needs objects with masks. Open the source with task=\"segment\"");
    }
  }
  pasted.keep([](const Box& box) { return !box.crowd; });

  const std::size_t area = mask_bytes(plan.size(), 2) / 2;
  std::vector<std::uint8_t> memory(2 * area);
  const MaskPlane together{memory.data(), plan.size()}, scratch{&memory[area], plan.size()};
  Rect reach;
  for (const Box& box : pasted.rows) {
    const Rect drawn = draw_mask(pasted, box, scratch);
    for (int y = drawn.top; y < drawn.top + drawn.height; y++) {
      std::uint8_t* const row = together.row(y) + drawn.left;
      std::transform(row, row + drawn.width, scratch.row(y) + drawn.left, row, std::bit_or<>());
    }
    clear(scratch, drawn);
    reach = united(reach, drawn);
  }
  trim(own, together, scratch);
  for (std::size_t layer = 0; layer < own.layers.size(); layer++) {
    for (const Box& box : pasted.rows) {
      own.layers[layer].covers.push_back(
          {own.layers.size() - layer + static_cast<std::size_t>(box.layer), box.instance});
    }
  }
  for (int y = reach.top; y < reach.top + reach.height; y++) {
    const std::uint8_t* const row = together.row(y) + reach.left;
    other->stencil.insert(other->stencil.end(), row, row + reach.width);
  }
  plan.overlay(other, 0, 0, reach, 1);
}

}  // namespace

std::vector<Named> overlay_steps() {
  return {RF_STEP(mosaic), RF_STEP(mix_objects), RF_STEP(copy_paste)};
}

}  // namespace rf::plan
