// A chunk that follows one recipe. The GIL is held only to take its arguments and find its places.
#pragma once

#include <tuple>

#include "python/makers.h"
#include "python/steps.h"

namespace rf::python {

// The boxes of a chunk, one sample's after another's.
using Boxes = nb::ndarray<const float, nb::shape<-1, 4>, nb::c_contig, nb::device::cpu>;

inline Bytes table_of(nb::handle table) { return table.is_none() ? Bytes{} : view_of(table); }

template <class Maker>
class Following {
 public:
  // The three lists go by the batch's rows, and must not change while this lives.
  Following(std::size_t first_row, std::size_t count, std::uint64_t key, const nb::list& epochs,
            const nb::list& positions, const nb::list& tables)
      : first_row_(first_row) {
    works_.reserve(count);
    for (std::size_t row = first_row; row < first_row + count; row++) {
      works_.push_back({Rng::of_sample(key, nb::cast<std::uint64_t>(epochs[row]),
                                       nb::cast<std::uint64_t>(positions[row])),
                        table_of(tables[row])});
    }
  }

  // A sample of no size is left to Python. `ends` has where each sample's `corners` end.
  void plan(const plan::StepSpec& recipe, const std::vector<plan::Size>& sizes, int channels,
            double max_pixels, const Boxes& corners, const std::vector<std::size_t>& ends) {
    if (corners.is_valid() &&
        (ends.size() != works_.size() || !std::is_sorted(ends.begin(), ends.end()) ||
         (!ends.empty() && ends.back() != corners.shape(0)))) {
      throw nb::value_error("these are not the chunk's boxes");
    }
    const WithoutGil released;
    for (std::size_t slot = 0; slot < works_.size(); slot++) {
      if (sizes[slot].height) {
        plan::Plan plan(sizes[slot], channels);
        if (corners.is_valid())
          plan.corners = corners_in(corners, slot ? ends[slot - 1] : 0, ends[slot]);
        if (describes(recipe, plan, works_[slot].rng, max_pixels)) keep(plan, works_[slot]);
      }
      moved_ends_.push_back(moved_.size());
    }
  }

  // `place_for(row, height, width, channels)` gives an array of images, and whether that has a row
  // for every sample of the shape. If not, it has one row.
  void place(Making<Maker>& making, const nb::callable& place_for) {
    nb::object canvas;
    std::optional<Result> in_canvas;
    for (std::size_t slot = 0, row = first_row_; slot < works_.size(); slot++, row++) {
      Work& work = works_[slot];
      if (!work.result) continue;
      if (work.result != in_canvas) {
        const auto [height, width, channels] = *work.result;
        const nb::object found = place_for(row, height, width, channels);
        if (!nb::cast<bool>(found[1])) {
          work.place = making.find(found[0], 0);
          continue;
        }
        canvas = found[0];
        in_canvas = work.result;
      }
      work.place = making.find(canvas, row);
    }
  }

  // Needs no GIL.
  void make(Making<Maker>& making, std::vector<engine::Sample>& samples) {
    for (std::size_t slot = 0; slot < works_.size(); slot++) {
      Work& work = works_[slot];
      if (!work.result) continue;
      if (making.make(samples[slot], work.remembered, work.plan, work.place) != Status::ok) {
        work.result.reset();
      }
      work.learnt = samples[slot].learnt();
      work.plan = ops::OpList();
    }
  }

  // The slots that are left, the tables learnt, and the boxes with their ends.
  nb::tuple outcome(bool has_boxes) const {
    nb::list left;
    nb::dict learnt;
    for (std::size_t slot = 0; slot < works_.size(); slot++) {
      if (!works_[slot].result) {
        left.append(slot);
      } else if (works_[slot].learnt.size) {
        learnt[nb::int_(slot)] = bytes_or_none(works_[slot].learnt);
      }
    }
    if (!has_boxes) return nb::make_tuple(left, learnt, nb::none());
    return nb::make_tuple(left, learnt, nb::make_tuple(arrays_of(moved_), moved_ends_));
  }

 private:
  using Result = std::tuple<plan::Side, plan::Side, int>;  // height, width, channels

  struct Work {
    Rng rng;
    Bytes remembered;
    std::optional<Result> result = {};  // none if the sample is left to Python
    ops::OpList plan = {};
    typename Making<Maker>::Place place = {};
    Bytes learnt = {};
  };

  // If not, Python meets the same obstacle, and names the sample.
  static bool describes(const plan::StepSpec& recipe, plan::Plan& plan, Rng& rng,
                        double max_pixels) {
    const auto fits = [&] { return plan.height() * plan.width() <= max_pixels; };
    if (!fits()) return false;
    try {
      recipe.describe(plan, rng);
    } catch (const plan::Refusal&) {
      return false;
    }
    return fits();
  }

  void keep(plan::Plan& plan, Work& work) {
    work.result = Result{plan.size().height, plan.size().width, plan.channels()};
    work.plan = std::move(plan.numbers);
    if (plan.corners) {
      moved_.insert(moved_.end(), plan.corners->boxes.begin(), plan.corners->boxes.end());
    }
  }

  std::size_t first_row_;
  std::vector<Work> works_;
  std::vector<plan::Box> moved_;
  std::vector<std::size_t> moved_ends_;
};

}  // namespace rf::python
