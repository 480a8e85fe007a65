// Where some bytes of a sample are stored, and reading them.
#pragma once

#include <optional>
#include <string_view>

#include "core/samples.h"
#include "io/blob.h"
#include "io/file.h"
#include "io/snappy.h"

namespace rf::io {

// Its views must outlive whatever is read from it.
struct ByteRange {
  enum class Kind {
    none,     // there is nothing to read
    file,     // a whole file
    record,   // the RecordIO record at `offset`. `count` is its likely length, or 0
    member,   // the `count` bytes of the stored member of a zip whose header is at `offset`
    span,     // `count` bytes at `offset` of a larger file, such as a member of a tar
    memory,   // bytes in memory
    payload,  // a record in memory, with its pieces joined
    frames,   // a record in memory as it is stored, from `offset` of a file of `count` bytes
    failed,   // reading it gives `problem`
  };

  bool is_on_disk() const { return kind >= Kind::file && kind <= Kind::span; }

  Kind kind = Kind::none;
  std::string_view folder, path;  // the file's name is the two together
  std::uint64_t offset = 0, count = 0;
  Identity identity;  // of a record's or a span's file, when the source was opened
  Bytes memory;
  Shape pixels{};  // if `memory` is a picture's interleaved pixels, and not a file
  std::optional<SampleType> sample_type;  // if those are stored values, and not levels
  Problem problem;
  // Unless its size is 0, the span or the memory is part of a snappy stream. One that cannot be
  // unpacked gives `bad_length`.
  SnappyPart snappy;
  // The sample's entry in a .seek file: in memory, or else in that row of that file.
  Bytes entry;
  std::string_view seek_path;
  std::uint64_t seek_row = 0;
};

// Neighbouring samples usually share their files.
struct OpenFiles {
  explicit OpenFiles(std::atomic<bool>* has_changed = nullptr) : data(has_changed) {}

  File data, seek;
};

// What has been read from a range. It reuses its memory for the next.
class StoredBytes {
 public:
  // Reads the first `limit` bytes at most, and the .seek entry only if that is all of them.
  void read(const ByteRange& range, std::size_t limit, OpenFiles& files) noexcept;

  // Gives back memory of an unusual size. Ordinary memory is kept, since fresh memory costs a page
  // fault for every 4 KB that is read.
  void trim(std::size_t kept_bytes) noexcept;

  const Problem& problem() const { return problem_; }
  Bytes bytes() const { return bytes_; }  // of a record, its payload
  Bytes entry() const { return entry_; }
  bool is_record() const { return is_record_; }
  Shape pixels() const { return pixels_; }
  std::optional<SampleType> sample_type() const { return sample_type_; }

 private:
  Problem read_bytes(const ByteRange& range, std::size_t limit, File& file);
  Problem read_snappy(const ByteRange& range, std::size_t limit, File& file);

  Problem problem_;
  Blob blob_, unpacked_, entry_blob_;
  Bytes bytes_, entry_;
  bool is_record_ = false;
  Shape pixels_{};
  std::optional<SampleType> sample_type_;
};

}  // namespace rf::io
