#include "codecs/png/table.h"

#include <algorithm>

namespace rf::png {
namespace {

// A checkpoint starts with these, as 32-bit numbers.
enum Field { kRow, kBlock, kSymbol, kAhead, kAboveBytes, kWindowBytes, kFields };

}  // namespace

std::vector<std::uint8_t> pack_window(const std::uint8_t* window, const std::uint8_t* used) {
  std::vector<std::uint8_t> runs;
  for (std::size_t at = 0; at < io::kDeflateWindow;) {
    const auto pass = [&](std::uint8_t flag) {
      std::uint8_t count = 0;
      for (; at < io::kDeflateWindow && used[at] == flag && count < 255; at++) count++;
      return count;
    };
    const std::uint8_t skipped = pass(0), kept = pass(1);
    runs.push_back(skipped);
    runs.push_back(kept);
    runs.insert(runs.end(), window + at - kept, window + at);
  }
  return runs;
}

bool unpack_window(Bytes runs, std::uint8_t* window) noexcept {
  std::memset(window, 0, io::kDeflateWindow);
  std::size_t at = 0, filled = 0;
  while (runs.size - at >= 2) {
    const std::size_t kept = runs.data[at + 1];
    filled += runs.data[at] + kept;
    at += 2 + kept;
    if (at > runs.size || filled > io::kDeflateWindow) return false;
    std::memcpy(window + filled - kept, runs.data + at - kept, kept);
  }
  return at == runs.size && filled == io::kDeflateWindow;
}

void append_checkpoint(const Checkpoint& checkpoint, std::vector<std::uint8_t>& table) {
  const std::uint64_t fields[kFields] = {static_cast<std::uint64_t>(checkpoint.row),
                                         checkpoint.position.block,
                                         checkpoint.position.symbol,
                                         checkpoint.ahead,
                                         checkpoint.above.size,
                                         checkpoint.window.size};
  for (const std::uint64_t field : fields) {
    table.resize(table.size() + 4);
    store_le32(&table[table.size() - 4], static_cast<std::uint32_t>(field));
  }
  for (const Bytes part : {checkpoint.above, checkpoint.window}) {
    table.insert(table.end(), part.data, part.data + part.size);
  }
}

std::optional<Checkpoint> find_checkpoint(Bytes table, int row) noexcept {
  Checkpoint found;
  if (!table.size) return found;
  if (table.size < sizeof kTableMark || std::memcmp(table.data, kTableMark, sizeof kTableMark))
    return {};
  for (std::size_t at = sizeof kTableMark; at < table.size;) {
    if (table.size - at < 4 * kFields) return {};
    const std::uint8_t* const start = table.data + at;
    const auto field = [=](Field which) { return load_le32(start + 4 * which); };
    at += 4 * kFields;
    if (std::uint64_t{field(kAboveBytes)} + field(kWindowBytes) > table.size - at) return {};
    if (field(kRow) > static_cast<std::uint32_t>(row)) break;
    const Bytes above{table.data + at, field(kAboveBytes)},
        window{above.data + above.size, field(kWindowBytes)};
    found = {static_cast<int>(field(kRow)),
             {field(kBlock), field(kSymbol)},
             field(kAhead),
             above,
             window};
    at += above.size + window.size;
  }
  return found;
}

}  // namespace rf::png
