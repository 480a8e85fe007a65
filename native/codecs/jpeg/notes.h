// What a scanner has found in each part of a scan.
#pragma once

#include <vector>

#include "codecs/jpeg/vector_scanner.h"

namespace rf::jpeg {

// A stream must be followed by this many zeros, since positions are checked only now and then.
constexpr std::size_t kOverrunBytes = kSegmentCoefficients * kMaxSymbolBits / 8 + 32;

// A scan without its stuffed zeros and restart markers.
struct Stream {
  const std::uint8_t* data = nullptr;
  std::uint32_t bits = 0;
  std::vector<std::uint32_t> zeros, restarts;  // the byte at which each was taken out
};

// The notes of one part, in order. They are searched from the front, and never backwards.
class Notes {
 public:
  void clear() { count_ = passed_ = 0; }
  void rewind() { passed_ = 0; }
  std::size_t size() const { return count_; }
  const Note& back() const { return notes_[count_ - 1]; }

  // Room for `more` notes, which count once `keep_until` is told where they end.
  Note* room_for(std::size_t more) {
    if (count_ + more > notes_.size()) notes_.resize(2 * count_ + more);
    return notes_.data() + count_;
  }
  void keep_until(const Note* end) { count_ = static_cast<std::size_t>(end - notes_.data()); }

  // The first note that starts at `bit` or later, or null.
  const Note* first_from(std::uint32_t bit) {
    while (passed_ < count_ && notes_[passed_].start < bit) passed_++;
    return passed_ < count_ ? &notes_[passed_] : nullptr;
  }

  // One huge image must not cost its memory for the rest of the run.
  void trim() noexcept {
    if (notes_.size() > kKeptNotes) *this = {};
  }

 private:
  static constexpr std::size_t kKeptNotes = 1 << 13;
  std::vector<Note> notes_;
  std::size_t count_ = 0, passed_ = 0;
};

}  // namespace rf::jpeg
