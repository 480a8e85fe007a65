#if !defined(_WIN32)

#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <thread>

#include "core/system.h"

namespace rf::system {
namespace {

std::int64_t modified_ns(const struct stat& status) {
#if defined(__APPLE__)
  const timespec& time = status.st_mtimespec;
#else
  const timespec& time = status.st_mtim;
#endif
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(time.tv_sec) * 1000000000 +
                                   time.tv_nsec);
}

}  // namespace

Opened open_to_read(const std::string& path) {
  int descriptor;
  do {
    // Without O_NONBLOCK, opening a named pipe would wait for ever. Files ignore it.
    descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  } while (descriptor < 0 && errno == EINTR);
  struct stat status{};
  const int error = descriptor < 0 || ::fstat(descriptor, &status) != 0 ? errno : 0;
  if (error || !S_ISREG(status.st_mode)) {
    if (descriptor >= 0) close(descriptor);
    return {-1, error, {}};
  }
  const auto size = static_cast<std::uint64_t>(status.st_size);
  return {descriptor, 0, {status.st_ino, size, modified_ns(status)}};
}

std::int64_t read_at(int descriptor, std::uint64_t offset, std::size_t count,
                     std::uint8_t* out) noexcept {
  count = std::min<std::size_t>(count, INT_MAX);  // macOS refuses more
  for (;;) {
    const ssize_t got = ::pread(descriptor, out, count, static_cast<off_t>(offset));
    if (got >= 0) return got;
    if (errno != EINTR) return -errno;
  }
}

void advise_read([[maybe_unused]] int descriptor, [[maybe_unused]] std::uint64_t offset,
                 [[maybe_unused]] std::uint64_t count) noexcept {
#if defined(POSIX_FADV_WILLNEED)
  if (count == 0) return;  // which would mean the whole file
  ::posix_fadvise(descriptor, static_cast<off_t>(offset), static_cast<off_t>(count),
                  POSIX_FADV_WILLNEED);
#endif
}

void close(int descriptor) noexcept { ::close(descriptor); }

std::int64_t sleeps_of_thread() noexcept {
#if defined(RUSAGE_THREAD)
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_nvcsw;
#else
  return -1;
#endif
}

std::int64_t blocks_of_thread() noexcept {
#if defined(RUSAGE_THREAD)
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  return usage.ru_inblock;
#else
  return -1;
#endif
}

void die_with(int lifeline) {
  std::thread([lifeline] {
    char byte;
    while (::read(lifeline, &byte, 1) < 0 && errno == EINTR) continue;
    ::kill(-::getpid(), SIGKILL);
    ::_exit(1);  // it leads no group
  }).detach();
}

}  // namespace rf::system

#endif
