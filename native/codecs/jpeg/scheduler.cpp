#include "codecs/jpeg/scheduler.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "codecs/jpeg/segments.h"

namespace rf::jpeg {
namespace {

constexpr int kLeastDoubleSegments = 128;

void load_quantisers(const Component& component, Quantisers& loaded) {
  const Bytes given = component.quantisers;
  if (given.size == loaded.definition_size &&
      !std::memcmp(given.data, loaded.definition, given.size))
    return;
  std::memcpy(loaded.definition, given.data, loaded.definition_size = given.size);
  for (int k = 0; k < 64; k++) loaded.values[kPlaces[k]] = quantiser(component, k);
}

class Scheduler {
 public:
  Scheduler(const Kernels& kernels, Lanes& lanes, Bytes file, const Header& header, Bytes table,
            Rect mcus, const Plane* planes)
      : kernels_(kernels),
        lanes_(lanes),
        file_(file),
        table_(table),
        header_(header),
        mcus_(mcus),
        planes_(planes),
        mcu_coefficients_(64 * header.mcu_blocks),
        end_(static_cast<std::uint32_t>(kSegmentMcus * mcu_coefficients_)),
        next_y_(mcus.top),
        next_segment_(mcus.left / kSegmentMcus) {
    load_codes(header, lanes.codes);
    lay_out_tables();
    for (int c = 0; c < header.components; c++)
      load_quantisers(header.component[c], lanes.quantisers[c]);
  }

  Status run() {
    const bool is_valid = decode_segments();
    for (LaneSet dirty = busy_ | copies_; dirty; dirty &= dirty - 1)
      std::fill_n(lanes_.coefficients[first_lane(dirty)], end_, 0);
    return !is_valid ? Status::bad_table : has_overflowed_ ? Status::irregular : Status::ok;
  }

 private:
  // A lane decodes its segment in runs, which restart markers divide.
  struct Work {
    int y, x, count;  // the MCUs of this run
    int segment_end;  // the column after the segment's last MCU
    std::int16_t dc[kMaxComponents];
    Checkpoint goal;  // the next checkpoint, with its bit as a position in the lane's stream
  };

  // Most images of a collection have the same layout.
  void lay_out_tables() {
    const Codes& codes = lanes_.codes;
    const int layout = layout_of(header_, codes);
    if (std::exchange(lanes_.layout, layout) == layout) return;
    for (std::uint32_t at = 0; at < end_; at += 64) {
      const int c = header_.component_of(static_cast<int>(at / 64) % header_.mcu_blocks);
      std::fill_n(lanes_.table_at + at, 64, codes.ac_slot[c] * kLookupSize);
      lanes_.table_at[at] = static_cast<std::uint16_t>(codes.dc_slot[c] * kLookupSize);
      std::copy_n(lanes_.table_at + at, 64, lanes_.doubles_at + at);
      std::fill_n(lanes_.doubles_at + at + 1, 63 - kMaxLead,
                  doubles_of(codes.ac_slot[c]) * kLookupSize);
    }
    lanes_.queues.lay_out(header_, codes, kSegmentMcus);
    lanes_.table_at[end_] = lanes_.doubles_at[end_] = kMaxCodes * kLookupSize;
  }

  // False if the table and the scan disagree.
  bool decode_segments() {
    const int segments = mcus_.height * ((right() - 1) / kSegmentMcus - next_segment_ + 1);
    // Segments differ in length, so a few would not keep vectors busy for long.
    const int lanes = suits_vectors(segments / 3) ? kLanes : kScalarLanes;
    choose_doubles(lanes == kScalarLanes ? segments : 0);
    for (int lane = 0; lane < lanes; lane++) {
      if (!start_segment(lane)) return false;
    }
    while (busy_) {
      LaneSet stopped = run_busy_lanes();
      for (; stopped; stopped &= stopped - 1) {
        const int lane = first_lane(stopped);
        if (lanes_.at[lane] != end_ || !finish_run(lane)) return false;
      }
    }
    return true;
  }

  // Their tables take a while to build, which pays only if many segments or images share them.
  void choose_doubles(int segments) {
    const auto& versions = lanes_.codes.version;
    const std::uint64_t sum =
        std::accumulate(std::begin(versions), std::end(versions), std::uint64_t{0});
    const bool are_shared = std::exchange(lanes_.previous_codes, sum) == sum;
    lanes_.takes_doubles = segments > 2 && (are_shared || segments >= kLeastDoubleSegments);
    if (lanes_.takes_doubles) load_doubles(header_, lanes_.codes);
  }

  bool suits_vectors(int segments) const {
    return kernels_.run_vectors && segments >= kernels_.least_vector_lanes;
  }

  // Runs the kernel that is quickest for so many lanes, and returns those that have stopped.
  LaneSet run_busy_lanes() {
    const int count = static_cast<int>(ones_in(busy_));
    if (suits_vectors(count)) {
      if (count <= kLanes / 2) move_to_first(kLanes / 2);
      return kernels_.run_vectors(lanes_, busy_);
    }
    if (count > 2) return LaneSet{1} << run_scalar_lanes();
    const int last = first_lane(count == 1 ? busy_ : busy_ & (busy_ - 1));
    return LaneSet{1} << kernels_.run_pair(lanes_, first_lane(busy_), last);
  }

  // Gives the idle ones among the first `count` lanes the work of later ones.
  void move_to_first(int count) {
    while (busy_ >> count && first_lane(~busy_) < count) {
      const int from = count + first_lane(busy_ >> count), to = first_lane(~busy_);
      std::swap_ranges(lanes_.coefficients[from], lanes_.coefficients[from] + end_,
                       lanes_.coefficients[to]);
      std::swap(lanes_.at[from], lanes_.at[to]);
      lanes_.bit[to] = lanes_.bit[from];
      work_[to] = work_[from];
      busy_ ^= LaneSet{1} << from | LaneSet{1} << to;
    }
  }

  // A lane with nothing left copies a busy one, which costs no time. A copy can only be first to
  // stop in a round that the leader has yet to begin, so the two are then at the same place.
  int run_scalar_lanes() {
    move_to_first(kScalarLanes);
    const int leader = first_lane(busy_);
    for (int lane = 0; lane < kScalarLanes; lane++) {
      if (busy_ >> lane & 1) continue;
      copies_ |= LaneSet{1} << lane;
      lanes_.bit[lane] = lanes_.bit[leader];
      lanes_.at[lane] = lanes_.at[leader];
    }
    const int stopped = kernels_.run_lanes(lanes_);
    return busy_ >> stopped & 1 ? stopped : leader;
  }

  bool start_segment(int lane) {
    if (next_y_ == mcus_.top + mcus_.height) {
      busy_ &= ~(LaneSet{1} << lane);
      lanes_.at[lane] = end_;
      return true;
    }
    busy_ |= LaneSet{1} << lane;
    Work& work = work_[lane];
    Segment segment;
    if (!find_segment(file_, header_, table_, next_y_, next_segment_, segment)) return false;
    const auto base = static_cast<std::uint32_t>(lane * kStreamBytes);
    lanes_.bit[lane] = 8 * base + (segment.from.bit & 7);
    work.goal = segment.to;
    work.goal.bit = 8 * base + segment.copy(file_, kernels_, lanes_.stream + base);
    std::copy_n(segment.from.dc, kMaxComponents, work.dc);
    work.y = next_y_;
    work.x = next_segment_ * kSegmentMcus;
    work.segment_end = std::min(work.x + kSegmentMcus, header_.mcus_x);
    if (++next_segment_ * kSegmentMcus >= right()) {
      next_segment_ = mcus_.left / kSegmentMcus;
      next_y_++;
    }
    start_run(lane);
    return true;
  }

  void start_run(int lane) {
    Work& work = work_[lane];
    work.count = std::min(work.segment_end, right()) - work.x;
    if (const int interval = header_.restart_mcus) {
      work.count = std::min(work.count, interval - (work.y * header_.mcus_x + work.x) % interval);
    }
    lanes_.at[lane] = end_ - static_cast<std::uint32_t>(work.count * mcu_coefficients_);
  }

  bool finish_run(int lane) {
    Work& work = work_[lane];
    if (lanes_.bit[lane] > work.goal.bit) return false;
    emit(work, lanes_.coefficients[lane] + end_ - work.count * mcu_coefficients_);
    work.x += work.count;
    const int mcu = work.y * header_.mcus_x + work.x;
    if (header_.restart_mcus && mcu % header_.restart_mcus == 0 &&
        mcu < header_.mcus_x * header_.mcus_y) {
      lanes_.bit[lane] = (lanes_.bit[lane] + 7) & ~7u;
      std::fill_n(work.dc, kMaxComponents, 0);
    }
    if (work.x == work.segment_end) {
      return lanes_.bit[lane] == work.goal.bit &&
             std::equal(work.dc, work.dc + kMaxComponents, work.goal.dc) && start_segment(lane);
    }
    if (work.x == right()) return start_segment(lane);
    start_run(lane);
    return true;
  }

  void emit(Work& work, std::int16_t* coefficients) {
    for (int c = 0, first = 0; c < header_.components; c++) {
      const int blocks = c ? 1 : header_.luma_x * header_.luma_y;
      std::int16_t dc = work.dc[c], *block = coefficients + 64 * first;
      for (int mcu = 0; mcu < work.count; mcu++, block += mcu_coefficients_) {
        for (int b = 0; b < blocks; b++) {
          dc = block[64 * b] = static_cast<std::int16_t>(dc + block[64 * b]);
        }
      }
      work.dc[c] = dc;
      first += blocks;
    }
    const int skipped = std::clamp(mcus_.left - work.x, 0, work.count);
    std::fill_n(coefficients, skipped * mcu_coefficients_, 0);
    if (skipped == work.count) return;
    for (int b = 0, across = 0; b < header_.mcu_blocks; b += across) {
      const int c = header_.component_of(b), down = c ? 1 : header_.luma_y;
      across = c ? 1 : header_.luma_x;
      const int side = planes_[c].block_side;
      const int top = side * ((work.y - mcus_.top) * down + (c ? 0 : b / 2));
      const int left = side * (work.x + skipped - mcus_.left) * across;
      has_overflowed_ |= !transform_blocks(
          kernels_,
          {coefficients + skipped * mcu_coefficients_ + 64 * b, (work.count - skipped) * across,
           mcu_coefficients_, across == 2, lanes_.quantisers[c].values,
           planes_[c].origin + top * planes_[c].stride + left, planes_[c].stride},
          side);
    }
  }

  int right() const { return mcus_.left + mcus_.width; }

  const Kernels& kernels_;
  Lanes& lanes_;
  const Bytes file_, table_;
  const Header& header_;
  const Rect mcus_;
  const Plane* planes_;
  const int mcu_coefficients_;
  const std::uint32_t end_;
  int next_y_, next_segment_;
  Work work_[kLanes];  // set only for the busy ones
  LaneSet busy_ = 0, copies_ = 0;
  bool has_overflowed_ = false;
};

}  // namespace

Status decode_mcus(const Kernels& kernels, Lanes& lanes, Bytes file, const Header& header,
                   Bytes table, Rect mcus, const Plane* planes) {
  return Scheduler(kernels, lanes, file, header, table, mcus, planes).run();
}

}  // namespace rf::jpeg
