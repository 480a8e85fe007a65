#if defined(_WIN32)

#if !defined(NOMINMAX)
#define NOMINMAX
#endif
#include <fcntl.h>
#include <io.h>
#include <windows.h>

#include <algorithm>
#include <cerrno>
#include <climits>

#include "core/system.h"

namespace rf::system {
namespace {

constexpr std::uint64_t kTicksTo1970 = 116444736000000000;  // of 100 ns, from 1601

HANDLE handle_of(int descriptor) { return reinterpret_cast<HANDLE>(::_get_osfhandle(descriptor)); }

std::uint64_t joined(DWORD high, DWORD low) { return std::uint64_t{high} << 32 | low; }

// The calls that take narrow text would read it in the machine's code page.
std::wstring wide(const std::string& utf8) {
  const int size = static_cast<int>(std::min<std::size_t>(utf8.size(), INT_MAX));
  std::wstring text(utf8.size(), L'\0');
  text.resize(::MultiByteToWideChar(CP_UTF8, 0, utf8.data(), size, text.data(), size));
  return text;
}

}  // namespace

Opened open_to_read(const std::string& path) {
  const std::wstring name = wide(path);
  const int descriptor = ::_wopen(name.c_str(), _O_RDONLY | _O_BINARY | _O_NOINHERIT);
  if (descriptor < 0) {
    const int error = errno;
    const DWORD kind = ::GetFileAttributesW(name.c_str());
    const bool is_folder = kind != INVALID_FILE_ATTRIBUTES && (kind & FILE_ATTRIBUTE_DIRECTORY);
    return {-1, is_folder ? 0 : error};
  }
  return {descriptor, 0};
}

Identified identify(int descriptor) noexcept {
  BY_HANDLE_FILE_INFORMATION facts;
  const bool is_regular = ::GetFileType(handle_of(descriptor)) == FILE_TYPE_DISK;
  if (!is_regular || !::GetFileInformationByHandle(handle_of(descriptor), &facts)) {
    return {false, is_regular ? EIO : 0, {}};
  }
  const FILETIME& time = facts.ftLastWriteTime;
  const std::uint64_t ticks = joined(time.dwHighDateTime, time.dwLowDateTime) - kTicksTo1970;
  const Identity identity{joined(facts.nFileIndexHigh, facts.nFileIndexLow),
                          joined(facts.nFileSizeHigh, facts.nFileSizeLow),
                          static_cast<std::int64_t>(ticks * 100)};
  return {true, 0, identity};
}

std::int64_t read_at(int descriptor, std::uint64_t offset, std::size_t count,
                     std::uint8_t* out) noexcept {
  OVERLAPPED position{};
  position.Offset = static_cast<DWORD>(offset);
  position.OffsetHigh = static_cast<DWORD>(offset >> 32);
  const auto wanted = static_cast<DWORD>(std::min<std::size_t>(count, INT_MAX));
  DWORD got = 0;
  if (::ReadFile(handle_of(descriptor), out, wanted, &got, &position)) return got;
  return ::GetLastError() == ERROR_HANDLE_EOF ? 0 : -EIO;
}

void advise_read(int, std::uint64_t, std::uint64_t) noexcept {}

void close(int descriptor) noexcept { ::_close(descriptor); }

std::int64_t sleeps_of_thread() noexcept { return -1; }

std::int64_t blocks_of_thread() noexcept { return -1; }

std::uint8_t* map_pages(std::size_t size) noexcept {
  return static_cast<std::uint8_t*>(
      ::VirtualAlloc(nullptr, size, MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE));
}

void unmap_pages(std::uint8_t* pages, std::size_t) noexcept {
  ::VirtualFree(pages, 0, MEM_RELEASE);
}

std::int64_t process_id() noexcept { return ::GetCurrentProcessId(); }

std::mutex& fork_safe_mutex() {
  // Never freed, since a thread may still use it while the process exits.
  static std::mutex* const mutex = new std::mutex;
  return *mutex;
}

void name_thread(const char*) noexcept {}

}  // namespace rf::system

#endif
