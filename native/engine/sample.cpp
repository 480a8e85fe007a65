#include "engine/sample.h"

#include "io/checksum.h"
#include "io/record.h"

namespace rf::engine {

void Sample::fetch(const Place& place, std::size_t limit, OpenFiles& files) noexcept {
  // Too short for an entry, so it is found damaged.
  static constexpr std::uint8_t kUnreadable[1] = {};
  try {
    if ((problem_ = read(place, limit, files.data)) || stored_.size >= limit) return;
    entry_ = place.entry;
    if (place.seek_path.empty()) return;
    const bool is_read = !files.seek.open(place.seek_path) &&
                         io::read_entry(files.seek, place.seek_row, stored_entry_);
    entry_ = is_read ? stored_entry_.bytes() : Bytes{kUnreadable, 1};
  } catch (const std::bad_alloc&) {
    problem_ = {Status::out_of_memory};
  }
}

void Sample::examine(Isa isa) noexcept {
  isa_ = isa;
  if (!problem_) {
    fingerprint_ = {static_cast<std::uint32_t>(stored_.size), io::crc32c(stored_, 0, isa)};
    problem_ = check_against_entry();
  }
  if (problem_) {
    labels_ = {};
    return;
  }
  image_ = stored_;
  has_label_vector_ = labels_.size > 0;
  if (is_record_ && (problem_ = split_record())) return;
  if (jpeg::parse_header(image_, header_.emplace()) != Status::ok &&
      jpeg::parse_progressive_header(image_, *header_) != Status::ok) {
    header_.reset();
  }
}

io::Problem Sample::read(const Place& place, std::size_t limit, io::File& file) {
  using Kind = Place::Kind;
  const Kind kind = place.kind;
  is_record_ = kind == Kind::record || kind == Kind::payload || kind == Kind::frames;
  if (kind == Kind::failed) return place.problem;
  if (kind == Kind::memory || kind == Kind::payload) {
    stored_ = {place.memory.data, std::min(place.memory.size, limit)};
    if (kind == Kind::memory) labels_ = place.label;
    return {place.memory.size > kMaxEncodedBytes ? Status::oversized : Status::ok,
            place.memory.size};
  }
  io::Problem problem;
  if (kind == Kind::frames) {
    const io::Held frames(place.memory, place.offset, place.identity.size);
    problem = io::read_record(frames, place.offset, limit, blob_);
    stored_ = blob_.bytes();
    return problem;
  }
  if ((problem = file.open(place.path))) return problem;
  if (kind != Kind::file && file.replaces(place.identity)) return {Status::replaced};
  if (kind == Kind::record) {
    problem = io::read_record(file, place.offset, limit, blob_);
  } else {
    const std::uint64_t count = kind == Kind::file ? file.size() : place.count;
    const std::uint64_t most = std::max(count, place.label_count);
    if (most > kMaxEncodedBytes) return {Status::oversized, most};
    blob_.resize(std::min(static_cast<std::size_t>(count), limit));
    problem = file.read(place.offset, blob_.size(), blob_.data());
  }
  if (!problem && place.label_count) {
    stored_label_.resize(static_cast<std::size_t>(place.label_count));
    problem = file.read(place.label_offset, stored_label_.size(), stored_label_.data());
    labels_ = stored_label_.bytes();
  }
  stored_ = blob_.bytes();
  return problem;
}

io::Problem Sample::check_against_entry() {
  if (entry_.size == 0) return {};
  seek_entry_ = SeekEntry::damaged;
  io::Fingerprint recorded;
  Bytes table;
  if (!io::open_entry(entry_, isa_, recorded, table)) return {};
  // Damage keeps a sample's length, and an edit hardly ever does.
  seek_entry_ = SeekEntry::stale;
  if (recorded.length != fingerprint_.length) return {};
  // Not stale: the remedy for that, indexing again, would accept the damage.
  seek_entry_ = SeekEntry::absent;
  if (recorded.checksum != fingerprint_.checksum) return {Status::checksum};
  seek_entry_ = SeekEntry::sound;
  table_ = table;
  return {};
}

io::Problem Sample::split_record() {
  constexpr std::uint64_t kImageHeader = 24;
  const std::uint64_t count = stored_.size < kImageHeader ? 0 : load_le32(stored_.data);
  const std::uint64_t start = kImageHeader + 4 * count;
  if (start > stored_.size) return {Status::bad_header, start, stored_.size};
  const auto size = static_cast<std::size_t>(start);
  has_label_vector_ = count > 0;
  labels_ =
      count ? Bytes{stored_.data + kImageHeader, size - kImageHeader} : Bytes{stored_.data + 4, 4};
  image_ = {stored_.data + size, stored_.size - size};
  return {};
}

Status Sample::learn(Renderer& renderer) noexcept {
  try {
    learnt_.assign(io::kEntryHeader, 0);
  } catch (const std::bad_alloc&) {
    return Status::out_of_memory;
  }
  const bool can_learn = header_ && !header_->is_progressive;
  const Status status = can_learn ? renderer.learn(image_, *header_, learnt_) : Status::foreign;
  if (status != Status::ok) learnt_.resize(io::kEntryHeader);
  io::seal_entry(learnt_, fingerprint_, isa_);
  table_ = {learnt_.data() + io::kEntryHeader, learnt_.size() - io::kEntryHeader};
  return status;
}

Status Sample::render(Renderer& renderer, Bytes remembered, const OpList& plan,
                      const output::Target& target) noexcept {
  if (!header_) return Status::foreign;
  if (header_->is_progressive) return renderer.render_jpeg(image_, *header_, {}, plan, target);
  Bytes table = table_;
  if (!table.size) {
    io::Fingerprint recorded;
    const bool fits = io::open_entry(remembered, isa_, recorded, table) &&
                      recorded.length == fingerprint_.length &&
                      recorded.checksum == fingerprint_.checksum;
    if (!fits) table = {};
  }
  if (table.size) {
    const Status status = renderer.render_jpeg(image_, *header_, table, plan, target);
    if (status != Status::bad_table) return status;
    if (seek_entry_ == SeekEntry::sound) seek_entry_ = SeekEntry::damaged;
  }
  Status status = learn(renderer);
  if (status == Status::ok) status = renderer.render_jpeg(image_, *header_, table_, plan, target);
  return status == Status::bad_table ? Status::irregular : status;
}

}  // namespace rf::engine
