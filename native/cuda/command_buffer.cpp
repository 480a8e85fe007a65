#include "cuda/command_buffer.h"

#include <climits>
#include <cstring>
#include <stdexcept>

#include "cuda/device/output.h"

namespace rf::cuda {
namespace {

// Pictures start on cache lines of their own, on the host and on the device.
constexpr std::size_t kLine = 128;
constexpr std::size_t kMaxItems = INT_MAX;

void require(bool condition) {
  if (!condition) throw std::invalid_argument("the command buffer cannot do that");
}

std::size_t values_in(Shape shape) {
  return static_cast<std::size_t>(shape.height) * shape.width * shape.channels;
}

unsigned blocks_for(const Stage& stage) {
  const unsigned threads = stage.kind == Kind::decode ? kSegmentThreads : kPixelThreads;
  return (stage.items - 1) / (threads * stage.repeats) + 1;
}

Target* target_of(Stage& stage) {
  if (stage.kind == Kind::blend || stage.kind == Kind::paste) return &stage.mixing.target;
  const bool writes = stage.kind == Kind::write || stage.kind == Kind::patch ||
                      stage.kind == Kind::copy || stage.kind == Kind::clear;
  return writes ? &stage.writing.target : nullptr;
}

}  // namespace

CommandBuffer::CommandBuffer(std::uint8_t* memory, std::size_t capacity, std::size_t pictures,
                             output::Dtype dtype, bool interleaved, std::size_t wave_bytes)
    : memory_(memory),
      capacity_(capacity),
      wave_bytes_(wave_bytes),
      dtype_(dtype),
      interleaved_(interleaved),
      pictures_(pictures) {}

std::size_t CommandBuffer::bytes_of(Shape shape) const {
  return values_in(shape) * cuda::bytes_of(dtype_);
}

std::uint8_t* CommandBuffer::make_room(Picture& picture, std::size_t size) {
  require(!size_);
  picture = {};
  // Room is taken only once it is certain, so that one absurd size does not spoil the whole batch.
  std::size_t at = used_;
  do {
    if (at + size > capacity_) picture.aside.resize(size);
  } while (!used_.compare_exchange_weak(at, at + aligned(size, kLine)));
  picture.at = at;
  return picture.aside.size() ? picture.aside.data() : memory_ + at;
}

void CommandBuffer::add(std::size_t number, Shape shape, const Recorder& recorder) {
  Picture& picture = pictures_.at(number);
  const Bytes upload = recorder.upload();
  std::memcpy(make_room(picture, upload.size), upload.data, upload.size);
  picture.stages = recorder.stages();
  picture.scratch_bytes = aligned(recorder.scratch_bytes(), kLine);
  picture.shape = shape;
  picture.way = picture.stages[0].kind == Kind::unpack ? Way::from_pixels : Way::from_jpeg;
}

std::uint8_t* CommandBuffer::add_rendered(std::size_t number, Shape shape) {
  if (values_in(shape) > kMaxItems) throw std::bad_alloc();
  Picture& picture = pictures_.at(number);
  std::uint8_t* room = make_room(picture, bytes_of(shape));
  picture.stages = {stage_of(Kind::copy, shape.height, shape.width, shape.channels)};
  picture.shape = shape;
  picture.way = Way::on_host;
  return room;
}

// Until `finish` knows where the addresses are, a target has its array's number instead.
Target CommandBuffer::target_in(int array, std::size_t row) const {
  const Shape shape = arrays_.at(array).shape;
  const int pixel_step = interleaved_ ? shape.channels : 1;
  return {static_cast<Offset>(array),
          static_cast<long long>(row * values_in(shape)),
          interleaved_ ? 1 : static_cast<long long>(shape.height) * shape.width,
          shape.width * pixel_step,
          pixel_step,
          dtype_};
}

int CommandBuffer::arrange(const std::vector<std::size_t>& numbers, std::size_t rows, Shape shape) {
  require(!size_ && numbers.size() <= rows && shape.height >= 1 && shape.width >= 1 &&
          shape.channels >= 1 && shape.channels <= kMaxChannels &&
          shape.width <= INT_MAX / kMaxChannels);
  const int array = static_cast<int>(arrays_.size());
  arrays_.push_back({rows, shape});
  std::size_t full_rows = 0;
  for (std::size_t row = 0; row < numbers.size(); row++) {
    Picture& picture = pictures_.at(numbers[row]);
    const Shape own = picture.shape;
    require(picture.way != Way::absent && !picture.is_arranged && own.height <= shape.height &&
            own.width <= shape.width && own.channels <= shape.channels);
    picture.is_arranged = true;
    full_rows += full_rows == row && values_in(own) == values_in(shape);
    for (Stage& stage : picture.stages) {
      if (Target* target = target_of(stage)) *target = target_in(array, row);
    }
  }
  const std::size_t end = rows * values_in(shape);
  for (std::size_t first = full_rows * values_in(shape); first < end; first += kMaxItems) {
    const auto count = static_cast<int>(std::min(end - first, kMaxItems));
    Target& target = clears_.emplace_back(stage_of(Kind::clear, 1, count, 1)).writing.target;
    target = target_in(array, 0);
    target.first = static_cast<long long>(first);
  }
  return array;
}

Stage& CommandBuffer::add_mix(Kind kind, int array, int rows, Rect rect) {
  const Shape shape = arrays_.at(array).shape;
  require(!size_ && rows >= 1 && static_cast<std::size_t>(rows) <= arrays_[array].rows &&
          values_in(shape) <= kMaxItems && rect.top >= 0 && rect.left >= 0 && rect.height >= 1 &&
          rect.width >= 1 && rect.height <= shape.height - rect.top &&
          rect.width <= shape.width - rect.left);
  Target target = target_in(array, 0);
  target.first = index_in(target, 0, rect.top, rect.left);
  Stage& stage =
      mixes_.emplace_back(stage_of(kind, rect.height * shape.channels / target.pixel_step,
                                   rect.width * target.pixel_step, shape.channels));
  stage.repeats = 1;
  stage.mixing = {target, static_cast<long long>(values_in(shape)), rows, rect.height, 0, 0};
  return stage;
}

void CommandBuffer::blend(int array, int rows, double own_share) {
  require(own_share >= 0 && own_share <= 1);
  const Shape shape = arrays_.at(array).shape;
  Mixing& mixing = add_mix(Kind::blend, array, rows, {0, 0, shape.height, shape.width}).mixing;
  mixing.own_share = static_cast<float>(own_share);
  mixing.other_share = static_cast<float>(1 - own_share);
}

void CommandBuffer::paste(int array, int rows, Rect rect) {
  if (rect.height && rect.width) add_mix(Kind::paste, array, rows, rect);
}

void CommandBuffer::add_round(Kernel kernel, std::vector<Stage> stages) {
  if (stages.empty()) return;
  unsigned blocks = 0;
  for (Stage& stage : stages) {
    blocks += blocks_for(stage);
    if (Target* target = target_of(stage)) {
      target->address = manifest_.addresses_at + 8 * target->address;
    }
  }
  manifest_.launches.push_back({kernel, blocks, size_, static_cast<unsigned>(stages.size())});
  size_ += aligned(stages.size() * (sizeof(Stage) + sizeof(unsigned)));
  rounds_.push_back(std::move(stages));
}

// Decoding depends on nothing but its look-up tables. So the first two rounds are those of every
// JPEG, overlays included. Each later round has the next stage of every picture.
void CommandBuffer::add_wave(const std::vector<Picture*>& wave) {
  constexpr std::size_t kLookupsRound = 0, kDecodeRound = 1;
  std::vector<std::vector<Stage>> rounds;
  std::size_t scratch = 0;
  for (Picture* picture : wave) {
    std::size_t round = kDecodeRound + 1;
    rounds.resize(std::max(rounds.size(), round + picture->stages.size()));
    for (Stage& stage : picture->stages) {
      stage.upload = picture->at;
      stage.scratch = scratch;
      if (stage.kind == Kind::decode) {
        stage.scan.damage_flag = manifest_.damage_flags_at + (picture - pictures_.data());
        rounds[kDecodeRound].push_back(stage);
      } else {
        rounds[stage.kind == Kind::lookups ? kLookupsRound : round++].push_back(stage);
      }
    }
    scratch += picture->scratch_bytes;
  }
  manifest_.scratch_bytes = std::max(manifest_.scratch_bytes, scratch);
  for (std::size_t round = 0; round < rounds.size(); round++) {
    add_round(round == kDecodeRound ? Kernel::segments : Kernel::pixels, std::move(rounds[round]));
  }
}

std::size_t CommandBuffer::finish() {
  require(!size_ && !arrays_.empty());
  manifest_.addresses_at = used_;
  manifest_.damage_flags_at = manifest_.addresses_at + 8 * arrays_.size();
  size_ = aligned(manifest_.damage_flags_at + pictures_.size());
  add_round(Kernel::pixels, std::move(clears_));
  std::vector<Picture*> wave;
  std::size_t scratch = 0;
  for (Picture& picture : pictures_) {
    if (!picture.is_arranged) continue;
    if (scratch + picture.scratch_bytes > wave_bytes_) {
      add_wave(wave);
      wave.clear();
      scratch = 0;
    }
    wave.push_back(&picture);
    scratch += picture.scratch_bytes;
  }
  add_wave(wave);
  for (const Stage& mix : mixes_) add_round(Kernel::pixels, {mix});
  return size_;
}

Manifest CommandBuffer::seal(std::uint8_t* memory, std::size_t capacity) {
  require(!rounds_.empty() && size_ <= capacity);
  if (memory != memory_) std::copy_n(memory_, std::min<std::size_t>(used_, capacity_), memory);
  for (Picture& picture : pictures_) {
    std::copy_n(picture.aside.bytes().data, picture.aside.size(), memory + picture.at);
    picture.aside = {};
    picture.stages = std::vector<Stage>();
  }
  std::fill(memory + used_, memory + manifest_.damage_flags_at + pictures_.size(), 0);
  for (std::size_t i = 0; i < rounds_.size(); i++) {
    std::uint8_t* at = memory + manifest_.launches[i].stages_at;
    std::memcpy(at, rounds_[i].data(), rounds_[i].size() * sizeof(Stage));
    at += rounds_[i].size() * sizeof(Stage);
    unsigned block = 0;
    for (const Stage& stage : rounds_[i]) {
      store_le32(at, block);
      at += sizeof block;
      block += blocks_for(stage);
    }
  }
  rounds_.clear();
  return std::move(manifest_);
}

}  // namespace rf::cuda
