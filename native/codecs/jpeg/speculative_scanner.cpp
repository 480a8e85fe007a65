#include "codecs/jpeg/speculative_scanner.h"

#include <algorithm>
#include <climits>

namespace rf::jpeg {

bool step_slowly(Scanner& scanner, int lane) noexcept {
  Progress& progress = scanner.lanes[lane].progress;
  const std::uint64_t bits = peek(scanner.lanes[lane].origin, progress & kPositionMask);
  const std::uint32_t place = place_of(progress);
  const std::size_t table = scanner.table_at[place] >> kLookupBits;
  const std::size_t slot = table < kMaxCodes ? table : 2 * (table - kMaxCodes) + 1;
  Symbol symbol = scanner.codes->lookup[slot * kLookupSize + (bits >> (64 - kLookupBits))];
  if (!symbol) symbol = search(scanner.codes->code[slot], bits);
  scanner.block_start[lane][progress >> kBlocksShift] = static_cast<std::uint32_t>(progress);
  // What follows a run's last block need not be a symbol.
  progress += scanner.advance_at[place] + progress_by(symbol);
  return symbol != 0;
}

void SpeculativeScanner::prepare_tables() {
  const Codes& codes = *scanner_->codes;
  for (int slot = 0; slot < kMaxCodes; slot++) {
    if (versions_[slot] == codes.version[slot]) continue;
    versions_[slot] = codes.version[slot];
    const auto fill = [&](int table, const auto* symbols) {
      std::transform(symbols, symbols + kLookupSize, scanner_->strides + table * kLookupSize,
                     [](Symbol symbol) { return progress_by(symbol); });
    };
    fill(slot, codes.lookup + slot * kLookupSize);
    if (codes.code[slot].dc) continue;
    Stride strides[kLookupSize];
    build_strides(codes.lookup + slot * kLookupSize, strides);
    fill(kMaxCodes + slot / 2, strides);
  }
}

void SpeculativeScanner::lay_out_places() {
  const Codes& codes = *scanner_->codes;
  const int blocks = header_->mcu_blocks, layout = layout_of(*header_, codes);
  if (std::exchange(layout_, layout) == layout) return;
  for (int block = 0; block < blocks; block++) {
    const int next = (block + 1) % blocks, first = block * kBlockPlaces;
    const int ac = codes.ac_slot[header_->component_of(block)];
    std::size_t* tables = scanner_->table_at + first;
    std::fill_n(tables, kBlockPlaces, codes.dc_slot[header_->component_of(next)] * kLookupSize);
    std::fill_n(tables, 64, ac * kLookupSize);
    std::fill_n(tables, 64 - kMaxLead, (kMaxCodes + ac / 2) * kLookupSize);
    for (int k = 0; k < kBlockPlaces; k++) {
      const Progress places =
          k < 64 ? 1 : static_cast<Progress>(next * kBlockPlaces + 1 - first - k);
      scanner_->advance_at[first + k] =
          (places << kPlaceShift) + (Progress{k >= 64} << kBlocksShift);
    }
  }
}

void SpeculativeScanner::divide() {
  // Near the limit on a file's size, a lane's position could overflow as it passes the end.
  const std::uint32_t bits = stream_->bits >> 31 ? 0 : stream_->bits;
  std::uint32_t stop = bits;
  for (int lane = kScanLanes - 1; lane >= 0; lane--) {
    std::uint32_t start = bits / kScanLanes * static_cast<std::uint32_t>(lane);
    if (header_->restart_mcus && lane) {  // there is no need to guess
      const auto next =
          std::lower_bound(stream_->restarts.begin(), stream_->restarts.end(), start / 8);
      start = next == stream_->restarts.end() ? bits : 8 * *next;
    }
    Part& part = parts_[lane];
    part.stop = stop;
    part.until_restart = header_->restart_mcus ? header_->restart_mcus : INT_MAX;
    notes_[lane].clear();
    start_run(lane, stop = start);
  }
}

void SpeculativeScanner::aim(int lane, std::uint32_t bit, int mcus) {
  const auto blocks = static_cast<Progress>(header_->mcu_blocks);
  scanner_->lanes[lane] = {stream_->data + bit / 8,
                           (blocks * kBlockPlaces - 1) << kPlaceShift | bit % 8,
                           (mcus * blocks + 1) << kBlocksShift};
}

void SpeculativeScanner::start_run(int lane, std::uint32_t bit) {
  Part& part = parts_[lane];
  const auto mcus = static_cast<std::size_t>(header_->mcus_x) * header_->mcus_y;
  const bool is_done = bit >= part.stop || notes_[lane].size() >= mcus;
  part.run_mcus = is_done ? 0 : std::min(most_run_mcus_, part.until_restart);
  if (!is_done) aim(lane, bit, part.run_mcus);
}

std::uint32_t SpeculativeScanner::bit_of(int lane, Progress progress) const {
  return 8 * static_cast<std::uint32_t>(scanner_->lanes[lane].origin - stream_->data) +
         (progress & kPositionMask);
}

inline Note SpeculativeScanner::note_of(int lane, int mcu) const {
  const Codes& codes = *scanner_->codes;
  const std::uint8_t* origin = scanner_->lanes[lane].origin;
  const std::uint32_t* start = scanner_->block_start[lane] + mcu * header_->mcu_blocks;
  Note note{bit_of(lane, *start), bit_of(lane, start[header_->mcu_blocks]), {}};
  const auto dc_change = [&](int c) {
    const std::uint64_t bits = peek(origin, *start++ & kPositionMask);
    Symbol symbol = codes.lookup[codes.dc_slot[c] * kLookupSize + (bits >> (64 - kLookupBits))];
    if (RF_UNLIKELY(!symbol)) symbol = search(codes.code[codes.dc_slot[c]], bits);
    return value_of(symbol, bits);
  };
  for (int block = header_->luma_x * header_->luma_y; block > 0; block--)
    note.dc_change[0] += dc_change(0);
  if (header_->components == 3) {
    note.dc_change[1] = dc_change(1);
    note.dc_change[2] = dc_change(2);
  }
  return note;
}

// Returns the bit at which the lane's next run starts.
std::uint32_t SpeculativeScanner::finish_run(int lane) {
  Part& part = parts_[lane];
  Note* note = notes_[lane].room_for(kSegmentMcus);
  for (int mcu = 0; mcu < part.run_mcus; mcu++) *note++ = note_of(lane, mcu);
  notes_[lane].keep_until(note);
  const std::uint32_t bit = notes_[lane].back().end;
  if ((part.until_restart -= part.run_mcus) > 0) return bit;
  part.until_restart = header_->restart_mcus;
  return (bit + 7) & ~7u;
}

void SpeculativeScanner::survey(const Header& header, const Codes& codes, const Stream& stream) {
  if (!scanner_) scanner_ = std::make_unique<Scanner>();
  header_ = &header;
  stream_ = &stream;
  scanner_->codes = &codes;
  lay_out_places();  // which `scan_alone` needs after either survey
  next_part_ = 0;
  const bool uses_vectors = vector_survey_.suits(header, stream);
  part_count_ = uses_vectors ? kVectorScanLanes : kScanLanes;
  uses_vectors ? vector_survey_.run(header, codes, stream, notes_) : survey_in_scalar_lanes();
}

void SpeculativeScanner::survey_in_scalar_lanes() {
  // A lane runs on into the next part by up to a run, which must stay a small share of the image.
  most_run_mcus_ = std::clamp(header_->mcus_x * header_->mcus_y / 32, 2, kSegmentMcus);
  prepare_tables();
  divide();
  for (;;) {
    int leader = 0;
    while (leader < kScanLanes && !parts_[leader].run_mcus) leader++;
    if (leader == kScanLanes) return;
    // As in decoding, a lane with nothing left copies a busy one.
    for (int lane = 0; lane < kScanLanes; lane++) {
      if (!parts_[lane].run_mcus) scanner_->lanes[lane] = scanner_->lanes[leader];
    }
    const int stopped = kernels_.run_scanner(*scanner_);
    // If a copy has got there first, the leader is a few symbols behind.
    const int lane = parts_[stopped].run_mcus ? stopped : leader;
    const ScanLane& own = scanner_->lanes[lane];
    while (lane != stopped && own.progress < own.goal && step_slowly(*scanner_, lane)) {
    }
    // After bits that are no symbol, guess again.
    start_run(lane, own.progress >= own.goal ? finish_run(lane) : bit_of(lane, own.progress) + 1);
  }
}

const Note* SpeculativeScanner::note_at(std::uint32_t bit) {
  for (; next_part_ < part_count_; next_part_++) {
    if (const Note* note = notes_[next_part_].first_from(bit))
      return note->start == bit ? note : nullptr;
  }
  return nullptr;
}

bool SpeculativeScanner::scan_alone(std::uint32_t bit, Note& note) {
  aim(0, bit, 1);
  const ScanLane& own = scanner_->lanes[0];
  while (own.progress < own.goal && step_slowly(*scanner_, 0)) {
  }
  if (own.progress < own.goal) return false;
  note = note_of(0, 0);
  return true;
}

bool SpeculativeScanner::walk(int count, std::uint32_t& bit, std::int16_t* dc) {
  for (int mcu = 0; mcu < count; mcu++) {
    Note own;
    const Note* note = note_at(bit);
    if (!note && !scan_alone(bit, own)) return false;
    if (!note) note = &own;
    if (note->end > stream_->bits || note->end < bit) return false;
    bit = note->end;
    for (int c = 0; c < kMaxComponents; c++) {
      dc[c] = static_cast<std::int16_t>(dc[c] + note->dc_change[c]);
    }
  }
  return true;
}

void SpeculativeScanner::trim() noexcept {
  for (Notes& notes : notes_) notes.trim();
}

}  // namespace rf::jpeg
