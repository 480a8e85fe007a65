// One sequential JPEG in memory, on which plans are rendered with no source and no loader.
#include "io/checksum.h"
#include "io/seek.h"
#include "python/handles.h"

namespace rf::python {
namespace {

// libjpeg raises for want of an end marker, which our own scan can do without.
bool is_complete(Bytes file) {
  jpeg::Header header;
  if (jpeg::parse_header(file, header) != Status::ok) return false;
  for (std::size_t end = file.size; end >= header.scan + 2; end--) {
    if (file.data[end - 1] == 0xD9 && file.data[end - 2] == 0xFF) return true;
  }
  return false;
}

// Once it has its table it does not change, and threads may share it.
class EncodedImage {
 public:
  explicit EncodedImage(const nb::bytes& given) : data(given), isa_(chosen_isa()) {
    const Bytes file = view_of(data);
    if (file.size && file.data[0] == 0xFF && !is_complete(file)) return;
    probed_.probe(file, isa_);
    fingerprint_ = {static_cast<std::uint32_t>(file.size), io::crc32c(file, 0, isa_)};
  }

  nb::object shape() const {
    if (!probed_.get()) return nb::none();
    const Shape stored = decoder().info().shape;
    return nb::make_tuple(stored.height, stored.width, stored.channels);
  }

  bool takes_table() const { return decoder().takes_table(); }

  std::uint64_t key() const {
    return std::uint64_t{fingerprint_.length} << 32 | fingerprint_.checksum;
  }

  bool use_entry(const nb::bytes& entry) {
    io::Fingerprint recorded;
    Bytes table;
    const bool fits = io::open_entry(view_of(entry), isa_, recorded, table) &&
                      recorded.length == fingerprint_.length &&
                      recorded.checksum == fingerprint_.checksum;
    if (fits) keep(entry);
    return fits;
  }

  nb::object build_entry() {
    const codecs::Decoder& image = decoder();
    std::vector<std::uint8_t> entry(io::kEntryHeader);
    const Status status = [&] {
      const WithoutGil released;
      return engine::Renderer::of_thread(isa_).build_table(image, entry);
    }();
    if (status != Status::ok) return nb::none();
    io::seal_entry(entry, fingerprint_, isa_);
    keep(nb::bytes(entry.data(), entry.size()));
    return entry_;
  }

  Status render(const ops::OpList& plan, const Array& batch, std::size_t row,
                bool interleaved) const {
    const output::Target target = target_in(batch, row, interleaved);
    const codecs::Decoder& image = decoder();
    const WithoutGil released;
    return engine::Renderer::of_thread(isa_).render(image, table_, plan, target);
  }

  Status draw(const Output& output, std::size_t view, std::size_t row,
              const plan::Plan& plan) const {
    const engine::Picture picture = output.picture(view, row);
    const engine::Drawing drawing{decoder(), table_, plan};
    const Status status = [&] {
      const WithoutGil released;
      return output.own->draw(picture, drawing, engine::Renderer::of_thread(isa_));
    }();
    output.require_memory();
    return status;
  }

  const nb::bytes data;

 private:
  const codecs::Decoder& decoder() const {
    if (!probed_.get()) throw nb::value_error("only Pillow reads this image");
    return *probed_.get();
  }

  void keep(const nb::bytes& entry) {
    if (entry_.is_valid()) throw nb::value_error("the image has a table already");
    entry_ = entry;
    const Bytes whole = view_of(entry);
    table_ = {whole.data + io::kEntryHeader, whole.size - io::kEntryHeader};
  }

  const Isa isa_;
  codecs::Probed probed_;
  io::Fingerprint fingerprint_;
  nb::object entry_;
  Bytes table_;
};

}  // namespace

void bind_encoded(nb::module_& m) {
  nb::class_<EncodedImage>(m, "EncodedImage")
      .def(nb::init<const nb::bytes&>())
      .def_ro("data", &EncodedImage::data)
      .def_prop_ro("shape", &EncodedImage::shape)
      .def_prop_ro("takes_table", &EncodedImage::takes_table)
      .def_prop_ro("key", &EncodedImage::key)
      .def("use_entry", &EncodedImage::use_entry)
      .def("build_entry", &EncodedImage::build_entry)
      .def("render", &EncodedImage::render, "plan"_a, "batch"_a.noconvert(), "row"_a,
           "interleaved"_a)
      .def("draw", &EncodedImage::draw);
}

}  // namespace rf::python
