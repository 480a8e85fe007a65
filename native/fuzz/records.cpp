// Fuzzes what reads a .rec and a .seek file. Each input is taken as both.
#include <unistd.h>

#include <algorithm>

#include "engine/image.h"
#include "fuzz/require.h"
#include "io/checksum.h"
#include "io/record.h"

namespace rf::io {
namespace {

// Claims `lost` more bytes than it has, like a file that was cut after it was opened.
class Memory final : public Readable {
 public:
  Memory(Bytes bytes, std::size_t lost) : bytes_(bytes), lost_(lost) {}

  std::uint64_t size() const override { return bytes_.size + lost_; }

  Problem read(std::uint64_t offset, std::size_t count, std::uint8_t* out) const override {
    const std::size_t start = std::min<std::uint64_t>(offset, bytes_.size);
    const std::size_t found = std::min(count, bytes_.size - start);
    std::copy_n(bytes_.data + start, found, out);
    return found < count ? Problem{Status::short_data, count, found} : Problem{};
  }

 private:
  Bytes bytes_;
  std::size_t lost_;
};

std::vector<Found> scan(const Memory& file, std::uint64_t step) {
  std::vector<Found> found;
  for (std::uint64_t offset = 0; offset < file.size();) {
    const std::uint64_t start = offset;
    if (scan_records(file, offset, offset + step, found)) break;
    RF_REQUIRE(offset > start);
  }
  return found;
}

std::vector<Found> check_records(const Memory& file) {
  const std::vector<Found> found = scan(file, file.size());
  const std::vector<Found> in_steps = scan(file, 50);
  RF_REQUIRE(std::equal(found.begin(), found.end(), in_steps.begin(), in_steps.end(),
                        [](Found a, Found b) { return a.offset == b.offset && a.id == b.id; }));
  Blob whole, head, small;
  for (std::size_t i = 0; i < found.size(); i++) {
    const std::uint64_t offset = found[i].offset;
    RF_REQUIRE(offset < file.size() && (i == 0 || offset > found[i - 1].offset));
    const std::size_t limit = i * 7 % 64;
    const Problem head_problem = read_record(file, offset, limit, head);
    if (read_record(file, offset, SIZE_MAX, whole)) continue;
    RF_REQUIRE(whole.size() + 8 <= file.size() - offset);
    const std::uint64_t end = i + 1 < found.size() ? found[i + 1].offset : file.size();
    if (Bytes quick; read_small_record(file, offset, end - offset, small, quick)) {
      RF_REQUIRE(std::equal(quick.data, quick.data + quick.size, whole.data(),
                            whole.data() + whole.size()));
    }
    RF_REQUIRE(!head_problem && head.size() == std::min(limit, whole.size()));
    RF_REQUIRE(std::equal(head.data(), head.data() + head.size(), whole.data()));
  }
  return found;
}

void check_entries(const Memory& file, Bytes bytes) {
  Blob entry;
  Fingerprint record;
  Bytes table;
  for (const std::uint64_t row : {0ull, 1ull, 2ull, 9ull, 1ull << 61, ~0ull}) {
    if (read_entry(file, row, entry) && open_entry(entry.bytes(), best_isa(), record, table)) {
      RF_REQUIRE(table.size + kEntryHeader == entry.size());
    }
  }
  RF_REQUIRE(crc32c(bytes, 1, best_isa()) == crc32c(bytes, 1, Isa::portable));
  if (bytes.size < kEntryHeader) return;
  std::vector<std::uint8_t> made(bytes.data, bytes.data + bytes.size);
  seal_entry(made, {1, 2}, Isa::portable);
  RF_REQUIRE(open_entry({made.data(), made.size()}, best_isa(), record, table));
  made[load_le32(bytes.data) % made.size()] ^= 1;
  RF_REQUIRE(!open_entry({made.data(), made.size()}, best_isa(), record, table));
}

// A sample reads only real files.
void check_samples(Bytes bytes, const std::vector<Found>& found) {
  static const int descriptor = fileno(std::tmpfile());
  RF_REQUIRE(pwrite(descriptor, bytes.data, bytes.size, 0) == static_cast<ssize_t>(bytes.size));
  RF_REQUIRE(ftruncate(descriptor, static_cast<off_t>(bytes.size)) == 0);

  const std::string path = "/dev/fd/" + std::to_string(descriptor);
  ByteRange range;
  range.kind = ByteRange::Kind::record;
  range.path = range.seek_path = path;
  range.identity = system::identify(descriptor).identity;
  OpenFiles files;
  for (std::size_t i = 0; i < std::min<std::size_t>(found.size(), 4); i++) {
    range.offset = found[i].offset;
    range.count = i % 2 && i + 1 < found.size() ? found[i + 1].offset - range.offset : 0;
    range.seek_row = i == 0 ? 0 : i - 1;  // a .seek header scans as one broken record
    for (const std::size_t limit : {std::size_t{30}, SIZE_MAX}) {
      engine::Image sample;
      sample.stored.read(range, limit, files);
      sample.examine(best_isa(), engine::Exif::automatic);
      RF_REQUIRE(sample.problem().status != Status::os_error);
      if (sample.problem()) continue;
      // The portable checksum touches every byte, in sight of the sanitizer.
      for (const Bytes part : {sample.labels(), sample.encoded(), sample.fields()}) {
        RF_REQUIRE(crc32c(part, 0, Isa::portable) == crc32c(part, 0, best_isa()));
      }
    }
  }
}

}  // namespace
}  // namespace rf::io

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace rf::io;
  const Memory file({data, size}, 0), shrunk({data, size}, 100);
  check_samples({data, size}, check_records(file));
  check_entries(file, {data, size});
  Blob payload;
  for (const Found& record : scan(shrunk, size + 100)) {
    RF_REQUIRE(read_record(shrunk, record.offset, SIZE_MAX, payload) || payload.size() < size);
  }
  return 0;
}
