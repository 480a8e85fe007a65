// The work for a device on one batch, in the one piece of memory that is uploaded: each picture's
// bytes, then the addresses of the batch's arrays, a damage flag for each picture, and the stages.
#pragma once

#include <atomic>
#include <vector>

#include "cuda/recorder.h"

namespace rf::cuda {

// A batch that needs more scratch memory than this is made in several waves.
constexpr std::size_t kWaveBytes = std::size_t{512} << 20;

struct Launch {
  Kernel kernel;
  unsigned blocks;
  std::uint64_t stages_at;
  unsigned count;
};

struct Manifest {
  std::vector<Launch> launches;
  std::size_t scratch_bytes = 0;
  std::size_t addresses_at = 0;     // 8 bytes for each array, which the sender fills in
  std::size_t damage_flags_at = 0;  // a byte for each picture, which the device sets if it fails
};

// How a picture is made.
enum class Way { absent, from_jpeg, from_pixels, on_host };

// Methods may throw std::bad_alloc, and std::invalid_argument if they are misused.
class CommandBuffer {
 public:
  // `memory` must last until the command buffer is sealed. What does not fit in it is kept aside.
  CommandBuffer(std::uint8_t* memory, std::size_t capacity, std::size_t pictures,
                output::Dtype dtype, bool interleaved, std::size_t wave_bytes = kWaveBytes);

  output::Dtype dtype() const { return dtype_; }
  bool interleaved() const { return interleaved_; }
  std::size_t pictures() const { return pictures_.size(); }
  std::size_t bytes_of(Shape shape) const;
  Shape shape(std::size_t picture) const { return pictures_.at(picture).shape; }
  Way way(std::size_t picture) const { return pictures_.at(picture).way; }

  // Threads may call these two at once, for different pictures. The latest call for one counts.
  void add(std::size_t picture, Shape shape, const Recorder& recorder);
  // Returns the memory that the host is to render into.
  std::uint8_t* add_rendered(std::size_t picture, Shape shape);

  // Declares an array of `rows` images of a shape, and returns its number. Each of `pictures` goes
  // in the leading corner of a row, and the rest is zeros.
  int arrange(const std::vector<std::size_t>& pictures, std::size_t rows, Shape shape);
  // Mix each of the first `rows` images of an array with the one before it.
  void blend(int array, int rows, double own_share);
  void paste(int array, int rows, Rect rect);

  // The size of the upload. Nothing may be added afterwards.
  std::size_t finish();
  // Completes the upload in `memory`: the first memory if that is large enough, or any other. Only
  // the pictures' shapes and ways are kept.
  Manifest seal(std::uint8_t* memory, std::size_t capacity);

 private:
  struct Picture {
    Way way = Way::absent;
    Shape shape;
    std::vector<Stage> stages;
    std::size_t at = 0, scratch_bytes = 0;
    io::Blob aside;
    bool is_arranged = false;
  };

  struct Array {
    std::size_t rows;
    Shape shape;
  };

  std::uint8_t* make_room(Picture& picture, std::size_t size);
  Target target_in(int array, std::size_t row) const;
  Stage& add_mix(Kind kind, int array, int rows, Rect rect);
  void add_wave(const std::vector<Picture*>& wave);
  void add_round(Kernel kernel, std::vector<Stage> stages);

  std::uint8_t* memory_;
  std::size_t capacity_, wave_bytes_;
  output::Dtype dtype_;
  bool interleaved_;
  std::atomic<std::size_t> used_{0};
  std::vector<Picture> pictures_;
  std::vector<Array> arrays_;
  std::vector<Stage> clears_, mixes_;
  std::vector<std::vector<Stage>> rounds_;  // one for each launch
  Manifest manifest_;
  std::size_t size_ = 0;
};

}  // namespace rf::cuda
