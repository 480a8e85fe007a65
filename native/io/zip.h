// Members of zips. Python reads the directory, and inflates the members that are deflated.
#pragma once

#include <vector>

#include "io/range_table.h"

namespace rf::io {

// Moves `offset` from the header of a stored member to its data. Only that header tells how far
// apart they are. Gives `bad_magic` if no stored member starts there.
[[nodiscard]] Problem skip_member_header(const Readable& file, std::uint64_t& offset);

// `places` has three numbers for each row: its zip among `files`, the offset of its header, and the
// size of its data. A row with any other zip is a file that does not exist.
std::shared_ptr<RangeTable> member_table(std::vector<Container> files,
                                         Span<const std::int64_t> places);

}  // namespace rf::io
