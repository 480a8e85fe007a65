// The members of an uncompressed tar: ustar, PAX and GNU's long names.
#pragma once

#include <string>
#include <vector>

#include "io/file.h"

namespace rf::io {

constexpr std::uint64_t kTarBlock = 512;
constexpr std::size_t kMaxTarName = 4096;
// Of one extended header, and of the zeros between two members.
constexpr std::uint64_t kMaxTarExtra = std::uint64_t{1} << 20;

// In place of a size: the bytes are not there as they are, since it is a link or a sparse file.
constexpr std::int64_t kNotStored = -1;

struct Member {
  std::int64_t offset, size;
};

struct Members {
  std::vector<Member> found;
  std::string names;  // each ends with a zero
};

enum class TarEnd {
  more,      // `stop` was reached
  marked,    // zeros end the file, as they should
  unmarked,  // the file ends after a member
  cut,       // the file ends inside the member at `offset`
  damaged,   // no valid header is at `offset`
  too_long,  // a name or an extended header is over its limit
};

// Appends the files whose headers start in [offset, stop), and moves `offset` past them. Tars that
// were joined end to end are read as one.
[[nodiscard]] Problem scan_tar(const Readable& file, std::uint64_t& offset, std::uint64_t stop,
                               Members& members, TarEnd& end);

}  // namespace rf::io
