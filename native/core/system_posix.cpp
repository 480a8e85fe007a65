#if !defined(_WIN32)

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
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
  return {descriptor, descriptor < 0 ? errno : 0};
}

Identified identify(int descriptor) noexcept {
  struct stat status{};
  if (::fstat(descriptor, &status) != 0) return {false, errno, {}};
  const auto size = static_cast<std::uint64_t>(status.st_size);
  return {S_ISREG(status.st_mode), 0, {status.st_ino, size, modified_ns(status)}};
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

std::uint8_t* map_pages(std::size_t size) noexcept {
  void* const pages =
      ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) return nullptr;
#if defined(MADV_HUGEPAGE)
  constexpr std::size_t kHugeBytes = std::size_t{4} << 20;  // from which NumPy too asks for them
  if (size >= kHugeBytes) ::madvise(pages, size, MADV_HUGEPAGE);
#endif
  return static_cast<std::uint8_t*>(pages);
}

void unmap_pages(std::uint8_t* pages, std::size_t size) noexcept { ::munmap(pages, size); }

std::int64_t process_id() noexcept { return ::getpid(); }

std::mutex& fork_safe_mutex() {
  // Never freed, since a thread may still use it while the process exits.
  static std::mutex* const mutex = [] {
    const auto unlock = [] { fork_safe_mutex().unlock(); };
    ::pthread_atfork([] { fork_safe_mutex().lock(); }, unlock, unlock);
    return new std::mutex;
  }();
  return *mutex;
}

void name_thread([[maybe_unused]] const char* name) noexcept {
#if defined(__linux__)
  ::pthread_setname_np(::pthread_self(), name);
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
