// Builds a seek table by reading a whole scan, which also proves that the scan is valid.
#pragma once

#include <vector>

#include "codecs/jpeg/speculative_scanner.h"
#include "core/buffer.h"

namespace rf::jpeg {

class TableBuilder {
 public:
  explicit TableBuilder(const Kernels& kernels) : scanner_(kernels) {}

  // Appends the checkpoints to `table`. Gives `ok`, `cut` or `irregular`. `codes` are the header's.
  [[nodiscard]] Status build(Bytes file, const Header& header, const Codes& codes,
                             std::vector<std::uint8_t>& table);

  void trim() noexcept {
    buffer_.trim();
    scanner_.trim();
  }

 private:
  enum class Ending { end_marker, no_marker, other_marker };

  Ending unstuff(Bytes scan);
  bool scan_all(const Header& header, const Codes& codes, std::vector<std::uint8_t>& table);

  Buffer buffer_;
  Stream stream_;
  SpeculativeScanner scanner_;
};

}  // namespace rf::jpeg
