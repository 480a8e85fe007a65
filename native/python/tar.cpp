// The members of a tar.
#include "io/tar.h"

#include "python/convert.h"
#include "python/readable.h"

namespace rf::python {
namespace {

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

void bind_tar(nb::module_& m) {
  nb::enum_<io::TarEnd>(m, "TarEnd")
      .value("more", io::TarEnd::more)
      .value("marked", io::TarEnd::marked)
      .value("unmarked", io::TarEnd::unmarked)
      .value("cut", io::TarEnd::cut)
      .value("damaged", io::TarEnd::damaged)
      .value("too_long", io::TarEnd::too_long);
  m.def("scan_tar", scan_tar);
}

}  // namespace rf::python
