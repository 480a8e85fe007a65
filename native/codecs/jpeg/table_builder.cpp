#include "codecs/jpeg/table_builder.h"

#include <algorithm>

#include "codecs/jpeg/table.h"

namespace rf::jpeg {

TableBuilder::Ending TableBuilder::unstuff(Bytes scan) {
  std::uint8_t* const start = buffer_.reserve(scan.size + kOverrunBytes);
  std::uint8_t* out = start;
  stream_.zeros.clear();
  stream_.restarts.clear();
  Ending ending = Ending::no_marker;
  for (const std::uint8_t *from = scan.data, *end = from + scan.size; from < end;) {
    const auto* hit = static_cast<const std::uint8_t*>(std::memchr(from, 0xFF, end - from));
    out = std::copy(from, hit ? hit : end, out);
    if (!hit || hit + 1 == end) break;
    if (hit[1] == 0) {
      *out++ = 0xFF;
      stream_.zeros.push_back(static_cast<std::uint32_t>(out - start));
    } else if (hit[1] == 0xD0 + stream_.restarts.size() % 8) {
      stream_.restarts.push_back(static_cast<std::uint32_t>(out - start));
    } else {
      ending = hit[1] == 0xD9 ? Ending::end_marker : Ending::other_marker;
      break;
    }
    from = hit + 2;
  }
  std::memset(out, 0, kOverrunBytes);
  stream_.data = start;
  stream_.bits = 8 * static_cast<std::uint32_t>(out - start);
  return ending;
}

bool TableBuilder::scan_all(const Header& header, const Codes& codes,
                            std::vector<std::uint8_t>& table) {
  const int total = header.mcus_x * header.mcus_y;
  const int interval = header.restart_mcus ? header.restart_mcus : total;
  if (stream_.restarts.size() != static_cast<std::size_t>((total - 1) / interval)) return false;

  scanner_.survey(header, codes, stream_);
  std::uint32_t bit = 0;
  std::size_t zeros = 0, restarts = 0;
  Checkpoint checkpoint{};
  const auto mark = [&] {
    while (zeros < stream_.zeros.size() && stream_.zeros[zeros] <= bit >> 3) zeros++;
    checkpoint.bit = bit + 8 * static_cast<std::uint32_t>(header.scan + zeros + 2 * restarts);
    append_checkpoint(checkpoint, table);
  };
  for (int mcu = 0; mcu < total;) {
    if (mcu > 0 && mcu % interval == 0) {
      bit = (bit + 7) & ~7u;
      if (stream_.restarts[restarts++] != bit >> 3) return false;
      checkpoint = {};
    }
    const int x = mcu % header.mcus_x;
    if (x % kSegmentMcus == 0) mark();
    const int count =
        std::min({kSegmentMcus - x % kSegmentMcus, header.mcus_x - x, interval - mcu % interval});
    if (!scanner_.walk(count, bit, checkpoint.dc)) return false;
    mcu += count;
  }
  mark();
  return true;
}

Status TableBuilder::build(Bytes file, const Header& header, const Codes& codes,
                           std::vector<std::uint8_t>& table) {
  const Ending ending = unstuff({file.data + header.scan, file.size - header.scan});
  if (ending == Ending::other_marker) return Status::irregular;
  if (scan_all(header, codes, table)) return Status::ok;
  return ending == Ending::no_marker ? Status::cut : Status::irregular;
}

}  // namespace rf::jpeg
