// Memory for batches, which is reused only after a batch's last view has died.
#pragma once

#include <deque>

#include "core/span.h"

namespace rf::engine {

// The memory goes back to where it came from when the last copy of its owner is dropped.
using Lease = Span<std::uint8_t>;

// Memory of no pool, aligned to 64 bytes. Throws std::bad_alloc.
Lease allocate(std::size_t size);

// Fresh memory costs a page fault for every page, which is as slow as decoding into it. There is no
// limit on leases, so the loader never waits for a holder; only the idle blocks are limited.
class BufferPool : public std::enable_shared_from_this<BufferPool> {
 public:
  explicit BufferPool(std::size_t most_idle) : most_idle_(most_idle) {}

  // Any thread may call this. Throws std::bad_alloc.
  Lease lease(std::size_t size);

 private:
  struct Unmap {
    std::size_t size;
    void operator()(std::uint8_t* pages) const noexcept;
  };
  using Block = std::unique_ptr<std::uint8_t, Unmap>;

  Block take_idle(std::size_t size);
  void give_back(Block block) noexcept;

  std::size_t most_idle_;
  std::deque<Block> idle_;  // the most recently used last
};

}  // namespace rf::engine
