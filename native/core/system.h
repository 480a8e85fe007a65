// All that the core asks of the operating system. system_posix.cpp and system_windows.cpp answer.
#pragma once

#include <mutex>
#include <string>

#include "core/base.h"

namespace rf::system {

// Tells whether a file has changed. `recfeed._core.system.identity` gives the same.
struct Identity {
  std::uint64_t inode = 0, size = 0;
  std::int64_t modified_ns = 0;  // only compared, so a date after 2262 may wrap

  // The inode is no proof: `cp` keeps it, and some network file systems renumber a file.
  bool matches(const Identity& other) const {
    return size == other.size && modified_ns == other.modified_ns;
  }
};

struct Opened {
  int descriptor = -1;
  int error = 0;  // errno; 0 for a folder that cannot be opened as such
};

// `path` is what Python's `os.fsencode` gives, which on Windows is UTF-8.
[[nodiscard]] Opened open_to_read(const std::string& path);

struct Identified {
  bool is_regular = false;
  int error = 0;  // errno
  Identity identity;
};

// What an open file is now.
[[nodiscard]] Identified identify(int descriptor) noexcept;

// The number of bytes read, which may be few and is 0 at the end, or minus errno. Threads may
// share the descriptor.
[[nodiscard]] std::int64_t read_at(int descriptor, std::uint64_t offset, std::size_t count,
                                   std::uint8_t* out) noexcept;

// Says that these bytes will be read soon. Only Linux listens.
void advise_read(int descriptor, std::uint64_t offset, std::uint64_t count) noexcept;

void close(int descriptor) noexcept;

// How often the calling thread has slept, or -1 where the system does not say.
[[nodiscard]] std::int64_t sleeps_of_thread() noexcept;

// The blocks that the calling thread has had fetched from storage, or -1 as above.
[[nodiscard]] std::int64_t blocks_of_thread() noexcept;

// `size` bytes of zeros from the start of a page, or null.
[[nodiscard]] std::uint8_t* map_pages(std::size_t size) noexcept;
void unmap_pages(std::uint8_t* pages, std::size_t size) noexcept;

[[nodiscard]] std::int64_t process_id() noexcept;

// For short sections on data that a forked child goes on using. No thread holds it during a fork.
std::mutex& fork_safe_mutex();

// The name that debuggers and `top` show for the calling thread. Only Linux listens.
void name_thread(const char* name) noexcept;

#if !defined(_WIN32)
// Starts a thread that kills this process and the group it leads when the blocking socket
// `lifeline` is closed at its other end.
void die_with(int lifeline);
#endif

}  // namespace rf::system
