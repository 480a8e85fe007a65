// Decodes a rectangle of a progressive JPEG. Each scan is read from its start down to the
// rectangle's last row, and only the blocks inside get coefficients and an IDCT.
#pragma once

#include <vector>

#include "codecs/jpeg/kernels.h"
#include "core/buffer.h"

namespace rf::jpeg {

class Progressive {
 public:
  explicit Progressive(const Kernels& kernels) : kernels_(kernels) {}

  // Writes the samples of each component under `mcus` to its plane. False if the scans break the
  // rules or a block overflows. May throw std::bad_alloc.
  [[nodiscard]] bool decode(Bytes file, const Header& header, Rect mcus, const Plane* planes);

  void trim() noexcept {
    stream_.trim();
    masks_.trim();
    coefficients_.trim();
  }

 private:
  const Kernels& kernels_;
  std::vector<Scan> scans_;
  Buffer stream_, masks_, coefficients_;
};

}  // namespace rf::jpeg
