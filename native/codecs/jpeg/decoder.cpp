#include "codecs/jpeg/decoder.h"

#include <algorithm>
#include <utility>

#include "codecs/jpeg/segments.h"

namespace rf::jpeg {
namespace {

constexpr int kBandPixels = 2048;

void load_quantisers(const Component& component, Quantisers& loaded) {
  const Bytes given = component.quantisers;
  if (given.size == loaded.definition_size &&
      !std::memcmp(given.data, loaded.definition, given.size))
    return;
  std::memcpy(loaded.definition, given.data, loaded.definition_size = given.size);
  for (int k = 0; k < 64; k++) loaded.values[kPlaces[k]] = quantiser(component, k);
}

// Feeds the segments under a rectangle of MCUs to the lanes, and turns what they decode into the
// samples of each component.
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
    if (skips_luma_ac()) load_luma_strides(lanes.codes);
    lay_out_tables();
    for (int c = 0; c < header.components; c++)
      load_quantisers(header.component[c], lanes.quantisers[c]);
  }

  // False if the table and the scan disagree.
  bool run() {
    const bool is_valid = decode_segments();
    for (LaneSet dirty = busy_ | copies_; dirty; dirty &= dirty - 1)
      std::fill_n(lanes_.coefficients[first_lane(dirty)], end_, 0);
    return is_valid;
  }

  bool has_overflowed() const { return has_overflowed_; }

 private:
  // A lane decodes its segment in runs, which restart markers divide.
  struct Work {
    int y, x, count;  // the MCUs of this run
    int segment_end;  // the column after the segment's last MCU
    std::int16_t dc[kMaxComponents];
    Checkpoint goal;  // the next checkpoint, with its bit as a position in the lane's stream
  };

  bool skips_luma_ac() const { return planes_[0].block_side == 1; }

  // Most images of a collection have the same layout.
  void lay_out_tables() {
    const Codes& codes = lanes_.codes;
    const int layout = 2 * layout_of(header_, codes) + skips_luma_ac();
    if (std::exchange(lanes_.layout, layout) == layout) return;
    for (std::uint32_t at = 0; at < end_; at += 64) {
      const int c = header_.component_of(static_cast<int>(at / 64) % header_.mcu_blocks);
      std::fill_n(lanes_.table_at + at, 64, codes.ac_slot[c] * kLookupSize);
      if (!c && skips_luma_ac()) std::fill_n(lanes_.table_at + at, 64 - kMaxLead, kLumaStrides);
      lanes_.table_at[at] = static_cast<std::uint16_t>(codes.dc_slot[c] * kLookupSize);
    }
    lanes_.queues.lay_out(header_, codes, kSegmentMcus);
    lanes_.table_at[end_] = kMaxCodes * kLookupSize;
  }

  bool decode_segments() {
    const int segments = mcus_.height * ((right() - 1) / kSegmentMcus - next_segment_ + 1);
    // Segments differ in length, so a few would not keep vectors busy for long.
    const int lanes = suits_vectors(segments / 3) ? kLanes : kScalarLanes;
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

  // Vectors and pairs keep one table for a whole block, which strides cannot.
  bool suits_vectors(int segments) const {
    return kernels_.run_vectors && segments >= kernels_.least_vector_lanes && !skips_luma_ac();
  }

  // Runs the kernel that is quickest for so many lanes, and returns those that have stopped.
  LaneSet run_busy_lanes() {
    const int count = static_cast<int>(ones_in(busy_));
    if (suits_vectors(count)) {
      if (count <= kLanes / 2) move_to_first(kLanes / 2);
      return kernels_.run_vectors(lanes_, busy_);
    }
    if (count > 2 || skips_luma_ac()) return LaneSet{1} << run_scalar_lanes();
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

// Brings the chroma of `inner` to full size in planes 1 and 2 of `image`.
class Upsampler {
 public:
  Upsampler(const Kernels& kernels, const Header& header, Rect mcus, Rect inner, int reduction)
      : kernels_(kernels),
        header_(header),
        first_(inner.left / 2),
        count_((inner.left + inner.width + 1) / 2 - first_),
        columns_(chroma_inside(header, mcus, reduction).width),
        rows_(chroma_inside(header, mcus, reduction).height),
        smooths_(smooths_chroma(header, reduction)) {}

  // libjpeg repeats the last real sample, not the encoder's padding.
  void extend_edges(Plane plane) const {
    for (int y = 0; y < rows_; y++) {
      std::uint8_t* row = plane.origin + y * plane.stride;
      row[-1] = row[0];
      row[columns_] = row[columns_ - 1];
    }
  }

  // Makes the rows of `out` from `top` up to `bottom`.
  void rows(Plane in, int top, int bottom, Plane out) const {
    const int count = count_, last = rows_ - 1;
    const bool both_axes = header_.luma_y == 2, smooths = smooths_;
    const Rounding rounding = both_axes ? kRounding420 : kRounding422;
    const auto upsample = kernels_.upsample;
    const std::uint8_t* from = in.origin + first_;
    std::uint8_t* to = out.origin + top * out.stride + 2 * first_;
    for (int y = top; y < bottom; y++, to += out.stride) {
      const int near_y = y >> both_axes;
      const int far_y = both_axes ? std::clamp(near_y + 2 * (y & 1) - 1, 0, last) : y;
      const std::uint8_t* nearer = from + near_y * in.stride;
      if (smooths) {
        upsample(nearer, from + far_y * in.stride, count, rounding, to);
      } else {
        for (int x = 0; x < 2 * count; x++) to[x] = nearer[x / 2];
      }
    }
  }

 private:
  const Kernels& kernels_;
  const Header& header_;
  const int first_, count_;   // the samples of a row that are wanted
  const int columns_, rows_;  // the decoded samples that lie inside the picture
  const bool smooths_;
};

}  // namespace

RegionDecoder::RegionDecoder(Isa isa)
    : kernels_(kernels_for(isa)),
      lanes_(std::make_unique<Lanes>()),
      table_builder_(kernels_),
      progressive_(kernels_) {
  for (int at = 0; at <= kSegmentCoefficients; at++) {
    lanes_->place_at[at] = static_cast<std::uint16_t>(at / 64 * 64 + kPlaces[at % 64]);
  }
}

Status RegionDecoder::build_table(Bytes file, const Header& header,
                                  std::vector<std::uint8_t>& table) {
  load_codes(header, lanes_->codes);
  return table_builder_.build(file, header, lanes_->codes, table);
}

Status RegionDecoder::decode(Bytes file, const Header& header, Bytes table, Rect region,
                             Workspace& workspace, Planes& out, bool luma_only, int reduction) {
  if (!header.is_progressive && table.size != table_bytes(header)) return Status::bad_table;
  const Rect mcus = mcus_under(header, {region.top * reduction, region.left * reduction,
                                        region.height * reduction, region.width * reduction});
  const int side = 8 / reduction;
  const int mcu_height = side * header.luma_y, mcu_width = side * header.luma_x;
  const Planes image =
      workspace.next({mcus.height * mcu_height, mcus.width * mcu_width, header.components});

  // In a draft of 4:2:0, libjpeg reduces the chroma half as much, and then need not upsample it.
  const bool has_larger_chroma = reduction > 1 && header.luma_y == 2;
  const bool subsampled = header.luma_x == 2 && !has_larger_chroma;
  Plane planes[kMaxComponents] = {};
  for (int c = 0; c < header.components; c++) {
    planes[c] = {image.plane[c], image.stride, c && has_larger_chroma ? 2 * side : side};
  }
  if (subsampled) {
    const std::ptrdiff_t stride = side * mcus.width + 8, plane_bytes = stride * side * mcus.height;
    std::uint8_t* chroma = chroma_.reserve(2 * static_cast<std::size_t>(plane_bytes));
    planes[1] = {chroma, stride, side};
    planes[2] = {chroma + plane_bytes, stride, side};
  }
  if (header.is_progressive) {
    if (!progressive_.decode(file, header, mcus, planes)) return Status::irregular;
  } else {
    Scheduler scheduler(kernels_, *lanes_, file, header, table, mcus, planes);
    if (!scheduler.run()) return Status::bad_table;
    if (scheduler.has_overflowed()) return Status::irregular;
  }

  const Rect inner{region.top - mcus.top * mcu_height, region.left - mcus.left * mcu_width,
                   region.height, region.width};
  out = image.view(inner);
  if (luma_only) out.channels = 1;
  if (out.channels == 1) return Status::ok;
  const Upsampler upsampler(kernels_, header, mcus, inner, reduction);
  for (int c = 1; subsampled && c < 3; c++) upsampler.extend_edges(planes[c]);
  // A band of rows stays in the fastest cache between the two stages.
  const int band = std::max(kBandPixels / region.width, 1);
  for (int y = 0; y < region.height; y += band) {
    const int top = inner.top + y, rows = std::min(band, region.height - y);
    for (int c = 1; subsampled && c < 3; c++) {
      upsampler.rows(planes[c], top, top + rows, {image.plane[c], image.stride});
    }
    kernels_.to_rgb(out.view({y, 0, rows, region.width}));
  }
  return Status::ok;
}

}  // namespace rf::jpeg
