#include "engine/reader.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <thread>
#include <utility>

#include "core/system.h"

namespace rf::engine {
namespace {

using Clock = std::chrono::steady_clock;

// No disk answers sooner than the first. The second is well above the time to start a thread.
constexpr std::chrono::microseconds kShortWait{25}, kLongWait{500};
constexpr std::size_t kThreads = 16, kTimedEvery = 4;
constexpr std::size_t kMaxAdvised = 1 << 17;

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

// What a thread's previous run of reads has shown.
struct History {
  bool missed_cache = false;
  std::size_t sample_bytes = 0;
};

class Reader {
 public:
  Reader(const Rows& rows, std::size_t first, std::size_t count, ReadOptions options,
         std::vector<Sample>& samples, std::atomic<bool>* has_changed)
      : rows_(rows),
        first_(first),
        count_(count),
        options_(options),
        samples_(samples),
        has_changed_(has_changed) {}

  std::size_t run(const std::function<bool(std::size_t, Sample&)>& use) {
    io::OpenFiles files(has_changed_);
    Sleeps sleeps;
    thread_local History history;
    // While the page cache is cold, waiting for one read alone would only say so again.
    const bool advises_at_once = std::exchange(history.missed_cache, false) && count_ > 1;
    if (advises_at_once) advise(files.data, 0, history.sample_bytes);
    std::size_t next = 0;
    for (make_room(options_.keeps_samples ? count_ : 1); next < count_ && !is_slow(next); next++) {
      Sample& sample = samples_[options_.keeps_samples ? next : 0];
      const bool has_waited = read(next, files, sleeps, sample);
      history.sample_bytes = sample.image.stored.bytes().size;
      // Only a read that went to storage is sure to have missed the page cache.
      if (has_waited && waits_ == 1 && !advises_at_once && system::blocks_of_thread() > blocks_)
        advise(files.data, next + 1, history.sample_bytes);
      if (!use(first_ + next, sample)) return 0;
    }
    if (next < count_) read_in_parallel(next, files);
    for (; next < count_; next++) {
      if (!use(first_ + next, samples_[next])) return 0;
    }
    history.missed_cache = has_advised_ && system::blocks_of_thread() > blocks_;
    // A thread also sleeps on the kernel's locks, but not in most of its reads. One blocking read
    // after a read-ahead hint is enough to call the disk slow.
    const bool was_slow = (has_advised_ ? waits_ + advises_at_once >= 2 : 2 * waits_ > count_) &&
                          Clock::duration(waited_) >= kShortWait * count_;
    return was_slow ? count_ : 0;
  }

 private:
  void make_room(std::size_t count) {
    if (samples_.size() < count) samples_.resize(count);
    for (std::size_t at = 0; at < count; at++)
      samples_[at].values.resize(rows_.schema->fields.size());
  }

  bool is_slow(std::size_t done) const {
    return long_waits_ >= (options_.is_disk_slow ? 1u : 2u) && (has_advised_ || 2 * waits_ > done);
  }

  // Whether a disk kept it waiting.
  bool read(std::size_t at, io::OpenFiles& files, Sleeps& sleeps, Sample& sample) noexcept {
    // The clock costs a tiny sample a twentieth of its time, so a fast disk is only checked on.
    if (!waits_ && at >= kTimedEvery && at % kTimedEvery) {
      rows_.read(first_ + at, options_.limit, files, sample);
      return false;
    }
    const Clock::time_point start = Clock::now();
    rows_.read(first_ + at, options_.limit, files, sample);
    const Clock::duration took = Clock::now() - start;
    if (took <= kShortWait || !rows_.range(0, first_ + at).is_on_disk() || !sleeps.any_new()) {
      return false;
    }
    waited_ += took.count();
    long_waits_ += took > kLongWait;
    waits_++;
    return true;
  }

  void read_in_parallel(std::size_t start, const io::OpenFiles& shared) {
    make_room(count_);
    std::atomic<std::size_t> next{start};
    // Opening a file on a network disk is a request of its own, so the threads share what is open.
    const auto serve = [&] {
      io::OpenFiles files(has_changed_);
      files.data.borrow(shared.data);
      files.seek.borrow(shared.seek);
      Sleeps sleeps;
      for (std::size_t at; (at = next++) < count_;) read(at, files, sleeps, samples_[at]);
    };
    std::thread others[kThreads - 1];
    for (std::thread& thread : others) {
      if (next + 1 >= count_) break;
      try {
        thread = std::thread(serve);
      } catch (const std::exception&) {
        break;  // fewer threads do the same work
      }
    }
    serve();
    for (std::thread& thread : others) {
      if (thread.joinable()) thread.join();
    }
  }

  // The kernel fetches what it is told of all at once, at a quarter of the cost of waking for each.
  void advise(io::File& file, std::size_t start, std::size_t last_bytes) {
    has_advised_ = true;
    const io::ByteRange known = rows_.range(0, first_ + (start ? start - 1 : 0));
    if (!known.is_on_disk() || known.kind == io::ByteRange::Kind::file ||
        file.open_container(known.path, known.identity)) {
      return;
    }
    for (std::size_t at = start; at < count_; at++) {
      const io::ByteRange range = rows_.range(0, first_ + at);
      if (range.kind == io::ByteRange::Kind::file || range.path != known.path) continue;
      // A record of unknown length is taken to be about as long as the last.
      const std::uint64_t count = range.count ? range.count + 4 : last_bytes + 64;
      file.advise_read(range.offset, std::min<std::uint64_t>({count, options_.limit, kMaxAdvised}));
    }
  }

  const Rows& rows_;
  const std::size_t first_, count_;
  const ReadOptions options_;
  std::vector<Sample>& samples_;
  std::atomic<bool>* const has_changed_;
  std::atomic<std::size_t> waits_{0}, long_waits_{0};
  std::atomic<Clock::rep> waited_{0};
  const std::int64_t blocks_ = system::blocks_of_thread();
  bool has_advised_ = false;
};

}  // namespace

std::size_t read_samples(const Rows& rows, std::size_t first, std::size_t count,
                         ReadOptions options, std::vector<Sample>& samples,
                         const std::function<bool(std::size_t, Sample&)>& use) {
  std::atomic<bool> has_changed{false};
  const std::size_t slow = Reader(rows, first, count, options, samples, &has_changed).run(use);
  return has_changed ? Reader(rows, first, count, options, samples, nullptr).run(use) : slow;
}

}  // namespace rf::engine
