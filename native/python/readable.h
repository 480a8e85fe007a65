// A `File.core` as something that the parsers can read: a path, or a file at a URL.
#pragma once

#include <cerrno>
#include <optional>

#include "python/convert.h"

namespace rf::python {

// Reads through Python, taking the GIL for each read.
class PythonFile final : public io::Readable {
 public:
  explicit PythonFile(nb::handle file)
      : reader_(file.attr("open")()), size_(nb::cast<std::uint64_t>(file.attr("size"))) {}

  std::uint64_t size() const override { return size_; }

  io::Problem read(std::uint64_t offset, std::size_t count, std::uint8_t* out) const override {
    constexpr io::Problem kFailed{Status::os_error, EIO};
    if (failure_) return kFailed;
    if (offset < start_ || offset - start_ + count > held_.size) {
      const nb::gil_scoped_acquire acquired;
      try {
        reader_.attr("seek")(offset);
        block_ = reader_.attr("read")(std::max(count, kBlock));
      } catch (nb::python_error& error) {
        failure_.emplace(std::move(error));
        return kFailed;
      }
      held_ = view_of(block_);
      start_ = offset;
    }
    return io::Held(held_, start_, size_).read(offset, count, out);
  }

  void raise_any_failure() const {
    if (failure_) throw std::move(*failure_);
  }

 private:
  static constexpr std::size_t kBlock = 1 << 16;

  nb::object reader_;
  std::uint64_t size_;
  mutable nb::object block_;
  mutable Bytes held_;
  mutable std::uint64_t start_ = 0;
  mutable std::optional<nb::python_error> failure_;
};

// Calls `parse` with the file, without the GIL. A problem that it returns is raised as an OSError.
template <typename Parse>
void parse_file(nb::handle core, const Parse& parse) {
  io::Problem problem;
  if (nb::isinstance<nb::bytes>(core)) {
    const std::string path = path_of(core);
    const WithoutGil released;
    io::File file;
    if (!(problem = file.open({}, path))) problem = parse(file);
  } else {
    const PythonFile file(core);
    {
      const WithoutGil released;
      problem = parse(file);
    }
    file.raise_any_failure();
  }
  if (!problem) return;
  errno = problem.status == Status::os_error ? static_cast<int>(problem.first) : EIO;
  PyErr_SetFromErrno(PyExc_OSError);
  throw nb::python_error();
}

}  // namespace rf::python
