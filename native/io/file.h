// Reading at a position: never through a shared offset, which workers would race on, and never
// through a mapping, which kills the process when the file shrinks.
#pragma once

#include <atomic>
#include <string>
#include <string_view>

#include "core/system.h"

namespace rf::io {

// A failed read or a broken record. `first` and `second` are figures for the message.
struct Problem {
  Status status = Status::ok;
  std::uint64_t first = 0, second = 0;

  explicit operator bool() const { return status != Status::ok; }
};

// Anything that can be read at a position. The parsers take this, so that they can be fuzzed.
class Readable {
 public:
  virtual ~Readable() = default;
  virtual std::uint64_t size() const = 0;
  // Reads all `count` bytes, or gives `os_error` (errno) or `short_data` (count, bytes found).
  [[nodiscard]] virtual Problem read(std::uint64_t offset, std::size_t count,
                                     std::uint8_t* out) const = 0;
};

// The part of a file of `size` bytes that has been read already, from `start` on.
class Held final : public Readable {
 public:
  Held(Bytes bytes, std::uint64_t start, std::uint64_t size)
      : bytes_(bytes), start_(start), size_(size) {}

  std::uint64_t size() const override { return size_; }
  Problem read(std::uint64_t offset, std::size_t count, std::uint8_t* out) const override;

 private:
  Bytes bytes_;
  std::uint64_t start_, size_;
};

using system::Identity;

class File final : public Readable {
 public:
  // With `has_changed`, a container is compared with its identity on closing and not on opening,
  // and a difference sets that flag. For the same one call, that also sees a change during reads.
  explicit File(std::atomic<bool>* has_changed = nullptr) : has_changed_(has_changed) {}
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File() override { close(); }

  // Opens the file whose path is the two together, unless it is the one that is open. Gives
  // `os_error` (errno) or `not_a_file`.
  [[nodiscard]] Problem open(std::string_view folder, std::string_view name);

  // Opens a file of many samples, which must still be as `expected`. Gives `replaced` (errno or 0).
  [[nodiscard]] Problem open_container(std::string_view path, const Identity& expected);

  // Becomes the file that `other` has open, which must stay open for as long.
  void borrow(const File& other) noexcept;

  // Has the kernel start on a read that will come. It is only a hint.
  void advise_read(std::uint64_t offset, std::uint64_t count) const noexcept;

  std::uint64_t size() const override { return identity_.size; }
  Problem read(std::uint64_t offset, std::size_t count, std::uint8_t* out) const override;

 private:
  Problem open(std::string_view folder, std::string_view name, const Identity* assumed);
  void close() noexcept;

  std::string path_;
  int descriptor_ = -1;
  const File* lender_ = nullptr;
  Identity identity_;
  bool is_assumed_ = false;  // whether `identity_` is still to be confirmed
  std::atomic<bool>* const has_changed_;
};

}  // namespace rf::io
