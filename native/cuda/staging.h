// Copies into pinned memory, which for a batch from a worker process is too much for one core.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace rf::cuda {

// Addresses to and from, and a count of bytes.
using Copy = std::array<std::uint64_t, 3>;

// Large copies are shared among a few threads that last as long as the call.
void stage(const std::vector<Copy>& copies) noexcept;

}  // namespace rf::cuda
