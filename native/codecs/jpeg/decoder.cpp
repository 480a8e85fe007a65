#include "codecs/jpeg/decoder.h"

#include <algorithm>

#include "codecs/jpeg/scheduler.h"
#include "codecs/jpeg/segments.h"

namespace rf::jpeg {
namespace {

constexpr int kBandPixels = 2048;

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
    const Status status = decode_mcus(kernels_, *lanes_, file, header, table, mcus, planes);
    if (status != Status::ok) return status;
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
