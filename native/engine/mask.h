// Masks, which follow a plan's moves by nearest neighbour.
#pragma once

#include <string>

#include "engine/renderer.h"

namespace rf::engine {

// A value for each pixel.
struct Mask {
  const std::uint8_t* values = nullptr;  // in rows with no gaps, or null if there is a `file`
  plan::Size size{};
  Bytes fill;  // one value, for what comes from outside the picture
  // If not empty, a byte is stored for each pixel, and this has the value for each of the 256.
  Bytes table = {};
  const codecs::Decoder* file = nullptr;  // whose samples are those bytes
};

// `out` has room for the result. Only the part of a file that the moves keep is decoded.
[[nodiscard]] Status move_mask(const Mask& mask, const std::vector<plan::Move>& moves,
                               Renderer& renderer, std::uint8_t* out) noexcept;

// Decodes all of the mask's file, if it has one, into `memory`. Throws `plan::Refusal`.
void hold_decoded(Mask& mask, std::string& memory, Renderer& renderer);

// The share of the labelled pixels that the largest class has after the moves, or 1 if none is
// labelled. The fill is no label, unless it is 0. Throws `plan::Refusal`.
double largest_class_share(const Mask& mask, const std::vector<plan::Move>& moves,
                           Renderer& renderer);

}  // namespace rf::engine
