#include "codecs/decoder.h"

#include "codecs/png/levels.h"
#include "cuda/recorder.h"
#include "kernels/output/transfer.h"

namespace rf::codecs {

ImageInfo JpegDecoder::info() const {
  return {{header_.height, header_.width, header_.components}, header_.orientation};
}

Shape JpegDecoder::shape_at(int reduction) const {
  return {reduced(header_.height, reduction), reduced(header_.width, reduction),
          header_.components};
}

Status JpegDecoder::build_table(Scratch& scratch, std::vector<std::uint8_t>& table) const {
  return needs_table() ? scratch.jpeg.build_table(file_, header_, table) : Status::unsupported;
}

Status JpegDecoder::decode(const Request& request, Scratch& scratch, Planes& out) const {
  return scratch.jpeg.decode(file_, header_, request.seek_table, request.region, scratch.workspace,
                             out, request.wants_luma, request.reduction);
}

Status JpegDecoder::decode_stored(const Request& request, Scratch& scratch, Samples& out) const {
  Planes planes;
  const Status status = decode(request, scratch, planes);
  // The planes of a workspace lie at equal distances.
  const std::ptrdiff_t band_stride = planes.channels > 1 ? planes.plane[1] - planes.plane[0] : 0;
  out = {SampleType::uint8, planes.plane[0], planes.stride, 1, band_stride};
  return status;
}

bool JpegDecoder::record(const Request& request, std::size_t, cuda::Recorder& recorder) const {
  if (header_.is_progressive || request.reduction > 1) return false;
  recorder.decode(file_, header_, request.seek_table, request.region);
  return true;
}

PngDecoder::PngDecoder(const png::Header& header, Conversion conversion)
    : header_(header), own_(conversion) {
  if (!header.has_transparency()) own_.alpha = Rule::allowed;
  if (header.depth < 16 || (header.has_profile && own_.depth == Rule::if_harmless))
    own_.depth = Rule::allowed;
}

bool PngDecoder::is_covered() const {
  return own_.alpha != Rule::by_pillow && own_.depth != Rule::by_pillow && png::has_levels(header_);
}

ImageInfo PngDecoder::info() const {
  return {{header_.height, header_.width, png::channels_of(header_)}, header_.orientation};
}

Status PngDecoder::build_table(Scratch& scratch, std::vector<std::uint8_t>& table) const {
  return takes_table() ? scratch.png.build_table(header_, table) : Status::unsupported;
}

Status PngDecoder::decode(const Request& request, Scratch& scratch, Planes& out) const {
  const int channels = png::channels_of(header_);
  if (request.wants_luma && channels > 1) return Status::unsupported;
  const Rect region = is_judged() ? Rect{0, 0, header_.height, header_.width} : request.region;
  out = scratch.workspace.next({region.height, region.width, channels});
  const Status status =
      png::decode_levels(scratch.png, header_, request.seek_table, region, scratch.isa, out);
  if (status != Status::ok || !is_judged()) return status;
  if ((own_.alpha == Rule::if_harmless && !png::is_visible_without_alpha(out)) ||
      (own_.depth == Rule::if_harmless && !png::uses_highest_bits(out))) {
    return Status::unsupported;
  }
  out = out.view(request.region);
  return Status::ok;
}

StoredFormat PngDecoder::stored_format() const {
  if (header_.colour == png::Colour::palette || header_.depth < 8) return {};
  return {header_.bands, header_.depth == 16 ? SampleType::uint16 : SampleType::uint8};
}

Status PngDecoder::decode_stored(const Request& request, Scratch& scratch, Samples& out) const {
  const Rect region = request.region;
  const int pixel = header_.pixel_bytes();
  const Planes rows = scratch.workspace.next({region.height, region.width * pixel, 1});
  out = {stored_format().type, rows.plane[0], rows.stride, pixel, header_.sample_bytes()};
  return scratch.png.decode_samples(header_, request.seek_table, region, rows.plane[0],
                                    rows.stride);
}

bool PngDecoder::has_labels() const {
  return header_.colour == png::Colour::palette ||
         (header_.colour == png::Colour::grey && header_.depth <= 8);
}

Status PngDecoder::decode_labels(Rect region, Scratch& scratch, Planes& out) const {
  out = scratch.workspace.next({region.height, region.width, 1});
  return scratch.png.decode_samples(header_, {}, region, out.plane[0], out.stride);
}

Status RawDecoder::decode(const Request& request, Scratch& scratch, Planes& out) const {
  out = output::read(pixels_, shape_, request.region, scratch.isa, scratch.workspace);
  return Status::ok;
}

bool RawDecoder::record(const Request& request, std::size_t picture_bytes,
                        cuda::Recorder& recorder) const {
  // Decoded pixels are uploaded only while they are not much more than the finished picture.
  constexpr std::size_t kFewBytes = std::size_t{1} << 20;
  const Rect region = request.region;
  const auto bytes = static_cast<std::size_t>(region.height) * region.width * shape_.channels;
  if (bytes > kFewBytes + picture_bytes) return false;
  recorder.unpack(pixels_, shape_, region);
  return true;
}

Status SampleDecoder::decode_stored(const Request& request, Scratch&, Samples& out) const {
  const Rect region = request.region;
  const std::int64_t top = std::int64_t{region.top} - held_.top,
                     left = std::int64_t{region.left} - held_.left;
  if (top < 0 || left < 0 || top + region.height > held_.height ||
      left + region.width > held_.width) {
    return Status::bad_plan;
  }
  out = samples_;
  out.first += top * out.row_stride + left * out.pixel_stride;
  return Status::ok;
}

void Probed::probe(Bytes file, Isa isa, Conversion conversion) noexcept {
  if (png::Header header; png::parse_header(file, isa, header) == Status::ok) {
    if (!decoder_.emplace<PngDecoder>(header, conversion).is_covered()) clear();
    return;
  }
  jpeg::Header header;
  if (jpeg::parse_header(file, header) == Status::ok ||
      jpeg::parse_progressive_header(file, header) == Status::ok) {
    decoder_.emplace<JpegDecoder>(file, header);
  } else {
    clear();
  }
}

}  // namespace rf::codecs
