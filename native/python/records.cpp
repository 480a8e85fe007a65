// The records of a .rec file, whatever they hold.
#include <cerrno>

#include "io/checksum.h"
#include "io/index.h"
#include "io/inflate.h"
#include "io/record.h"
#include "io/seek.h"
#include "io/snappy.h"
#include "python/readable.h"

namespace rf::python {
namespace {

template <typename T>
nb::bytes bytes_of(const std::vector<T>& items) {
  return nb::bytes(items.data(), items.size() * sizeof(T));
}

[[noreturn]] void raise_os_error(const io::Problem& problem, nb::handle path) {
  errno = problem.status == Status::os_error ? static_cast<int>(problem.first) : EIO;
  PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, path.ptr());
  throw nb::python_error();
}

nb::tuple read_record(const nb::bytes& path, std::uint64_t offset) {
  const std::string name = path_of(path);
  io::Blob payload;
  io::Problem problem;
  {
    const WithoutGil released;
    io::File file;
    if (!(problem = file.open({}, name)))
      problem = io::read_record(file, offset, SIZE_MAX, payload);
  }
  if (problem) return nb::make_tuple(tuple_of(problem), nb::bytes("", 0));
  return nb::make_tuple(nb::none(), nb::bytes(payload.data(), payload.size()));
}

nb::tuple scan_records(nb::handle core, std::uint64_t offset, std::uint64_t stop) {
  std::vector<io::Found> found;
  parse_file(core,
             [&](const io::Readable& file) { return io::scan_records(file, offset, stop, found); });
  return nb::make_tuple(bytes_of(found), offset);
}

// An image's table holds wherever the image is stored, so only the fingerprint is made anew.
nb::bytes entry_for(const nb::bytes& payload, const nb::bytes& image_entry) {
  const Bytes stored = view_of(payload), given = view_of(image_entry);
  std::vector<std::uint8_t> entry(given.data, given.data + given.size);
  if (entry.size() < io::kEntryHeader) entry.resize(io::kEntryHeader);
  const Isa isa = chosen_isa();
  io::seal_entry(entry, {static_cast<std::uint32_t>(stored.size), io::crc32c(stored, 0, isa)}, isa);
  return nb::bytes(entry.data(), entry.size());
}

using Table = nb::ndarray<std::uint8_t, nb::ndim<2>, nb::c_contig, nb::device::cpu>;
using Stored = nb::ndarray<const std::uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

// Spans that lie within a page of each other are read together.
io::Problem gather(const io::File& file, const std::int64_t* offsets, std::size_t count,
                   std::size_t width, std::uint8_t* out) {
  constexpr std::uint64_t kGap = 4096, kRun = 1 << 18;
  const auto at = [&](std::size_t i) { return static_cast<std::uint64_t>(offsets[i]); };
  std::vector<std::uint8_t> run;
  for (std::size_t i = 0, stop; i < count; i = stop) {
    for (stop = i + 1; stop < count; stop++) {
      if (at(stop) - at(stop - 1) > kGap || at(stop) - at(i) > kRun) break;
    }
    run.assign(at(stop - 1) - at(i) + width, 0);
    if (at(i) < file.size()) {
      const auto inside = std::min<std::uint64_t>(run.size(), file.size() - at(i));
      const io::Problem problem = file.read(at(i), inside, run.data());
      if (problem.status == Status::os_error) return problem;
    }
    for (std::size_t k = i; k < stop; k++) {
      std::copy_n(run.data() + (at(k) - at(i)), width, out + k * width);
    }
  }
  return {};
}

void read_spans(const nb::bytes& path, const Integers& offsets, const Table& out) {
  if (offsets.size() != out.shape(0)) throw nb::value_error("each offset needs a row");
  const std::string name = path_of(path);
  io::Problem problem;
  {
    const WithoutGil released;
    io::File file;
    if (!(problem = file.open({}, name))) {
      problem = gather(file, offsets.data(), offsets.size(), out.shape(1), out.data());
    }
  }
  if (problem) raise_os_error(problem, path);
}

nb::object parse_index(const nb::bytes& text) {
  const Bytes view = view_of(text);
  std::vector<std::int64_t> keys, offsets;
  bool is_plain;
  {
    const WithoutGil released;
    is_plain = io::parse_index(view, keys, offsets);
  }
  return is_plain ? nb::object(nb::make_tuple(bytes_of(keys), bytes_of(offsets))) : nb::none();
}

nb::tuple pack_integers(const Integers& values, std::uint64_t position) {
  std::vector<io::Block> blocks;
  std::vector<std::uint8_t> data;
  io::pack_integers(values.data(), values.size(), position, blocks, data);
  return nb::make_tuple(bytes_of(blocks), bytes_of(data));
}

void unpack_integers(const Stored& blocks, const Stored& data, const Integers& rows) {
  if (!io::unpack_integers({blocks.data(), blocks.size()}, {data.data(), data.size()}, rows.data(),
                           rows.size())) {
    throw nb::index_error("no such row");
  }
}

using SnappyValues = nb::ndarray<std::uint32_t, nb::shape<-1, 6>, nb::c_contig, nb::device::cpu>;

bool locate_in_snappy(const Stored& stream, const SnappyValues& values) {
  static_assert(sizeof(io::SnappyValue) == 6 * sizeof(std::uint32_t));
  const WithoutGil released;
  return io::locate_in_snappy({stream.data(), stream.size()},
                              reinterpret_cast<io::SnappyValue*>(values.data()), values.shape(0));
}

// None unless the stream holds exactly `size` bytes with that CRC-32.
nb::object inflate(const Stored& stream, std::size_t size, std::uint32_t crc) {
  if (size > stream.size() * io::kMostInflation) return nb::none();
  const Isa isa = chosen_isa();
  const std::unique_ptr<std::uint8_t[]> out(new std::uint8_t[size + 1 + io::kInflateSlack]);
  bool is_valid = false;
  {
    const WithoutGil released;
    is_valid = io::inflate_whole({stream.data(), stream.size()}, out.get(), size, isa) &&
               io::crc32({out.get(), size}, isa) == crc;
  }
  return is_valid ? nb::object(nb::bytes(out.get(), size)) : nb::none();
}

}  // namespace

void bind_records(nb::module_& m) {
  m.def("read_record", read_record);
  m.def("entry_for", entry_for);
  m.def("scan_records", scan_records);
  m.def("read_spans", read_spans);
  m.def("parse_index", parse_index);
  m.def("pack_integers", pack_integers);
  m.def("unpack_integers", unpack_integers);
  m.def("locate_in_snappy", locate_in_snappy);
  m.def("inflate", inflate);
  m.attr("BLOCK_VALUES") = io::kBlockValues;
}

}  // namespace rf::python
