#include "engine/columns/labels.h"

#include <cmath>

#include "engine/columns/objects.h"
#include "engine/columns/rotation.h"

namespace rf::engine {
namespace {

constexpr double kFiller = -1;      // the class of a row that stands for no object
constexpr double kMark = 0x726601;  // of a detection label that recfeed wrote
constexpr double kMaxCoordinate = 2147483647;
constexpr double kMaxFraction = 2;  // sloppy fractions do pass 1

// A record's float32 values, or a list's float64 ones.
struct Numbers {
  double operator[](std::size_t at) const {
    if (listed) return listed[at];
    float number;
    std::memcpy(&number, stored + at * sizeof number, sizeof number);
    return number;
  }

  const std::uint8_t* stored;
  const double* listed;
  std::size_t size;
};

bool is_whole_within(double number, double low, double beyond) {
  return low <= number && number < beyond && number == std::floor(number);
}

// Converting a double that is out of range is undefined.
float narrowed(double number) {
  constexpr double kRoundsToInfinity = 0x1.ffffffp127;
  if (std::abs(number) >= kRoundsToInfinity) return number < 0 ? -INFINITY : INFINITY;
  return static_cast<float>(number);
}

// A fraction in float32 is a little off. This gives 20 back, and not 20.000002.
double in_pixels(float fraction, int side, int longer_side) {
  const double pixels = static_cast<double>(fraction) * side;
  const double rounded = std::nearbyint(pixels * 100) / 100;
  return std::abs(rounded - pixels) <= longer_side * 0x1p-23 ? rounded : pixels;
}

// The corners in a label that recfeed wrote are fractions of the stored picture, and its header
// says whether that was shown upright.
void unpack_corners(const codecs::ImageInfo& info, bool is_upright, std::vector<Object>& objects) {
  const int height = info.shape.height, width = info.shape.width, longer = std::max(height, width);
  plan::Plan turn(stored_size(info), 1);
  turn.boxes.emplace();
  for (const Object& object : objects) {
    const float* const at = object.xyxy;
    turn.boxes->rows.push_back({in_pixels(at[0], width, longer), in_pixels(at[1], height, longer),
                                in_pixels(at[2], width, longer), in_pixels(at[3], height, longer)});
  }
  if (is_upright) turn.turn_upright(info.orientation);
  for (std::size_t at = 0; at < objects.size(); at++) turn.boxes->rows[at].store(objects[at].xyxy);
}

class LabelColumn final : public Column {
 public:
  LabelColumn(std::size_t size, LabelRule rule, Ragged<double> listed)
      : Column(size), rule_(std::move(rule)), listed_(std::move(listed)) {
    require_fitting(!listed_.rows() || listed_.rows() == size);
  }

  bool needs_image() const override { return !listed_.rows() || is_spatial(); }
  bool is_spatial() const override { return rule_.kind == Kind::boxes; }

  void resolve(std::size_t row, Image& image, Value& value) const override {
    Numbers numbers{image.labels().data, nullptr, image.labels().size / sizeof(float)};
    if (listed_.rows()) {
      const Span<const double> own = listed_.row(row);
      numbers = {nullptr, own.data, own.size};
    } else if (!numbers.size) {
      return;
    }
    if (rule_.kind == Kind::boxes) return resolve_boxes(numbers, image, value);
    if (rule_.takes_first) numbers.size = std::min<std::size_t>(numbers.size, 1);
    const std::size_t wanted = rule_.kind == Kind::vector ? rule_.width : 1;
    if (wanted && numbers.size != wanted) {
      value.issues.push_back({IssueKind::label_count, {static_cast<double>(numbers.size)}});
    } else if (rule_.kind == Kind::vector) {
      std::vector<float> floats(numbers.size);
      for (std::size_t at = 0; at < numbers.size; at++) floats[at] = narrowed(numbers[at]);
      value.set(floats.data(), floats.size() * sizeof(float));
    } else if (rule_.kind == Kind::real) {
      value.set(numbers[0]);
    } else {
      resolve_class(numbers[0], value);
    }
  }

 private:
  using Kind = LabelRule::Kind;

  // False, with an issue, if the user's classes have no number for it.
  bool renumber(double& label, Value& value) const {
    const std::vector<std::int64_t>& numbers = rule_.renumbering;
    if (numbers.empty()) return true;
    const bool is_listed = is_whole_within(label, 0, static_cast<double>(numbers.size()));
    if (!is_listed || numbers[static_cast<std::size_t>(label)] < 0) {
      value.issues.assign(1, {IssueKind::not_renumbered, {label}});
      return false;
    }
    label = static_cast<double>(numbers[static_cast<std::size_t>(label)]);
    return true;
  }

  void resolve_class(double label, Value& value) const {
    if (label != std::floor(label) || !(std::abs(label) <= 0x1p53)) {
      return value.issues.push_back({IssueKind::not_a_class, {label}});
    }
    if (!renumber(label, value)) return;
    const auto number = static_cast<std::int64_t>(label);
    if (rule_.class_count >= 0 && (number < 0 || number >= rule_.class_count)) {
      return value.issues.push_back({IssueKind::class_out_of_range, {label}});
    }
    value.set(rule_.first_class + number);
  }

  // A detection label is a header's width, an object's width, the rest of the header, and a row for
  // each object: its class and its corners. By convention a row goes on with `difficult`, and a
  // header with the picture's width and height.
  void resolve_boxes(const Numbers& label, Image& image, Value& value) const {
    const auto size = static_cast<double>(label.size);
    if (label.size < 2 || !is_whole_within(label[0], 2, size + 1) ||
        !is_whole_within(label[1], 5, 65536) || std::fmod(size - label[0], label[1]) != 0) {
      return value.issues.push_back({IssueKind::not_boxes, {size}});
    }
    const auto header = static_cast<std::size_t>(label[0]),
               step = static_cast<std::size_t>(label[1]);
    const bool is_packed = label.size > header && header == 6 && step == 7 && label[4] == kMark;
    Annotation annotation;
    annotation.has_fractions = is_packed || rule_.has_fractions;
    annotation.size_is_hint = true;
    annotation.repairs_are_known = rule_.repairs_are_known;
    value.objects.clear();
    for (std::size_t at = header; at < label.size; at += step) {
      double number = label[at];
      if (number == kFiller) continue;
      if (!renumber(number, value)) return;
      const auto row = static_cast<int>((at - header) / step);
      if (std::optional<Issue> issue = judge(number, label, at, annotation.has_fractions)) {
        issue->box = row;
        value.issues.push_back(*issue);
        continue;
      }
      const auto edge = [&](std::size_t k) { return static_cast<float>(label[at + k]); };
      value.objects.push_back({{edge(1), edge(2), edge(3), edge(4)},
                               static_cast<std::int64_t>(number),
                               row,
                               step > 5 && label[at + 5] == 1,
                               is_packed && label[at + 6] != 0,
                               {}});
    }
    if (!image.info()) return;
    if (is_packed) {
      annotation.has_fractions = false;
      annotation.is_upright =
          image.info()->orientation != 1 && label[5] != 1 && image.exif() != Exif::ignore;
      unpack_corners(*image.info(), *annotation.is_upright, value.objects);
    } else if (header >= 4 && is_side(label[2]) && is_side(label[3])) {
      annotation.size = {static_cast<plan::Side>(label[3]), static_cast<plan::Side>(label[2])};
    }
    fit_objects(annotation, image, value);
  }

  static bool is_side(double number) { return 0 < number && number < kMaxCoordinate; }

  std::optional<Issue> judge(double number, const Numbers& label, std::size_t at,
                             bool has_fractions) const {
    const double limit =
        rule_.class_count > 0 ? static_cast<double>(rule_.class_count) : kMaxCoordinate;
    if (!is_whole_within(number, 0, limit)) return Issue{IssueKind::bad_box_class, {number}};
    double sum = 0;
    for (std::size_t edge = 1; edge <= 4; edge++) sum += std::abs(label[at + edge]);
    if (!(sum <= kMaxCoordinate)) return Issue{IssueKind::bad_corners};
    const double right = label[at + 3], bottom = label[at + 4];
    if (has_fractions && std::min(right, bottom) > kMaxFraction) {
      return Issue{IssueKind::not_fractions, {right, bottom}};
    }
    return std::nullopt;
  }

  LabelRule rule_;
  Ragged<double> listed_;
};

}  // namespace

ColumnPointer label_column(std::size_t size, LabelRule rule, Ragged<double> listed) {
  return std::make_shared<LabelColumn>(size, std::move(rule), std::move(listed));
}

}  // namespace rf::engine
