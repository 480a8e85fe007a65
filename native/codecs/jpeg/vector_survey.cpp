#include "codecs/jpeg/vector_survey.h"

namespace rf::jpeg {
namespace {

constexpr int kParts = kVectorScanLanes;
// A lane takes some hundreds of symbols to fall into step, which must be a small share of its part.
constexpr std::uint32_t kLeastPartBits = 4096;
// A round passes at most 64 bits, and then one long symbol.
static_assert(kScanRounds * (8 + 4) + 8 <= kOverrunBytes);

// Whether a lane has come to a bit at which the next began an MCU, so that the two agree from there
// on, or has passed all that the next has found.
bool has_joined(const Notes& own, Notes& next, bool is_next_busy) {
  if (!own.size()) return false;
  const Note* note = next.first_from(own.back().end);
  return note ? note->start == own.back().end : !is_next_busy;
}

}  // namespace

bool VectorSurvey::suits(const Header& header, const Stream& stream) const {
  // Near the limit on a file's size, a lane's position could overflow as it passes the end.
  return kernels_.scan_vectors && !header.restart_mcus && stream.bits >= kParts * kLeastPartBits &&
         !(stream.bits >> 31);
}

void VectorSurvey::load_tables(const Codes& codes) {
  for (int slot = 0; slot < kMaxCodes; slot++) {
    if (std::exchange(versions_[slot], codes.version[slot]) == codes.version[slot]) continue;
    const Symbol* symbols = codes.lookup + slot * kLookupSize;
    Symbol* out = scanner_->lookup + slot * kLookupSize;
    if (codes.code[slot].dc) {
      std::copy_n(symbols, kLookupSize, out);
      continue;
    }
    Stride strides[kLookupSize];
    build_strides(symbols, strides);
    for (int i = 0; i < kLookupSize; i++) out[i] = (symbols[i] & 0xFFFF) | Symbol{strides[i]} << 16;
  }
}

void VectorSurvey::run(const Header& header, const Codes& codes, const Stream& stream,
                       Notes (&notes)[kParts]) {
  if (!scanner_) scanner_ = std::make_unique<VectorScanner>();
  VectorScanner& scanner = *scanner_;
  scanner.header = &header;
  scanner.codes = &codes;
  scanner.stream = stream.data;
  scanner.queues.lay_out(header, codes, 1);
  load_tables(codes);
  const std::uint32_t part_bits = stream.bits / kParts;
  const auto start_of = [&](int lane) { return part_bits * static_cast<std::uint32_t>(lane); };
  for (int lane = 0; lane < kParts; lane++) {
    notes[lane].clear();
    start_mcu(scanner, lane, start_of(lane));
  }
  // Each MCU is noted by two lanes at most, so more notes come only from a scan that is no image's.
  const auto most_notes =
      2 * static_cast<std::size_t>(header.mcus_x) * header.mcus_y + kParts * kScanRounds;
  std::size_t note_count = 0;
  for (LaneSet busy = ~LaneSet{0}; busy && note_count <= most_notes;) {
    for (LaneSet rest = busy; rest; rest &= rest - 1)
      scanner.next_note[first_lane(rest)] = notes[first_lane(rest)].room_for(kScanRounds);
    kernels_.scan_vectors(scanner, busy);
    for (LaneSet rest = busy; rest; rest &= rest - 1) {
      Notes& own = notes[first_lane(rest)];
      note_count -= own.size();
      own.keep_until(scanner.next_note[first_lane(rest)]);
      note_count += own.size();
    }
    for (LaneSet rest = busy; rest; rest &= rest - 1) {
      const int lane = first_lane(rest);
      const std::uint32_t bit = scanner.bit[lane];
      // In an even area a lane may never fall into step, so it goes no further than the next part.
      if (bit > std::min(start_of(lane + 2), stream.bits) ||
          (lane + 1 < kParts && bit >= start_of(lane + 1) &&
           has_joined(notes[lane], notes[lane + 1], busy >> (lane + 1) & 1))) {
        busy ^= LaneSet{1} << lane;
        scanner.at[lane] = scanner.queues.end;
      }
    }
  }
  for (int lane = 0; lane < kParts; lane++) notes[lane].rewind();
}

}  // namespace rf::jpeg
