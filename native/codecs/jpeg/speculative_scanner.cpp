#include "codecs/jpeg/speculative_scanner.h"

#include <algorithm>
#include <climits>

namespace rf::jpeg {
namespace {

constexpr std::size_t kKeptNotes = 1 << 18;

}  // namespace

void SpeculativeScanner::prepare_tables() {
  const Codes& codes = *scanner_->codes;
  for (int slot = 0; slot < kMaxCodes; slot++) {
    if (versions_[slot] == codes.version[slot]) continue;
    versions_[slot] = codes.version[slot];
    const Symbol* symbols = codes.lookup + slot * kLookupSize;
    std::transform(symbols, symbols + kLookupSize, scanner_->strides + slot * kLookupSize,
                   [](Symbol symbol) { return static_cast<Stride>(symbol); });
    if (slot % 2) build_strides(symbols, scanner_->strides + (kMaxCodes + slot / 2) * kLookupSize);
  }
  end_ = static_cast<std::uint32_t>(most_run_mcus_ * header_->mcu_blocks * 64);
  for (std::uint32_t at = 0; at < end_; at += 64) {
    const int c = header_->component_of(static_cast<int>(at / 64) % header_->mcu_blocks);
    std::uint16_t* tables = scanner_->table_at + at;
    std::fill_n(tables, 64, codes.ac_slot[c] * kLookupSize);
    std::fill_n(tables, 64 - kMaxLead, (kMaxCodes + codes.ac_slot[c] / 2) * kLookupSize);
    tables[0] = static_cast<std::uint16_t>(codes.dc_slot[c] * kLookupSize);
  }
  scanner_->table_at[end_] = kEmptyStrides;
}

void SpeculativeScanner::divide() {
  // Near the limit on a file's size, a lane's position could overflow as it passes the end.
  const std::uint32_t bits = stream_->bits >> 31 ? 0 : stream_->bits;
  std::uint32_t stop = bits;
  for (int lane = kLanes - 1; lane >= 0; lane--) {
    std::uint32_t start = bits / kLanes * static_cast<std::uint32_t>(lane);
    if (header_->restart_mcus && lane) {  // there is no need to guess
      const auto next =
          std::lower_bound(stream_->restarts.begin(), stream_->restarts.end(), start / 8);
      start = next == stream_->restarts.end() ? bits : 8 * *next;
    }
    Part& part = parts_[lane];
    part.stop = stop;
    part.until_restart = header_->restart_mcus ? header_->restart_mcus : INT_MAX;
    part.notes.clear();
    stop = scanner_->bit[lane] = start;
    start_run(lane);
  }
}

void SpeculativeScanner::start_run(int lane) {
  Part& part = parts_[lane];
  const auto mcus = static_cast<std::size_t>(header_->mcus_x) * header_->mcus_y;
  const bool is_done = scanner_->bit[lane] >= part.stop || part.notes.size() >= mcus;
  part.run_start = scanner_->bit[lane];
  part.run_mcus = is_done ? 0 : std::min(most_run_mcus_, part.until_restart);
  scanner_->at[lane] = end_ - static_cast<std::uint32_t>(part.run_mcus * header_->mcu_blocks * 64);
}

SpeculativeScanner::Note SpeculativeScanner::note_of(std::uint32_t start,
                                                     const std::uint32_t* block_ends) const {
  const Codes& codes = *scanner_->codes;
  std::uint32_t bit = start;
  const auto dc_change = [&](int c) {
    const std::uint64_t bits = peek(scanner_->stream, bit);
    Symbol symbol = codes.lookup[codes.dc_slot[c] * kLookupSize + (bits >> (64 - kLookupBits))];
    if (RF_UNLIKELY(!symbol)) symbol = search(codes.code[codes.dc_slot[c]], bits);
    bit = *block_ends++;
    return value_of(symbol, bits);
  };
  int changes[kMaxComponents] = {};
  for (int block = header_->luma_x * header_->luma_y; block > 0; block--)
    changes[0] += dc_change(0);
  if (header_->components == 3) {
    changes[1] = dc_change(1);
    changes[2] = dc_change(2);
  }
  return {start, bit, {changes[0], changes[1], changes[2]}};
}

void SpeculativeScanner::finish_run(int lane) {
  Part& part = parts_[lane];
  const int blocks = header_->mcu_blocks;
  const std::uint32_t* end = scanner_->block_end[lane] + end_ / 64 - part.run_mcus * blocks;
  std::uint32_t bit = part.run_start;
  for (int mcu = 0; mcu < part.run_mcus; mcu++, end += blocks) {
    part.notes.push_back(note_of(bit, end));
    bit = end[blocks - 1];
  }
  if ((part.until_restart -= part.run_mcus) == 0) {
    part.until_restart = header_->restart_mcus;
    scanner_->bit[lane] = (bit + 7) & ~7u;
  }
}

void SpeculativeScanner::survey(const Header& header, const Codes& codes, const Stream& stream) {
  if (!scanner_) scanner_ = std::make_unique<Scanner>();
  header_ = &header;
  stream_ = &stream;
  scanner_->codes = &codes;
  scanner_->stream = stream.data;
  // A lane runs on into the next part by up to a run, which must stay a small share of the image.
  most_run_mcus_ = std::clamp(header.mcus_x * header.mcus_y / 32, 2, kSegmentMcus);
  next_part_ = 0;
  next_note_ = 0;
  prepare_tables();
  divide();
  for (;;) {
    int leader = 0;
    while (leader < kLanes && !parts_[leader].run_mcus) leader++;
    if (leader == kLanes) return;
    // As in decoding, a lane with nothing left copies a busy one.
    for (int lane = 0; lane < kLanes; lane++) {
      if (parts_[lane].run_mcus) continue;
      scanner_->bit[lane] = scanner_->bit[leader];
      scanner_->at[lane] = scanner_->at[leader];
    }
    const int stopped = kernels_.run_scanner(*scanner_);
    const int lane = parts_[stopped].run_mcus ? stopped : leader;
    if (scanner_->at[lane] == end_) {
      finish_run(lane);
    } else {  // bits that are no symbol: guess again
      scanner_->bit[lane]++;
    }
    start_run(lane);
  }
}

const SpeculativeScanner::Note* SpeculativeScanner::note_at(std::uint32_t bit) {
  for (; next_part_ < kLanes; next_part_++, next_note_ = 0) {
    const std::vector<Note>& notes = parts_[next_part_].notes;
    while (next_note_ < notes.size() && notes[next_note_].start < bit) next_note_++;
    if (next_note_ < notes.size()) {
      return notes[next_note_].start == bit ? &notes[next_note_] : nullptr;
    }
  }
  return nullptr;
}

bool SpeculativeScanner::scan_alone(std::uint32_t bit, Note& note) {
  const std::size_t first = end_ - static_cast<std::size_t>(header_->mcu_blocks) * 64;
  scanner_->bit[0] = bit;
  for (Cursor cursor{1, first}; cursor.at != end_;) {
    refill(*scanner_, 0, cursor);
    if (!step(*scanner_, 0, cursor)) return false;
  }
  note = note_of(bit, scanner_->block_end[0] + first / 64);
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
  for (Part& part : parts_) {
    if (part.notes.capacity() > kKeptNotes) part.notes = std::vector<Note>();
  }
}

}  // namespace rf::jpeg
