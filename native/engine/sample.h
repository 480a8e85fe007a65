// One stored image on its way through the core: read, checked, probed, then rendered.
#pragma once

#include <optional>
#include <string>

#include "engine/renderer.h"
#include "io/seek.h"

namespace rf::engine {

// Where a sample is stored.
struct Place {
  enum class Kind {
    file,
    record,
    span,     // an image inside a file, and perhaps its label elsewhere in that
    memory,   // an image
    payload,  // a record in memory, its pieces joined
    frames,   // a record in memory as it is stored, from `offset` of a file of `identity.size`
    failed,   // it could not be read ahead
  };

  bool is_on_disk() const { return kind <= Kind::span; }

  Kind kind = Kind::memory;
  Bytes memory, label, entry;  // must outlive the sample
  std::string path;
  std::uint64_t offset = 0;
  std::uint64_t count = 0, label_offset = 0, label_count = 0;  // of a span
  io::Identity identity;  // of a record's or a span's file, when the source was opened
  io::Problem problem;
  std::string seek_path;  // empty: there is no .seek file, or `entry` has been read from it
  std::uint64_t seek_row = 0;
};

// What became of a sample's entry in its .seek file.
enum class SeekEntry { absent, sound, stale, damaged };

// Neighbouring samples usually share their files.
struct OpenFiles {
  io::File data, seek;
};

class Sample {
 public:
  // Reads the first `limit` bytes at most; only a whole sample can be rendered. Never throws.
  void load(const Place& place, std::size_t limit, Isa isa, OpenFiles& files) noexcept {
    fetch(place, limit, files);
    examine(isa);
  }

  // Makes it as new, but keeps memory of an ordinary size for the next file. Freed memory may go
  // back to the system, and then costs a page fault for every 4 KB that is read.
  void recycle() noexcept {
    constexpr std::size_t kKeptBytes = std::size_t{512} << 10;
    Sample fresh;
    if (blob_.capacity() <= kKeptBytes) std::swap(fresh.blob_, blob_);
    fresh.blob_.clear();
    *this = std::move(fresh);
  }

  // The two halves of `load`. Only the first touches a disk.
  void fetch(const Place& place, std::size_t limit, OpenFiles& files) noexcept;
  void examine(Isa isa) noexcept;

  // `remembered` is an entry that `learnt()` gave earlier, perhaps for other bytes, or empty.
  // Gives `foreign` or `irregular` for an image that Pillow must decode.
  [[nodiscard]] Status render(Renderer& renderer, Bytes remembered, const OpList& plan,
                              const output::Target& target) noexcept;

  // Makes the entry anew. Unless this gives `ok`, the entry has no checkpoints.
  Status learn(Renderer& renderer) noexcept;

  const io::Problem& problem() const { return problem_; }
  SeekEntry seek_entry() const { return seek_entry_; }
  // What `fetch` found: the image or the record's payload, and the entry in the .seek file.
  Bytes stored() const { return stored_; }
  Bytes entry() const { return entry_; }
  std::size_t memory_bytes() const { return blob_.capacity(); }
  bool is_record() const { return is_record_; }
  Bytes image() const { return image_; }
  const std::optional<jpeg::Header>& header() const { return header_; }
  // A record's float32 labels and whether they are stored as a vector, or a span's label.
  Bytes labels() const { return labels_; }
  bool has_label_vector() const { return has_label_vector_; }
  // The id in a record's header, or 0.
  std::uint64_t record_id() const {
    return is_record_ && labels_.size ? load_le64(stored_.data + 8) : 0;
  }
  // The entry, if this sample had to make its own.
  Bytes learnt() const { return {learnt_.data(), learnt_.size()}; }

 private:
  io::Problem read(const Place& place, std::size_t limit, io::File& file);
  io::Problem check_against_entry();
  io::Problem split_record();

  Isa isa_ = Isa::portable;
  io::Problem problem_;
  io::Blob blob_, stored_label_, stored_entry_;
  Bytes stored_, entry_, image_, labels_, table_;
  bool is_record_ = false, has_label_vector_ = false;
  io::Fingerprint fingerprint_;
  SeekEntry seek_entry_ = SeekEntry::absent;
  std::optional<jpeg::Header> header_;
  std::vector<std::uint8_t> learnt_;
};

}  // namespace rf::engine
