// The members of a tar that have one ending, such as the captions.
#pragma once

#include <unordered_map>

#include "engine/columns/column.h"

namespace rf::engine {

// How a member's text becomes a class.
struct ClassRule {
  std::unordered_map<std::string, std::int64_t> numbers;  // for each spelling of a class's name
  std::size_t class_count = 0;                            // 0 if the classes have no names
  bool prefers_numbers = false;  // a number is a number, even where it is a class's name too
};

// Each range is a member's header and then its data. The value is that data, or with a rule an
// int64. A member that is no class keeps its data, beside the issue.
ColumnPointer member_column(std::shared_ptr<io::RangeTable> ranges, std::optional<ClassRule> rule);

}  // namespace rf::engine
