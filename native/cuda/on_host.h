// Runs a launch on the host, one thread after another: for the tests and the fuzzers.
#pragma once

#include "cuda/device/threads.h"

namespace rf::cuda {

// Going backwards too shows a thread that depends on another.
inline void run_on_host(Kernel kernel, unsigned blocks, const Round& round, bool backwards) {
  const bool is_pixels = kernel == Kernel::pixels;
  const unsigned threads = is_pixels ? kPixelThreads : kSegmentThreads;
  short coefficients[64 * kSegmentThreads];
  for (short& coefficient : coefficients) coefficient = 77;
  for (unsigned i = 0; i < blocks; i++) {
    for (unsigned j = 0; j < threads; j++) {
      const unsigned block = backwards ? blocks - 1 - i : i;
      const unsigned thread = backwards ? threads - 1 - j : j;
      if (is_pixels) {
        run_pixels(round, block, thread);
      } else {
        run_segments(round, block, thread, coefficients);
      }
    }
  }
}

}  // namespace rf::cuda
