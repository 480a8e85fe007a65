// Scans the MCUs of a scan, several parts of it at a time.
//
// Nothing marks where an MCU starts, so the later parts start at a guess. A Huffman code soon falls
// into step by itself. What a lane finds is only a note that says where an MCU would end if one
// started at some bit. The true walk from the start uses a note when it comes to that very bit, and
// otherwise scans the MCU itself, so a wrong guess costs time and nothing else.
#pragma once

#include <memory>
#include <vector>

#include "codecs/jpeg/kernels.h"
#include "codecs/jpeg/vector_survey.h"

namespace rf::jpeg {

class SpeculativeScanner {
 public:
  explicit SpeculativeScanner(const Kernels& kernels)
      : kernels_(kernels), vector_survey_(kernels) {}

  // All three must last until the walk ends.
  void survey(const Header& header, const Codes& codes, const Stream& stream);

  // Moves `bit` and the predictors past `count` MCUs. False if they break the rules.
  [[nodiscard]] bool walk(int count, std::uint32_t& bit, std::int16_t* dc);

  void trim() noexcept;

 private:
  struct Part {
    std::uint32_t stop = 0;  // the bit at which the next part starts
    int run_mcus = 0;        // 0: the part is done
    int until_restart = 0;
  };

  void survey_in_scalar_lanes();
  void prepare_tables();
  void lay_out_places();
  void divide();
  void aim(int lane, std::uint32_t bit, int mcus);
  void start_run(int lane, std::uint32_t bit);
  std::uint32_t finish_run(int lane);
  std::uint32_t bit_of(int lane, Progress progress) const;
  Note note_of(int lane, int mcu) const;
  const Note* note_at(std::uint32_t bit);
  bool scan_alone(std::uint32_t bit, Note& note);

  const Kernels& kernels_;
  VectorSurvey vector_survey_;
  std::unique_ptr<Scanner> scanner_;
  std::uint64_t versions_[kMaxCodes] = {};
  const Header* header_ = nullptr;
  const Stream* stream_ = nullptr;
  int layout_ = 0;  // of the image whose places the scanner holds
  int most_run_mcus_ = 0;
  Part parts_[kScanLanes];
  Notes notes_[kVectorScanLanes];
  int part_count_ = 0, next_part_ = 0;
};

}  // namespace rf::jpeg
