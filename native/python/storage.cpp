// Reading ahead, and the members of a tar.
#include "engine/reader.h"
#include "io/tar.h"
#include "python/place.h"
#include "python/readable.h"

namespace rf::python {
namespace {

nb::tuple read_places(const nb::list& given) {
  const nb::tuple items(given);
  std::vector<engine::Place> places;
  for (const nb::handle item : items) places.push_back(place_of(item));
  std::vector<engine::Sample> samples(places.size());
  std::size_t slow;
  {
    const WithoutGil released;
    slow = engine::fetch_all(places, samples);
  }
  nb::list held;
  for (std::size_t i = 0; i < places.size(); i++) {
    held.append(places[i].is_on_disk() ? held_place(samples[i]) : nb::borrow<nb::tuple>(items[i]));
    samples[i] = {};
  }
  return nb::make_tuple(held, slow);
}

nb::tuple scan_tar(nb::handle core, std::uint64_t offset, std::uint64_t stop) {
  io::Members members;
  io::TarEnd end{};
  parse_file(core, [&](const io::Readable& file) {
    return io::scan_tar(file, offset, stop, members, end);
  });
  return nb::make_tuple(nb::bytes(members.found.data(), members.found.size() * sizeof(io::Member)),
                        nb::bytes(members.names.data(), members.names.size()), offset, end);
}

}  // namespace

void bind_storage(nb::module_& m) {
  nb::enum_<io::TarEnd>(m, "TarEnd")
      .value("more", io::TarEnd::more)
      .value("marked", io::TarEnd::marked)
      .value("unmarked", io::TarEnd::unmarked)
      .value("cut", io::TarEnd::cut)
      .value("damaged", io::TarEnd::damaged)
      .value("too_long", io::TarEnd::too_long);
  m.def("read_places", read_places);
  m.def("scan_tar", scan_tar);
}

}  // namespace rf::python
