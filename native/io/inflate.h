// Inflates a deflate stream (RFC 1951). It can stop after any symbol, and start again from there.
#pragma once

#include "io/inflate_loop.h"

namespace rf::io {

// A match reaches back at most this far.
constexpr std::size_t kDeflateWindow = 32768;
// The inflater may touch this many bytes past those that it is asked for.
constexpr std::size_t kInflateSlack = 320;
// No stream grows by more than this factor.
constexpr std::uint64_t kMostInflation = 1032;

// A stream that may lie in several pieces.
class Deflated {
 public:
  // From `offset` to the end of its piece. Empty at the end of the stream, or if it is damaged.
  virtual Bytes piece_at(std::uint64_t offset) = 0;

 protected:
  ~Deflated() = default;
};

// Every method returns false if the stream is damaged or cut. A copy goes on from the same place.
class Inflater {
 public:
  // In bits: the start of a block, and of a symbol in it. They are equal between blocks.
  struct Position {
    std::uint64_t block = 0, symbol = 0;
  };

  explicit Inflater(Isa isa) : isa_(isa) {}

  [[nodiscard]] bool start(Deflated& stream, Position position) noexcept;
  Position position() const;
  bool is_finished() const { return state_ == State::between_blocks && is_last_block_; }

  // Advances `out` to `until` or a little further, or as far as the stream goes. Matches may start
  // from `first` on. With `used`, which has a flag for each byte of the window before `out`, the
  // flags of those that matches copy are set.
  [[nodiscard]] bool inflate(Deflated& stream, const std::uint8_t* first, std::uint8_t*& out,
                             const std::uint8_t* until, std::uint8_t* used = nullptr) noexcept;

  // The bytes that follow a finished stream.
  [[nodiscard]] bool read_bytes(Deflated& stream, std::uint8_t* out, std::size_t count) noexcept;

 private:
  enum class State { between_blocks, stored, coded };

  std::uint64_t bit() const;
  void seek(Deflated& stream, std::uint64_t bit);
  bool next_piece(Deflated& stream);
  void refill(Deflated& stream);
  unsigned take(unsigned count);
  bool read_block_header(Deflated& stream);
  bool read_codes(Deflated& stream);
  bool read_symbol(Deflated& stream, std::uint8_t*& out, deflate::Match& match);

  Isa isa_;
  deflate::BitReader reader_;  // its count is negative once more bits were taken than there are
  std::uint64_t piece_end_ = 0, block_start_ = 0;
  State state_ = State::between_blocks;
  bool is_last_block_ = false, has_fixed_codes_ = false;
  std::size_t stored_left_ = 0;
  deflate::Tables tables_;
};

// True if `stream` inflates to exactly `size` bytes. `out` has room for kInflateSlack + 1 more.
[[nodiscard]] bool inflate_whole(Bytes stream, std::uint8_t* out, std::size_t size,
                                 Isa isa) noexcept;

}  // namespace rf::io
