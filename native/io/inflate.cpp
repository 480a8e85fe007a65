#include "io/inflate.h"

#include <algorithm>

namespace rf::io {

using namespace deflate;

std::uint64_t Inflater::bit() const {
  return 8 * (piece_end_ - (reader_.end - reader_.next)) - reader_.count;
}

Inflater::Position Inflater::position() const {
  return {state_ == State::between_blocks ? bit() : block_start_, bit()};
}

void Inflater::seek(Deflated& stream, std::uint64_t bit) {
  reader_ = {};
  piece_end_ = bit / 8;
  refill(stream);
  take(bit % 8);
}

bool Inflater::next_piece(Deflated& stream) {
  const Bytes piece = stream.piece_at(piece_end_);
  reader_.next = piece.data;
  reader_.end = piece.data + piece.size;
  piece_end_ += piece.size;
  return piece.size;
}

// Loads at least 56 bits, or all that are left.
void Inflater::refill(Deflated& stream) {
  if (reader_.count < 0) return;
  for (; reader_.count < 56 && (reader_.next != reader_.end || next_piece(stream));
       reader_.count += 8) {
    reader_.bits |= std::uint64_t{*reader_.next++} << reader_.count;
  }
}

unsigned Inflater::take(unsigned count) {
  const unsigned value = low_bits(reader_.bits, count);
  reader_.bits >>= count;
  reader_.count -= static_cast<int>(count);
  return value;
}

bool Inflater::start(Deflated& stream, Position position) noexcept {
  state_ = State::between_blocks;
  is_last_block_ = false;
  seek(stream, position.block);
  if (position.symbol == position.block) return reader_.count >= 0;
  if (!read_block_header(stream) || position.symbol < bit()) return false;
  if (state_ == State::stored) {
    const std::uint64_t skipped = position.symbol - bit();
    if (skipped % 8 || skipped / 8 > stored_left_) return false;
    stored_left_ -= static_cast<std::size_t>(skipped / 8);
  }
  seek(stream, position.symbol);
  return reader_.count >= 0;
}

bool Inflater::read_bytes(Deflated& stream, std::uint8_t* out, std::size_t count) noexcept {
  if (reader_.count < 0) return false;
  take(reader_.count % 8);
  for (; count && reader_.count; count--) *out++ = static_cast<std::uint8_t>(take(8));
  while (count) {
    if (reader_.next == reader_.end && !next_piece(stream)) return false;
    const std::size_t part = std::min<std::size_t>(count, reader_.end - reader_.next);
    out = std::copy_n(reader_.next, part, out);
    reader_ = {reader_.next + part, reader_.end};
    count -= part;
  }
  return true;
}

bool Inflater::read_block_header(Deflated& stream) {
  enum Type { kStored, kFixed, kDynamic };
  block_start_ = bit();
  refill(stream);
  is_last_block_ = take(1);
  const unsigned type = take(2);
  state_ = type == kStored ? State::stored : State::coded;
  if (type == kStored) {
    std::uint8_t lengths[4];
    if (!read_bytes(stream, lengths, 4)) return false;
    stored_left_ = load_le32(lengths) & 0xFFFF;
    return (stored_left_ ^ load_le32(lengths) >> 16) == 0xFFFF;
  }
  if (type == kFixed && !has_fixed_codes_) {
    std::uint8_t lengths[kMostSymbols + 32];
    for (int i = 0; i < kMostSymbols + 32; i++) {
      lengths[i] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : i < kMostSymbols ? 8 : 5;
    }
    has_fixed_codes_ = tables_.literals_and_lengths.assign(lengths, kMostSymbols) &&
                       tables_.distances.assign(lengths + kMostSymbols, 32);
    tables_.build();
  }
  return (type == kFixed || (type == kDynamic && read_codes(stream))) && reader_.count >= 0;
}

bool Inflater::read_codes(Deflated& stream) {
  constexpr std::uint8_t kOrder[19] = {16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                       11, 4,  12, 3, 13, 2, 14, 1, 15};
  constexpr unsigned kRepeat = 16, kFewZeros = 17, kLengthBits = 7;
  has_fixed_codes_ = false;
  const unsigned first_count = take(5) + 257, second_count = take(5) + 1, stated = take(4) + 4;
  if (first_count > kLiteralLengthSymbols || second_count > kDistanceSymbols) return false;

  // The lengths of the two codes are themselves coded.
  std::uint8_t lengths[kLiteralLengthSymbols + kDistanceSymbols] = {};
  for (unsigned i = 0; i < stated; i++) {
    refill(stream);
    lengths[kOrder[i]] = static_cast<std::uint8_t>(take(3));
  }
  Code code;
  if (!code.assign(lengths, sizeof kOrder) || code.size < 2) return false;
  Symbol symbols[1 << kLengthBits];
  for (int rank = 0; rank < code.size; rank++) {
    const Code::Word word = code.words[rank];
    for (int at = word.bits; at < 1 << kLengthBits; at += 1 << word.length)
      symbols[at] = {word.symbol, word.length};
  }
  for (unsigned at = 0, total = first_count + second_count; at < total;) {
    if (reader_.count < 14) refill(stream);
    const Symbol symbol = symbols[low_bits(reader_.bits, kLengthBits)];
    take(symbol.bits);
    if (symbol.value < kRepeat) {
      lengths[at++] = static_cast<std::uint8_t>(symbol.value);
      continue;
    }
    const bool repeats = symbol.value == kRepeat;
    const unsigned run = repeats                     ? 3 + take(2)
                         : symbol.value == kFewZeros ? 3 + take(3)
                                                     : 11 + take(7);
    if (run > total - at || (repeats && !at)) return false;
    std::memset(lengths + at, repeats ? lengths[at - 1] : 0, run);
    at += run;
  }
  if (!lengths[kEndOfBlock] || !tables_.literals_and_lengths.assign(lengths, first_count) ||
      !tables_.distances.assign(lengths + first_count, second_count)) {
    return false;
  }
  tables_.build();
  return true;
}

// What the inner loop leaves: the end of a block, and the last bytes of a piece.
bool Inflater::read_symbol(Deflated& stream, std::uint8_t*& out, Match& match) {
  refill(stream);
  Symbol symbol = symbol_at(tables_.literals_and_lengths, reader_.bits);
  take(symbol.bits);
  if (symbol.value < kEndOfBlock) {
    *out++ = static_cast<std::uint8_t>(symbol.value);
  } else if (symbol.value == kEndOfBlock) {
    state_ = State::between_blocks;
  } else {
    const auto number_in = [&](Range range) { return range.base + take(range.extra); };
    if (symbol.value >= kLiteralLengthSymbols) return false;
    match.length = number_in(length_range(symbol.value));
    symbol = symbol_at(tables_.distances, reader_.bits);
    take(symbol.bits);
    if (symbol.value >= kDistanceSymbols) return false;
    match.distance = number_in(distance_range(symbol.value));
  }
  return reader_.count >= 0;
}

bool Inflater::inflate(Deflated& stream, const std::uint8_t* first, std::uint8_t*& out,
                       const std::uint8_t* until, std::uint8_t* used) noexcept {
  const std::uint8_t* const floor = used ? out : first;
  const auto loop = [&] {
#if defined(RF_AVX2)
    if (isa_ != Isa::portable) return inflate_loop_avx2(tables_, reader_, floor, out, until);
#endif
    return inflate_loop(tables_, reader_, floor, out, until);
  };
  while (out < until && !is_finished()) {
    if (state_ == State::between_blocks) {
      if (!read_block_header(stream)) return false;
    } else if (state_ == State::stored) {
      const std::size_t count = std::min<std::size_t>(stored_left_, until - out);
      if (!read_bytes(stream, out, count)) return false;
      out += count;
      if (!(stored_left_ -= count)) state_ = State::between_blocks;
    } else {
      Match match = reader_.end - reader_.next >= 8 ? loop() : Match{};
      if (!match.length && out < until && !read_symbol(stream, out, match)) return false;
      if (!match.length) continue;
      if (!match.distance || match.distance > static_cast<std::size_t>(out - first)) return false;
      if (const std::ptrdiff_t back = floor - (out - match.distance); back > 0) {
        std::memset(used + kDeflateWindow - back, 1, std::min<std::size_t>(back, match.length));
      }
      copy_match(out, match.length, match.distance);
      out += match.length;
    }
  }
  return true;
}

bool inflate_whole(Bytes stream, std::uint8_t* out, std::size_t size, Isa isa) noexcept {
  struct Whole final : Deflated {
    Bytes piece_at(std::uint64_t offset) override { return offset ? Bytes{} : bytes; }
    Bytes bytes;
  } whole;
  whole.bytes = stream;
  Inflater inflater(isa);
  std::uint8_t* end = out;
  return inflater.start(whole, {}) && inflater.inflate(whole, out, end, out + size + 1) &&
         end == out + size;
}

}  // namespace rf::io
