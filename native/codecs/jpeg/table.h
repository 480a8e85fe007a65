// The seek table: where in a scan each segment of each MCU row starts.
#pragma once

#include <vector>

#include "codecs/jpeg/header.h"

namespace rf::jpeg {

// These two and the order of the checkpoints are part of the .seek format.
constexpr int kSegmentMcus = 8;
constexpr std::size_t kCheckpointBytes = 10;

struct Checkpoint {
  std::uint32_t bit;  // in the file, stuffed bytes included; after the marker if one comes here
  std::int16_t dc[kMaxComponents];
};

inline int segments_across(const Header& header) {
  return (header.mcus_x + kSegmentMcus - 1) / kSegmentMcus;
}

// One checkpoint for each segment, row by row, and one for the end of the scan.
inline std::size_t table_bytes(const Header& header) {
  return (static_cast<std::size_t>(segments_across(header)) * header.mcus_y + 1) * kCheckpointBytes;
}

inline Checkpoint load_checkpoint(Bytes table, std::size_t index) {
  const std::uint8_t* p = table.data + index * kCheckpointBytes;
  Checkpoint checkpoint{load_le32(p), {}};
  for (int c = 0; c < kMaxComponents; c++) {
    checkpoint.dc[c] = static_cast<std::int16_t>(p[4 + 2 * c] | p[5 + 2 * c] << 8);
  }
  return checkpoint;
}

inline void append_checkpoint(const Checkpoint& checkpoint, std::vector<std::uint8_t>& table) {
  std::uint8_t bytes[kCheckpointBytes];
  store_le32(bytes, checkpoint.bit);
  for (int c = 0; c < kMaxComponents; c++) {
    bytes[4 + 2 * c] = static_cast<std::uint8_t>(checkpoint.dc[c]);
    bytes[5 + 2 * c] = static_cast<std::uint8_t>(checkpoint.dc[c] >> 8);
  }
  table.insert(table.end(), bytes, bytes + kCheckpointBytes);
}

}  // namespace rf::jpeg
