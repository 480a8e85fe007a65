// Carries out a plan: from an encoded or decoded image to its place in a batch.
#pragma once

#include <vector>

#include "codecs/jpeg/decoder.h"
#include "kernels/output/transfer.h"
#include "plan/op.h"

namespace rf::engine {

using ops::OpList;

// For one thread at a time. On failure the target's contents are unspecified.
class Renderer {
 public:
  explicit Renderer(Isa isa) : isa_(isa), decoder_(isa) {}
  virtual ~Renderer() = default;

  // Appends the image's seek table to `table`.
  [[nodiscard]] Status learn(Bytes file, const jpeg::Header& header,
                             std::vector<std::uint8_t>& table) noexcept;

  [[nodiscard]] virtual Status render_jpeg(Bytes file, const jpeg::Header& header, Bytes table,
                                           const OpList& plan,
                                           const output::Target& target) noexcept;

  // `pixels` are contiguous and interleaved.
  [[nodiscard]] virtual Status render_pixels(const std::uint8_t* pixels, Shape shape,
                                             const OpList& plan,
                                             const output::Target& target) noexcept;

 private:
  template <class Load>
  Status render(Shape shape, const OpList& plan, const output::Target& target, Load load) noexcept;

  Isa isa_;
  jpeg::Decoder decoder_;
  Workspace workspace_;
};

}  // namespace rf::engine
