// The one interface behind which images are decoded: `probe`, and then `decode` of a region.
#pragma once

#include <variant>

#include "codecs/jpeg/decoder.h"

namespace rf::cuda {
class Recorder;
}

namespace rf::codecs {

struct ImageInfo {
  Shape shape;          // as it is stored
  int orientation = 1;  // EXIF, 1 to 8
};

// What one thread keeps from image to image.
struct Scratch {
  explicit Scratch(Isa chosen) : isa(chosen), jpeg(chosen) {}

  void trim() noexcept {
    jpeg.trim();
    workspace.trim();
  }

  Isa isa;
  jpeg::RegionDecoder jpeg;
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
  // The shape of a draft that is 1, 2, 4 or 8 times smaller. Pillow's pixels come reduced already.
  virtual Shape shape_at(int) const { return info().shape; }

  // Whether `decode` needs the seek table that `build_table` makes.
  virtual bool needs_table() const { return false; }
  // Goes through the whole image and appends its table. Gives `ok`, `cut` or `irregular`.
  [[nodiscard]] virtual Status build_table(Scratch&, std::vector<std::uint8_t>&) const {
    return Status::unsupported;
  }

  // Sets `out` to the region, in the scratch's workspace. A table is not trusted: one that does not
  // fit gives `bad_table`. An image that Pillow must judge gives `irregular`.
  [[nodiscard]] virtual Status decode(const Request& request, Scratch& scratch,
                                      Planes& out) const = 0;

  // Has a GPU do the same. False if the host should render the picture, whose size is given.
  virtual bool record(const Request& request, std::size_t picture_bytes,
                      cuda::Recorder& recorder) const = 0;

 protected:
  ~Decoder() = default;
};

class JpegDecoder final : public Decoder {
 public:
  JpegDecoder(Bytes file, const jpeg::Header& header) : file_(file), header_(header) {}

  ImageInfo info() const override;
  Shape shape_at(int reduction) const override;
  bool needs_table() const override { return !header_.is_progressive; }
  Status build_table(Scratch& scratch, std::vector<std::uint8_t>& table) const override;
  Status decode(const Request& request, Scratch& scratch, Planes& out) const override;
  bool record(const Request& request, std::size_t, cuda::Recorder& recorder) const override;

 private:
  Bytes file_;
  jpeg::Header header_;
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

// The decoder for an encoded image, held in place. It is empty for a format that only Pillow reads.
class Probed {
 public:
  void probe(Bytes file) noexcept;
  void hold(const std::uint8_t* pixels, Shape shape) {
    decoder_.emplace<RawDecoder>(pixels, shape);
  }
  void clear() { decoder_ = std::monostate{}; }

  const Decoder* get() const {
    if (const Decoder* jpeg = std::get_if<JpegDecoder>(&decoder_)) return jpeg;
    return std::get_if<RawDecoder>(&decoder_);
  }

 private:
  std::variant<std::monostate, JpegDecoder, RawDecoder> decoder_;
};

}  // namespace rf::codecs
