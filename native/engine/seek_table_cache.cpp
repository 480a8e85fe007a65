#include "engine/seek_table_cache.h"

#include <stdexcept>

#include "core/system.h"

namespace rf::engine {
namespace {

constexpr std::size_t kOverheadBytes = 120;  // of the map's node and the entry's allocations

struct Header {
  std::int64_t index;
  std::uint64_t size;
};

}  // namespace

void SeekTableCache::look_up(const std::int64_t* indices, std::size_t count, Entry* entries) const {
  const std::lock_guard lock(system::fork_safe_mutex());
  for (std::size_t i = 0; i < count; i++) {
    const auto found = entries_.find(indices[i]);
    entries[i] = found == entries_.end() ? nullptr : found->second;
  }
}

void SeekTableCache::add(std::int64_t index, Bytes entry) {
  auto copy = std::make_shared<const std::string>(entry.data, entry.data + entry.size);
  const std::lock_guard lock(system::fork_safe_mutex());
  keep(index, std::move(copy));
}

void SeekTableCache::take_over(const SeekTableCache& other) {
  const std::lock_guard lock(system::fork_safe_mutex());
  for (const auto& [index, entry] : other.entries_) keep(index, entry);
}

void SeekTableCache::keep(std::int64_t index, Entry entry) {
  const auto old = entries_.find(index);
  const std::size_t freed = old == entries_.end() ? 0 : old->second->size() + kOverheadBytes;
  const std::size_t grown = bytes_ + entry->size() + kOverheadBytes - freed;
  if (static_cast<double>(grown) > cap_bytes_) {
    is_full_ = true;
    return;
  }
  entries_[index] = std::move(entry);
  bytes_ = grown;
}

std::string SeekTableCache::dump(const std::vector<std::int64_t>& indices) const {
  std::vector<Entry> entries(indices.size());
  look_up(indices.data(), indices.size(), entries.data());
  std::string dumped;
  for (std::size_t i = 0; i < indices.size(); i++) {
    if (!entries[i]) continue;
    const Header header{indices[i], entries[i]->size()};
    dumped.append(reinterpret_cast<const char*>(&header), sizeof header).append(*entries[i]);
  }
  return dumped;
}

std::vector<std::int64_t> SeekTableCache::indices() const {
  const std::lock_guard lock(system::fork_safe_mutex());
  std::vector<std::int64_t> all;
  for (const auto& entry : entries_) all.push_back(entry.first);
  return all;
}

void SeekTableCache::load(Bytes dumped) {
  for (std::size_t at = 0; at < dumped.size;) {
    Header header{};
    const std::size_t left = dumped.size - at;
    if (left >= sizeof header) std::memcpy(&header, dumped.data + at, sizeof header);
    if (left < sizeof header || header.size > left - sizeof header) {
      throw std::invalid_argument("these are not dumped seek tables");
    }
    add(header.index, {dumped.data + at + sizeof header, static_cast<std::size_t>(header.size)});
    at += sizeof header + static_cast<std::size_t>(header.size);
  }
}

void SeekTableCache::clear() {
  const std::lock_guard lock(system::fork_safe_mutex());
  entries_.clear();
  bytes_ = 0;
}

SeekTableCache::Usage SeekTableCache::usage() const {
  const std::lock_guard lock(system::fork_safe_mutex());
  return {entries_.size(), bytes_, is_full_};
}

}  // namespace rf::engine
