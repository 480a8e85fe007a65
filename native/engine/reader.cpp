#include "engine/reader.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>

#include "core/system.h"

namespace rf::engine {
namespace {

using Clock = std::chrono::steady_clock;

// No disk answers sooner than the first. The second is well above the time to start a thread.
constexpr std::chrono::microseconds kShortWait{25}, kLongWait{500};
constexpr std::size_t kLanes = 16;
constexpr std::size_t kMaxForetold = 1 << 17;

// Tells a thread that slept from one that was only kept off the processor.
class Sleeps {
 public:
  bool any_new() {
    const std::int64_t before = count_;
    return (count_ = system::sleeps_of_thread()) != before || before < 0;
  }

 private:
  std::int64_t count_ = system::sleeps_of_thread();
};

class Reading {
 public:
  Reading(const std::vector<Place>& places, std::size_t limit, std::vector<Sample>& samples)
      : places_(places), limit_(limit), samples_(samples) {}

  // `then` is called with each sample once it is fetched.
  template <typename Then>
  std::size_t run(bool is_slow, const Then& then) noexcept {
    OpenFiles first;
    blocks_ = system::blocks_of_thread();
    serve(first, then, [&] {
      return long_waits_ >= (is_slow ? 1u : 2u) && (is_foretold_ || 2 * waits_ > next_);
    });
    // Opening a file on a network disk is a request of its own, so the lanes share these.
    const auto lane = [&] {
      OpenFiles files;
      files.data.borrow(first.data);
      files.seek.borrow(first.seek);
      serve(files, then, [] { return false; });
    };
    std::thread others[kLanes - 1];
    for (std::thread& thread : others) {
      if (next_ + 1 >= places_.size()) break;
      try {
        thread = std::thread(lane);
      } catch (const std::exception&) {
        break;  // fewer lanes do the same work
      }
    }
    if (next_ < places_.size()) lane();
    for (std::thread& thread : others) {
      if (thread.joinable()) thread.join();
    }
    // A thread also sleeps on the kernel's locks, but not in most of its reads. Where the rest were
    // foretold, a few waits stand for all of them.
    const bool was_slow = (is_foretold_ ? waits_ >= 2 : 2 * waits_ > places_.size()) &&
                          Clock::duration(waited_) >= kShortWait * places_.size();
    return was_slow ? places_.size() : 0;
  }

 private:
  template <typename Then, typename Stops>
  void serve(OpenFiles& files, const Then& then, const Stops& stops) noexcept {
    Sleeps sleeps;
    for (std::size_t i; !stops() && (i = next_++) < places_.size();) {
      const Clock::time_point start = Clock::now();
      samples_[i].fetch(places_[i], limit_, files);
      const Clock::duration took = Clock::now() - start;
      if (took > kShortWait && places_[i].is_on_disk() && sleeps.any_new()) {
        waited_ += took.count();
        long_waits_ += took > kLongWait;
        // Only a read that went to storage is sure to have missed the page cache.
        if (waits_++ == 0 && system::blocks_of_thread() > blocks_) {
          is_foretold_ = true;
          advise_read(files.data, i);
        }
      }
      then(samples_[i]);
    }
  }

  // The kernel fetches what it is told of all at once, at a quarter of the cost of waking for each.
  void advise_read(const io::File& file, std::size_t done) const noexcept {
    // A record is taken to be about as long as the last.
    const std::size_t likely = samples_[done].stored().size + 64;
    for (std::size_t i = done + 1; i < places_.size(); i++) {
      const Place& place = places_[i];
      if (place.kind == Place::Kind::file || place.path != places_[done].path) continue;
      const std::uint64_t count = place.kind == Place::Kind::span ? place.count : likely;
      file.advise_read(place.offset, std::min<std::uint64_t>({count, limit_, kMaxForetold}));
    }
  }

  const std::vector<Place>& places_;
  std::size_t limit_;
  std::vector<Sample>& samples_;
  std::atomic<std::size_t> next_{0}, waits_{0}, long_waits_{0};
  std::int64_t blocks_ = 0;  // of the calling thread, which has the first wait, when it began
  bool is_foretold_ = false;
  std::atomic<Clock::rep> waited_{0};
};

}  // namespace

std::size_t load_all(const std::vector<Place>& places, std::size_t limit, Isa isa,
                     std::vector<Sample>& samples) noexcept {
  return Reading(places, limit, samples).run(false, [&](Sample& sample) { sample.examine(isa); });
}

std::size_t fetch_all(const std::vector<Place>& places, std::vector<Sample>& samples) noexcept {
  return Reading(places, SIZE_MAX, samples).run(true, [](Sample&) {});
}

}  // namespace rf::engine
