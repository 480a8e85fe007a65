#include "engine/image.h"

#include "io/checksum.h"
#include "plan/program.h"

namespace rf::engine {

void Image::restart(Isa isa, Exif exif) noexcept {
  isa_ = isa;
  exif_ = exif;
  is_upright_ = exif != Exif::ignore;
  encoded_ = labels_ = fields_ = target_file_ = table_ = {};
  has_label_vector_ = false;
  seek_entry_ = SeekEntry::absent;
  probed_.clear();
  info_.reset();
  built_.clear();
  problem_ = {};
}

void Image::examine(Bytes encoded, Bytes entry, Isa isa, Exif exif,
                    codecs::Conversion conversion) noexcept {
  restart(isa, exif);
  fingerprint_ = {static_cast<std::uint32_t>(encoded.size), io::crc32c(encoded, 0, isa)};
  if ((problem_ = check_against(entry))) return;
  encoded_ = encoded;
  probe(conversion);
}

void Image::examine(Isa isa, Exif exif, codecs::Conversion conversion) noexcept {
  restart(isa, exif);
  if ((problem_ = stored.problem())) return;
  const Bytes bytes = stored.bytes();
  if (const Shape shape = stored.pixels(); shape.channels) {
    fingerprint_ = {};
    encoded_ = bytes;
    const std::optional<SampleType> type = stored.sample_type();
    type ? probed_.hold(bytes.data, shape, *type) : probed_.hold(bytes.data, shape);
    info_ = decoder()->info();
    return;
  }
  fingerprint_ = {static_cast<std::uint32_t>(bytes.size), io::crc32c(bytes, 0, isa)};
  if ((problem_ = check_against(stored.entry()))) return;
  encoded_ = bytes;
  if (stored.is_record() && (problem_ = split_record())) return;
  probe(conversion);
}

void Image::probe(codecs::Conversion conversion) noexcept {
  probed_.probe(encoded_, isa_, conversion);
  if (decoder()) info_ = decoder()->info();
}

io::Problem Image::check_against(Bytes entry) {
  if (entry.size == 0) return {};
  seek_entry_ = SeekEntry::damaged;
  io::Fingerprint recorded;
  Bytes table;
  if (!io::open_entry(entry, isa_, recorded, table)) return {};
  // Damage keeps a sample's length, and an edit hardly ever does.
  seek_entry_ = SeekEntry::stale;
  if (recorded.length != fingerprint_.length) return {};
  // Not stale: the remedy for that, indexing again, would accept the damage.
  seek_entry_ = SeekEntry::absent;
  if (recorded.checksum != fingerprint_.checksum) return {Status::checksum};
  seek_entry_ = SeekEntry::valid;
  table_ = table;
  return {};
}

io::Problem Image::split_record() {
  constexpr std::uint64_t kImageHeader = 24;
  const Bytes record = stored.bytes();
  const std::uint64_t count = record.size < kImageHeader ? 0 : load_le32(record.data);
  const std::uint64_t start = kImageHeader + 4 * count;
  if (start > record.size) return {Status::bad_header, start, record.size};
  const auto size = static_cast<std::size_t>(start);
  has_label_vector_ = count > 0;
  labels_ =
      count ? Bytes{record.data + kImageHeader, size - kImageHeader} : Bytes{record.data + 4, 4};
  encoded_ = {record.data + size, record.size - size};
  // The header's second id then holds the image's length, and this mark.
  if (std::memcmp(record.data + 20, "RFF1", 4) == 0) {
    const std::size_t length = std::min<std::size_t>(load_le32(record.data + 16), encoded_.size);
    const std::uint8_t* const first = encoded_.data + length;
    const std::uint8_t* const end = record.data + record.size;
    const std::uint8_t* const zero = std::find(first, end, 0);
    fields_ = {first, static_cast<std::size_t>(zero - first)};
    if (zero != end) target_file_ = {zero + 1, static_cast<std::size_t>(end - zero - 1)};
    encoded_.size = length;
  }
  return {};
}

Bytes Image::table_in(Bytes entry) const noexcept {
  io::Fingerprint recorded;
  Bytes table;
  const bool fits = io::open_entry(entry, isa_, recorded, table) &&
                    recorded.length == fingerprint_.length &&
                    recorded.checksum == fingerprint_.checksum;
  return fits ? table : Bytes{};
}

bool Image::is_table_worth_building(const plan::Plan& plan,
                                    const SeekTableCache& cache) const noexcept {
  if (!cache.has_room()) return false;
  try {
    return decoder()->gains_from_table(
        ops::compile(plan.numbers, info_->shape, output::Dtype::float32).needed);
  } catch (...) {  // which drawing meets again
    return false;
  }
}

Status Image::build_entry(Renderer& renderer) noexcept {
  try {
    built_.assign(io::kEntryHeader, 0);
  } catch (const std::bad_alloc&) {
    return Status::out_of_memory;
  }
  const Status status = decoder() ? renderer.build_table(*decoder(), built_) : Status::unsupported;
  if (status != Status::ok) built_.resize(io::kEntryHeader);
  io::seal_entry(built_, fingerprint_, isa_);
  table_ = {built_.data() + io::kEntryHeader, built_.size() - io::kEntryHeader};
  return status;
}

}  // namespace rf::engine
