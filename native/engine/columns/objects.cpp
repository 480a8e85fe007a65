#include "engine/columns/objects.h"

#include <cmath>

#include "engine/columns/rotation.h"

namespace rf::engine {
namespace {

double real(plan::Side side) { return static_cast<double>(side); }

// Boxes in pixels that fit only one of the two pictures tell which they describe.
std::optional<bool> is_upright_by_boxes(const std::vector<Object>& objects, plan::Size stored) {
  const auto fit = [&](plan::Side height, plan::Side width) {
    return std::all_of(objects.begin(), objects.end(), [&](const Object& object) {
      return object.xyxy[2] <= real(width) && object.xyxy[3] <= real(height);
    });
  };
  const bool fits_upright = fit(stored.width, stored.height);
  if (fits_upright == fit(stored.height, stored.width)) return std::nullopt;
  return fits_upright;
}

Evidence evidence_of(const Annotation& annotation, const std::vector<Object>& objects,
                     const codecs::ImageInfo& info) {
  std::optional<bool> is_upright = annotation.is_upright;
  if (!is_upright) is_upright = is_upright_by_size(annotation.size, info);
  if (!is_upright && info.orientation >= 5 && !annotation.has_fractions) {
    is_upright = is_upright_by_boxes(objects, stored_size(info));
  }
  return {is_upright, !is_upright && annotation.size == upright_size(info),
          annotation.is_usually_upright};
}

void fit_into(plan::Size picture, const Annotation& annotation, Value& value) {
  const plan::Size declared = annotation.size;
  if (declared.height && !(declared == picture) && !annotation.size_is_hint) {
    value.issues.push_back(
        {IssueKind::size_differs,
         {real(declared.height), real(declared.width), real(picture.height), real(picture.width)}});
  }
  const auto height = static_cast<float>(picture.height), width = static_cast<float>(picture.width);
  const bool has_fractions = annotation.has_fractions;
  const float down = has_fractions ? height : 1, across = has_fractions ? width : 1;
  std::size_t kept = 0;
  for (const Object given : value.objects) {
    Object object = given;
    const Repair repair =
        clip(object.xyxy, has_fractions ? 1 : height, has_fractions ? 1 : width, has_fractions);
    if (repair != Repair::none) {
      const float* const at = given.xyxy;
      value.issues.push_back(
          {repair == Repair::clipped ? IssueKind::clipped : IssueKind::dropped,
           {at[0] * across, at[1] * down, at[2] * across, at[3] * down, height, width},
           given.row,
           annotation.repairs_are_known});
    }
    for (int edge = 0; edge < 4; edge++) object.xyxy[edge] *= edge % 2 ? down : across;
    if (repair != Repair::dropped) value.objects[kept++] = object;
  }
  value.objects.resize(kept);
  value.type = Value::Type::objects;
}

class ObjectColumn final : public Column {
 public:
  explicit ObjectColumn(ObjectTable table)
      : Column(table.sizes.size / 2), table_(std::move(table)) {
    const ObjectTable& t = table_;
    require_fitting(t.bounds.size == size() + 1 && t.xyxy.size == 4 * t.labels.size &&
                    t.flags.size == t.labels.size && t.bounds[0] >= 0 &&
                    std::is_sorted(t.bounds.begin(), t.bounds.end()) &&
                    static_cast<std::size_t>(t.bounds[size()]) <= t.labels.size);
  }

  bool needs_image() const override { return true; }
  bool is_spatial() const override { return true; }

  void resolve(std::size_t row, Image& image, Value& value) const override {
    const ObjectTable& t = table_;
    const auto sample = static_cast<std::int64_t>(row);
    if (std::binary_search(t.bad_samples.begin(), t.bad_samples.end(), sample)) {
      value.issues.push_back({IssueKind::bad_annotation});
    }
    value.objects.clear();
    for (auto at = static_cast<std::size_t>(t.bounds[row]);
         at < static_cast<std::size_t>(t.bounds[row + 1]); at++) {
      const float* const xyxy = &t.xyxy[4 * at];
      value.objects.push_back({{xyxy[0], xyxy[1], xyxy[2], xyxy[3]},
                               t.labels[at],
                               static_cast<std::int32_t>(value.objects.size()),
                               (t.flags[at] & 1) != 0,
                               (t.flags[at] & 2) != 0,
                               {}});
    }
    Annotation annotation;
    annotation.has_fractions = annotation.is_usually_upright = t.has_fractions;
    annotation.repairs_are_known = t.repairs_are_known;
    const plan::Size declared{t.sizes[2 * row], t.sizes[2 * row + 1]};
    if (declared.height && declared.width) annotation.size = declared;
    fit_objects(annotation, image, value);
  }

 private:
  ObjectTable table_;
};

}  // namespace

Repair clip(float (&xyxy)[4], float height, float width, bool has_fractions) {
  // Files round their numbers, to as few as two places for pixels and four for fractions. A box
  // that overhangs by no more than that is clipped without a word.
  const float slack = has_fractions ? 0.00011f : 0.011f;
  bool overhangs = false;
  for (int edge = 0; edge < 4; edge++) {
    const float inside = std::clamp(xyxy[edge], 0.0f, edge % 2 ? height : width);
    overhangs |= std::abs(inside - xyxy[edge]) > slack;
    xyxy[edge] = inside;
  }
  if (xyxy[2] <= xyxy[0] || xyxy[3] <= xyxy[1]) return Repair::dropped;
  return overhangs ? Repair::clipped : Repair::none;
}

void fit_objects(const Annotation& annotation, Image& image, Value& value) {
  if (!image.info()) {
    if (annotation.size.height && !annotation.size_is_hint) {
      fit_into(annotation.size, annotation, value);
    }
    return;
  }
  const codecs::ImageInfo& info = *image.info();
  if (info.orientation == 1) return fit_into(stored_size(info), annotation, value);
  const plan::Plan turn =
      settle_rotation(image, evidence_of(annotation, value.objects, info), value.issues);
  fit_into(turn.tracked_from(), annotation, value);
  plan::Boxes boxes = boxes_of(value.objects);
  boxes.follow(turn.moves, turn.tracked_from());
  for (const plan::Box& box : boxes.rows) {
    box.store(value.objects[static_cast<std::size_t>(box.row)].xyxy);
  }
}

ColumnPointer object_column(ObjectTable table) {
  return std::make_shared<ObjectColumn>(std::move(table));
}

}  // namespace rf::engine
