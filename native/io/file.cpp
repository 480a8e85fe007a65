#include "io/file.h"

#include <algorithm>
#include <cerrno>

namespace rf::io {
namespace {

Problem os_error(int number) { return {Status::os_error, static_cast<std::uint64_t>(number)}; }

}  // namespace

Problem Held::read(std::uint64_t offset, std::size_t count, std::uint8_t* out) const {
  const bool is_inside = offset >= start_ && offset - start_ <= bytes_.size;
  const std::size_t skipped = is_inside ? static_cast<std::size_t>(offset - start_) : bytes_.size;
  const std::size_t found = std::min(count, bytes_.size - skipped);
  std::copy_n(bytes_.data + skipped, found, out);
  return found < count ? Problem{Status::short_data, count, found} : Problem{};
}

void File::borrow(const File& other) noexcept {
  close();
  lender_ = &other;
  descriptor_ = other.descriptor_;
  identity_ = other.identity_;
}

Problem File::open(std::string_view folder, std::string_view name) {
  return open(folder, name, nullptr);
}

Problem File::open_container(std::string_view path, const Identity& expected) {
  const Problem problem = open({}, path, has_changed_ ? &expected : nullptr);
  if (problem || !identity_.matches(expected)) return {Status::replaced, problem.first};
  return {};
}

Problem File::open(std::string_view folder, std::string_view name, const Identity* assumed) {
  const std::string_view current = lender_ ? lender_->path_ : path_;
  if (descriptor_ >= 0 && current.substr(0, folder.size()) == folder &&
      current.substr(folder.size()) == name) {
    return {};
  }
  close();
  path_.assign(folder).append(name);
  if (path_.find('\0') != std::string::npos) return os_error(EINVAL);
  const system::Opened opened = system::open_to_read(path_);
  descriptor_ = opened.descriptor;
  system::Identified found{false, opened.error, {}};
  if (descriptor_ >= 0) {
    is_assumed_ = assumed != nullptr;
    found = assumed ? system::Identified{true, 0, *assumed} : system::identify(descriptor_);
  }
  identity_ = found.identity;
  if (found.is_regular) return {};
  close();
  return found.error ? os_error(found.error) : Problem{Status::not_a_file};
}

Problem File::read(std::uint64_t offset, std::size_t count, std::uint8_t* out) const {
  for (std::size_t done = 0; done < count;) {
    const std::int64_t got = system::read_at(descriptor_, offset + done, count - done, out + done);
    if (got == 0) return {Status::short_data, count, done};
    if (got < 0) return os_error(static_cast<int>(-got));
    done += static_cast<std::size_t>(got);
  }
  return {};
}

void File::advise_read(std::uint64_t offset, std::uint64_t count) const noexcept {
  if (descriptor_ >= 0) system::advise_read(descriptor_, offset, count);
}

void File::close() noexcept {
  if (is_assumed_ && !system::identify(descriptor_).identity.matches(identity_)) {
    *has_changed_ = true;
  }
  is_assumed_ = false;
  if (descriptor_ >= 0 && !lender_) system::close(descriptor_);
  lender_ = nullptr;
  descriptor_ = -1;
}

}  // namespace rf::io
