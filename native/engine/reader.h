// Reads many samples. A disk that keeps one read waiting is given the rest at once.
#pragma once

#include "engine/sample.h"

namespace rf::engine {

// Loads each place into its sample. Returns their number if a disk kept them waiting, or else 0.
std::size_t load_all(const std::vector<Place>& places, std::size_t limit, Isa isa,
                     std::vector<Sample>& samples) noexcept;

// As `load_all`, but only fetches, and from a disk that is known to be slow.
std::size_t fetch_all(const std::vector<Place>& places, std::vector<Sample>& samples) noexcept;

}  // namespace rf::engine
