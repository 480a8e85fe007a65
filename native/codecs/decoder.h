// The one interface behind which images are decoded: `probe`, and then `decode` of a region.
#pragma once

#include <string_view>
#include <variant>

#include "codecs/jpeg/decoder.h"
#include "codecs/png/decoder.h"
#include "core/samples.h"

namespace rf::cuda {
class Recorder;
}

namespace rf::codecs {

struct ImageInfo {
  Shape shape;          // as it is stored
  int orientation = 1;  // EXIF, 1 to 8
};

// Whether a decoder may give an image that has more than 8-bit levels hold.
enum class Rule {
  by_pillow,    // no, since an option says what becomes of the rest
  if_harmless,  // only if the whole picture shows that little is lost
  allowed,
};

// What a source's options and its mode allow.
struct Conversion {
  Rule alpha = Rule::by_pillow;  // transparency is a fourth channel, which the plan may drop
  Rule depth = Rule::by_pillow;  // of 16 bits, the highest 8 are kept
};

// What `decode_stored` gives. With no bands, that is left to Python.
struct StoredFormat {
  int bands = 0;
  SampleType type = SampleType::uint8;
};

// What one thread keeps from image to image.
struct Scratch {
  explicit Scratch(Isa chosen) : isa(chosen), jpeg(chosen), png(chosen) {}

  void trim() noexcept {
    jpeg.trim();
    png.trim();
    workspace.trim();
  }

  Isa isa;
  jpeg::RegionDecoder jpeg;
  png::RegionDecoder png;
  Workspace workspace;
};

struct Request {
  Rect region;  // which lies inside the image
  Bytes seek_table;
  bool wants_luma = false;  // a JPEG's stored luma, in place of its colours
  int reduction = 1;        // the region is one of `shape_at(reduction)`
};

// One image, whose bytes must outlive this. Methods may throw std::bad_alloc.
class Decoder {
 public:
  virtual ImageInfo info() const = 0;
  // Pillow's name for the format. Empty for pixels.
  virtual std::string_view format() const { return ""; }
  bool can_draft() const { return format() == "JPEG"; }
  // The shape of a draft that is 1, 2, 4 or 8 times smaller. Pillow's pixels come reduced already.
  virtual Shape shape_at(int) const { return info().shape; }

  // Whether `decode` needs the seek table that `build_table` makes.
  virtual bool needs_table() const { return false; }
  // Whether `decode` can use one, and whether regions like this one make it worth building.
  virtual bool takes_table() const { return needs_table(); }
  virtual bool gains_from_table(Rect) const { return takes_table(); }
  // Goes through the whole image and appends its table. Gives `ok`, `cut` or `irregular`, or
  // `unsupported` unless it `takes_table`.
  [[nodiscard]] virtual Status build_table(Scratch&, std::vector<std::uint8_t>&) const {
    return Status::unsupported;
  }

  // Sets `out` to the region, in the scratch's workspace. A table is not trusted: one that does not
  // fit gives `bad_table`. An image that Pillow must judge gives `irregular` or `unsupported`.
  [[nodiscard]] virtual Status decode(const Request& request, Scratch& scratch,
                                      Planes& out) const = 0;

  virtual StoredFormat stored_format() const { return {}; }
  // As `decode`, with the values and the bands that the file has.
  [[nodiscard]] virtual Status decode_stored(const Request&, Scratch&, Samples&) const {
    return Status::unsupported;
  }

  // Whether it stores a palette's index or a grey of up to 8 bits for each pixel, as a mask does.
  virtual bool has_labels() const { return false; }
  // Sets `out` to one plane of those in the region.
  [[nodiscard]] virtual Status decode_labels(Rect, Scratch&, Planes&) const {
    return Status::unsupported;
  }

  // Has a GPU do the same as `decode`. False if the host should render the picture, whose size is
  // given.
  virtual bool record(const Request& request, std::size_t picture_bytes,
                      cuda::Recorder& recorder) const = 0;

 protected:
  ~Decoder() = default;
};

class JpegDecoder final : public Decoder {
 public:
  JpegDecoder(Bytes file, const jpeg::Header& header) : file_(file), header_(header) {}

  ImageInfo info() const override;
  std::string_view format() const override { return "JPEG"; }
  Shape shape_at(int reduction) const override;
  bool needs_table() const override { return !header_.is_progressive; }
  Status build_table(Scratch& scratch, std::vector<std::uint8_t>& table) const override;
  Status decode(const Request& request, Scratch& scratch, Planes& out) const override;
  StoredFormat stored_format() const override { return {header_.components}; }
  Status decode_stored(const Request& request, Scratch& scratch, Samples& out) const override;
  bool record(const Request& request, std::size_t, cuda::Recorder& recorder) const override;

 private:
  Bytes file_;
  jpeg::Header header_;
};

// It leaves the host to render, since inflating does not suit a GPU.
class PngDecoder final : public Decoder {
 public:
  PngDecoder(const png::Header& header, Conversion conversion);

  // False if the conversion leaves this image to Pillow.
  bool is_covered() const;

  ImageInfo info() const override;
  std::string_view format() const override { return "PNG"; }
  bool takes_table() const override { return !is_judged() && png::takes_table(header_); }
  bool gains_from_table(Rect region) const override {
    return !is_judged() && png::gains_from_table(header_, region);
  }
  Status build_table(Scratch& scratch, std::vector<std::uint8_t>& table) const override;
  Status decode(const Request& request, Scratch& scratch, Planes& out) const override;
  StoredFormat stored_format() const override;
  Status decode_stored(const Request& request, Scratch& scratch, Samples& out) const override;
  bool has_labels() const override;
  Status decode_labels(Rect region, Scratch& scratch, Planes& out) const override;
  bool record(const Request&, std::size_t, cuda::Recorder&) const override { return false; }

 private:
  // Such an image is decoded whole, so that the decision does not depend on the crop.
  bool is_judged() const {
    return own_.alpha == Rule::if_harmless || own_.depth == Rule::if_harmless;
  }

  png::Header header_;
  Conversion own_;  // `allowed` for what this image does not have
};

// Contiguous, interleaved pixels, from Pillow or from the user.
class RawDecoder final : public Decoder {
 public:
  RawDecoder(const std::uint8_t* pixels, Shape shape) : pixels_(pixels), shape_(shape) {}

  ImageInfo info() const override { return {shape_}; }
  Status decode(const Request& request, Scratch& scratch, Planes& out) const override;
  bool record(const Request& request, std::size_t picture_bytes,
              cuda::Recorder& recorder) const override;

 private:
  const std::uint8_t* pixels_;
  Shape shape_;
};

// Stored values in memory, from tifffile or from the user.
class SampleDecoder final : public Decoder {
 public:
  // `samples` are the part `held` of the image.
  SampleDecoder(const Samples& samples, Shape shape, Rect held)
      : samples_(samples), shape_(shape), held_(held) {}

  ImageInfo info() const override { return {shape_}; }
  Status decode(const Request&, Scratch&, Planes&) const override { return Status::unsupported; }
  StoredFormat stored_format() const override { return {shape_.channels, samples_.type}; }
  Status decode_stored(const Request& request, Scratch& scratch, Samples& out) const override;
  bool record(const Request&, std::size_t, cuda::Recorder&) const override { return false; }

 private:
  Samples samples_;
  Shape shape_;
  Rect held_;
};

// The decoder for an encoded image, held in place. It is empty for a format that only Pillow reads.
class Probed {
 public:
  void probe(Bytes file, Isa isa, Conversion conversion = {}) noexcept;
  void hold(const std::uint8_t* pixels, Shape shape) {
    decoder_.emplace<RawDecoder>(pixels, shape);
  }
  void hold(const std::uint8_t* values, Shape shape, SampleType type) {
    const std::ptrdiff_t value = bytes_of(type), pixel = value * shape.channels;
    decoder_.emplace<SampleDecoder>(Samples{type, values, pixel * shape.width, pixel, value}, shape,
                                    Rect{0, 0, shape.height, shape.width});
  }
  void clear() { decoder_ = std::monostate{}; }

  const Decoder* get() const {
    if (const Decoder* jpeg = std::get_if<JpegDecoder>(&decoder_)) return jpeg;
    if (const Decoder* png = std::get_if<PngDecoder>(&decoder_)) return png;
    if (const Decoder* samples = std::get_if<SampleDecoder>(&decoder_)) return samples;
    return std::get_if<RawDecoder>(&decoder_);
  }

 private:
  std::variant<std::monostate, JpegDecoder, PngDecoder, RawDecoder, SampleDecoder> decoder_;
};

}  // namespace rf::codecs
