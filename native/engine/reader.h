// Reads a run of samples. A disk that keeps one read waiting is given the rest at once.
#pragma once

#include <functional>

#include "engine/sample.h"

namespace rf::engine {

struct ReadOptions {
  std::size_t limit = SIZE_MAX;  // on the bytes of each image
  // If not, every sample is read into the same memory, which then stays in the processor's cache.
  bool keeps_samples = true;
  bool is_disk_slow = false;
};

// Reads `count` rows from `first` on, and calls `use(row, sample)` with each, in order, on the
// calling thread, until that returns false. Row `first + i` is kept in `samples[i]`. Returns
// `count` if a disk kept the reads waiting, and otherwise 0.
//
// If a file of many samples proves to have changed, every row is read and used a second time, and
// those of that file then have the problem `replaced`.
std::size_t read_samples(const Rows& rows, std::size_t first, std::size_t count,
                         ReadOptions options, std::vector<Sample>& samples,
                         const std::function<bool(std::size_t, Sample&)>& use);

}  // namespace rf::engine
