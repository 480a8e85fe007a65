#include "engine/buffer_pool.h"

#include <new>

#include "core/system.h"

namespace rf::engine {
namespace {

// Below this the allocator reuses memory by itself.
constexpr std::size_t kSmallestBlock = std::size_t{1} << 17;
constexpr std::size_t kAlignment = 64;  // JAX copies an array that is aligned less

}  // namespace

Lease allocate(std::size_t size) {
  if (size > PTRDIFF_MAX / 2) throw std::bad_alloc();
  const std::shared_ptr<std::uint8_t[]> memory(new std::uint8_t[size + kAlignment]);
  const auto misalignment = reinterpret_cast<std::uintptr_t>(memory.get()) % kAlignment;
  return {memory.get() + kAlignment - misalignment, size, Owner(memory, memory.get())};
}

void BufferPool::Unmap::operator()(std::uint8_t* pages) const noexcept {
  system::unmap_pages(pages, size);
}

// Blocks are mapped pages. glibc would keep a freed block of up to 32 MB in the arena of the thread
// that asked for it, and as threads come and go each arena grows to the most that it has held.
Lease BufferPool::lease(std::size_t size) {
  if (size < kSmallestBlock) return allocate(size);
  Block block = take_idle(size);
  if (!block) block = Block(system::map_pages(size), Unmap{size});
  if (!block) throw std::bad_alloc();
  const Unmap unmap = block.get_deleter();
  const std::shared_ptr<std::uint8_t> pages(block.release(),
                                            [unmap, weak = weak_from_this()](std::uint8_t* data) {
                                              Block freed(data, unmap);
                                              if (const auto pool = weak.lock())
                                                pool->give_back(std::move(freed));
                                            });
  return {pages.get(), size, pages};
}

BufferPool::Block BufferPool::take_idle(std::size_t size) {
  const std::lock_guard lock(system::fork_safe_mutex());
  for (std::size_t at = idle_.size(); at-- > 0;) {
    const std::size_t capacity = idle_[at].get_deleter().size;
    if (size <= capacity && capacity / 2 <= size) {
      Block block = std::move(idle_[at]);
      idle_.erase(idle_.begin() + static_cast<std::ptrdiff_t>(at));
      return block;
    }
  }
  return Block(nullptr, Unmap{0});
}

void BufferPool::give_back(Block block) noexcept {
  const std::lock_guard lock(system::fork_safe_mutex());
  try {
    idle_.push_back(std::move(block));
  } catch (const std::bad_alloc&) {
    return;
  }
  if (idle_.size() > most_idle_) {
    block = std::move(idle_.front());  // which is unmapped once the lock has been released
    idle_.pop_front();
  }
}

}  // namespace rf::engine
