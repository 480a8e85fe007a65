// Finding where MCUs end, in 64 parts of a scan at once, in vectors.
#pragma once

#include "codecs/jpeg/vector_round.h"

namespace rf::jpeg {

// Where an MCU would end if one started at some bit.
struct Note {
  std::uint32_t start, end;
  std::int16_t dc_change[kMaxComponents];
};

constexpr int kVectorScanLanes = 64, kScanRounds = 24;

// A lane's `at` counts the coefficients of one MCU.
struct VectorScanner {
  alignas(64) std::uint32_t bit[kVectorScanLanes], at[kVectorScanLanes];
  std::int32_t index[kVectorScanLanes];
  // An MCU ends with its chroma blocks. The two latest DC changes are kept apart, the last of them
  // in the high half, and the low half of `earlier_dc` adds up the rest.
  std::uint32_t latest_dc[kVectorScanLanes], earlier_dc[kVectorScanLanes];
  std::uint32_t mcu_start[kVectorScanLanes];
  Note* next_note[kVectorScanLanes];
  TableQueues queues;
  const Header* header;
  const Codes* codes;
  const std::uint8_t* stream;
  // As `Codes::lookup`, but the high half of an AC symbol is the stride that starts with it.
  Symbol lookup[(kMaxCodes + 1) * kLookupSize];
};

RF_INLINE void start_mcu(VectorScanner& scanner, int lane, std::uint32_t bit) {
  scanner.bit[lane] = scanner.mcu_start[lane] = bit;
  scanner.at[lane] = scanner.latest_dc[lane] = scanner.earlier_dc[lane] = 0;
}

RF_INLINE void finish_mcu(VectorScanner& scanner, int lane) {
  const auto last = static_cast<std::int16_t>(scanner.latest_dc[lane] >> 16),
             before = static_cast<std::int16_t>(scanner.latest_dc[lane]),
             rest = static_cast<std::int16_t>(scanner.earlier_dc[lane]);
  const bool is_grey = scanner.header->components == 1;
  *scanner.next_note[lane]++ = {scanner.mcu_start[lane],
                                scanner.bit[lane],
                                {is_grey ? last : rest, before, is_grey ? rest : last}};
  start_mcu(scanner, lane, scanner.bit[lane]);
}

// Takes one symbol of any length. After bits that are no symbol, it guesses again.
RF_INLINE void step_alone(VectorScanner& scanner, int lane) {
  const Codes& codes = *scanner.codes;
  const std::uint32_t at = scanner.at[lane];
  const int c = scanner.header->component_of(static_cast<int>(at / 64));
  const std::uint64_t bits = peek(scanner.stream, scanner.bit[lane]);
  const Symbol symbol = search(codes.code[at % 64 ? codes.ac_slot[c] : codes.dc_slot[c]], bits);
  if (!symbol) return start_mcu(scanner, lane, scanner.bit[lane] + 1);
  if (at % 64 == 0) {
    scanner.earlier_dc[lane] += scanner.latest_dc[lane];
    scanner.latest_dc[lane] =
        scanner.latest_dc[lane] >> 16 | static_cast<std::uint32_t>(value_of(symbol, bits)) << 16;
  }
  scanner.bit[lane] += length_of(symbol);
  const std::uint32_t reached = at + run_of(symbol), block_end = at | 63;
  scanner.at[lane] = (reached < block_end ? reached : block_end) + 1;
}

// Runs `kScanRounds` rounds, in each of which a `busy` lane may write a note. The others must be at
// their end.
template <class Vector>
void scan_vectors(VectorScanner& scanner, LaneSet busy) {
  const auto step = [&](auto first, Vector entry, Cursors<Vector>& own) {
    const Vector within = own.at & 63u, latest = Vector::load(scanner.latest_dc + first);
    const auto is_dc = below(within, min(entry, 1u));
    (Vector::load(scanner.earlier_dc + first) + only_where(is_dc, latest))
        .store(scanner.earlier_dc + first);
    (shift_right_where(is_dc, latest, 16) | only_where(is_dc, values_of(entry, own) << 16u))
        .store(scanner.latest_dc + first);
    pass(shift_right_where(below((own.at - 1u) & 63u, 63 - kMaxLead), entry, 16), own);
  };
  for (int round = 0; round < kScanRounds; round++) {
    auto [ended, stuck] =
        run_round<Vector, kVectorScanLanes>(scanner, scanner.stream, scanner.lookup, step);
    for (ended &= busy; ended; ended &= ended - 1) finish_mcu(scanner, first_lane(ended));
    for (stuck &= busy; stuck; stuck &= stuck - 1) step_alone(scanner, first_lane(stuck));
  }
}

}  // namespace rf::jpeg
