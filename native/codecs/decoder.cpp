#include "codecs/decoder.h"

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

bool JpegDecoder::record(const Request& request, std::size_t, cuda::Recorder& recorder) const {
  if (header_.is_progressive || request.reduction > 1) return false;
  recorder.decode(file_, header_, request.seek_table, request.region);
  return true;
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

void Probed::probe(Bytes file) noexcept {
  jpeg::Header header;
  if (jpeg::parse_header(file, header) == Status::ok ||
      jpeg::parse_progressive_header(file, header) == Status::ok) {
    decoder_.emplace<JpegDecoder>(file, header);
  } else {
    clear();
  }
}

}  // namespace rf::codecs
