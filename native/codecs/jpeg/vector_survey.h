// Takes the notes of a large scan with no restart markers, in many parts at once.
#pragma once

#include <memory>

#include "codecs/jpeg/kernels.h"
#include "codecs/jpeg/notes.h"

namespace rf::jpeg {

class VectorSurvey {
 public:
  explicit VectorSurvey(const Kernels& kernels) : kernels_(kernels) {}

  // False if the scalar scanner is quicker, or alone can do it.
  bool suits(const Header& header, const Stream& stream) const;

  void run(const Header& header, const Codes& codes, const Stream& stream,
           Notes (&notes)[kVectorScanLanes]);

 private:
  void load_tables(const Codes& codes);

  const Kernels& kernels_;
  std::unique_ptr<VectorScanner> scanner_;
  std::uint64_t versions_[kMaxCodes] = {};
};

}  // namespace rf::jpeg
