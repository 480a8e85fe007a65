// The seek tables that a loader has built, by sample index.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "core/span.h"

namespace rf::engine {

// Any thread may use it. Tables are held as the entries of a .seek file, so each is checked against
// its sample's bytes before it is used.
class SeekTableCache {
 public:
  using Entry = std::shared_ptr<const std::string>;

  explicit SeekTableCache(double cap_bytes) : cap_bytes_(cap_bytes) {}

  // Sets each of `entries`, to null where that sample has none.
  void look_up(const std::int64_t* indices, std::size_t count, Entry* entries) const;
  // Does nothing but set `is_full` if the entry would pass the cap.
  void add(std::int64_t index, Bytes entry);

  // For another process: those samples' entries, or all of them, in a form that `load` takes.
  std::string dump(const std::vector<std::int64_t>& indices) const;
  std::vector<std::int64_t> indices() const;
  void load(Bytes dumped);
  void clear();
  // Shares another's entries, as far as the cap allows.
  void take_over(const SeekTableCache& other);

  struct Usage {
    std::size_t count = 0, bytes = 0;
    bool is_full = false;
  };
  Usage usage() const;
  bool has_room() const { return cap_bytes_ > 0 && !usage().is_full; }

 private:
  void keep(std::int64_t index, Entry entry);  // with the lock held

  double cap_bytes_;
  std::size_t bytes_ = 0;
  bool is_full_ = false;
  std::unordered_map<std::int64_t, Entry> entries_;
};

inline Bytes bytes_of(const SeekTableCache::Entry& entry) {
  return entry ? Bytes{reinterpret_cast<const std::uint8_t*>(entry->data()), entry->size()}
               : Bytes{};
}

}  // namespace rf::engine
