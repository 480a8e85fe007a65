// Samples that are read together and rendered together.
#include <limits>

#include "engine/reader.h"
#include "io/box_label.h"
#include "io/checksum.h"
#include "python/following.h"
#include "python/place.h"

namespace rf::python {
namespace {

class Chunk {
 public:
  Chunk(const nb::list& places, std::size_t limit) : isa_(chosen_isa()) {
    std::vector<engine::Place> parsed;
    parsed.reserve(places.size());
    for (const nb::handle item : places) {
      const engine::Place& place = parsed.emplace_back(place_of(item));
      if (!place.is_on_disk() || place.entry.size) held_.push_back(nb::borrow(item));
    }
    const WithoutGil released;
    samples_.swap(spent());
    samples_.resize(parsed.size());
    for (engine::Sample& sample : samples_) sample.recycle();
    slow_reads_ = engine::load_all(parsed, limit, isa_, samples_);
    parsed.clear();
    sum_up();
  }

  Chunk(const Chunk&) = delete;

  // This thread's next chunk reuses the memory, or frees it without the GIL.
  ~Chunk() {
    constexpr std::size_t kMostSpentBytes = std::size_t{32} << 20;
    if (summary_.bytes <= kMostSpentBytes) spent().swap(samples_);
  }

  std::size_t slow_reads() const { return slow_reads_; }

  nb::list probes() const {
    nb::list probes;
    for (const engine::Sample& sample : samples_) {
      const jpeg::Header header = sample.header().value_or(jpeg::Header{});
      probes.append(
          nb::make_tuple(sample.problem() ? nb::object(tuple_of(sample.problem())) : nb::none(),
                         header.height, header.width, header.orientation, label_of(sample)));
    }
    return probes;
  }

  nb::list troubled() const {
    nb::list found;
    for (const std::size_t slot : summary_.troubled) {
      found.append(nb::make_tuple(slot, tuple_of(samples_[slot].problem())));
    }
    return found;
  }

  nb::object classes(double count, bool leading) const {
    if (summary_.has_label_vectors && !leading) return nb::none();
    nb::list classes;
    for (const float label : summary_.first_labels) {
      if (!(0 <= label && label < count && label == std::floor(label))) return nb::none();
      classes.append(static_cast<std::int64_t>(label));
    }
    return classes;
  }

  nb::tuple boxes(double class_count) const {
    io::BoxColumns columns;
    nb::list ends, left;
    for (std::size_t slot = 0; slot < samples_.size(); slot++) {
      const auto [height, width] = summary_.plain_sizes[slot];
      if (!height || !samples_[slot].has_label_vector() ||
          !io::read_box_label(samples_[slot].labels(), static_cast<int>(height),
                              static_cast<int>(width), class_count, columns)) {
        left.append(slot);
      }
      ends.append(columns.labels.size());
    }
    return nb::make_tuple(memory_of(columns.corners), memory_of(columns.labels),
                          memory_of(columns.difficult), memory_of(columns.crowd), ends, left);
  }

  nb::bytearray plain_sizes() const { return memory_of(summary_.plain_sizes); }

  bool has_unusable_entries() const { return summary_.has_unusable_entries; }

  nb::bytes encoded(std::size_t slot) const {
    const Bytes image = samples_.at(slot).image();
    return nb::bytes(image.data, image.size);
  }

  std::vector<std::uint64_t> record_ids() const {
    std::vector<std::uint64_t> ids;
    for (const engine::Sample& sample : samples_) ids.push_back(sample.record_id());
    return ids;
  }

  nb::bytes fingerprints() const {
    std::vector<std::uint32_t> words;
    {
      const WithoutGil released;
      for (const engine::Sample& sample : samples_) {
        const Bytes image = sample.image();
        const std::size_t half = image.size / 2;
        words.push_back(static_cast<std::uint32_t>(image.size));
        words.push_back(io::crc32c({image.data, half}, 0, isa_));
        words.push_back(io::crc32c({image.data + half, image.size - half}, 0, isa_));
      }
    }
    return nb::bytes(words.data(), words.size() * sizeof(std::uint32_t));
  }

  std::vector<std::size_t> slots_with(engine::SeekEntry state) const {
    std::vector<std::size_t> slots;
    for (std::size_t slot = 0; slot < samples_.size(); slot++) {
      if (samples_[slot].seek_entry() == state) slots.push_back(slot);
    }
    return slots;
  }

  template <class Maker>
  nb::list render(Maker& maker, const nb::list& orders, bool interleaved) {
    struct Order {
      engine::Sample& sample;
      Bytes remembered;
      ops::OpList plan;
      typename Making<Maker>::Place place;
      Status status;
    };
    Making<Maker> making(maker, interleaved);
    const nb::tuple held(orders);  // keeps the tables alive without the GIL
    std::vector<Order> parsed;
    parsed.reserve(held.size());
    for (const nb::handle item : held) {
      const auto fields = nb::cast<nb::tuple>(item);
      if (fields.size() != 5) throw nb::value_error("an order has five fields");
      parsed.push_back({samples_.at(nb::cast<std::size_t>(fields[0])), table_of(fields[1]),
                        values_of(fields[2]),
                        making.find(fields[3], nb::cast<std::size_t>(fields[4])), Status::ok});
    }
    {
      const WithoutGil released;
      for (Order& order : parsed) {
        order.status = making.make(order.sample, order.remembered, order.plan, order.place);
        order.plan = ops::OpList();
      }
      sum_up();
    }
    nb::list results;
    const nb::tuple uneventful = nb::make_tuple(nb::none(), nb::none());
    for (const Order& order : parsed) {
      const bool has_news = order.status != Status::ok || order.sample.learnt().size;
      results.append(has_news ? result_of(order.status, order.sample) : uneventful);
    }
    return results;
  }

  template <class Maker>
  nb::tuple follow(Maker& maker, nb::handle recipe, std::uint64_t key, const nb::list& epochs,
                   const nb::list& positions, const nb::list& tables, std::size_t first_row,
                   int channels, double max_pixels, const nb::callable& place_for, bool interleaved,
                   const nb::tuple& boxes) {
    const bool has_boxes = boxes.size();
    const auto corners = has_boxes ? nb::cast<Boxes>(boxes[0]) : Boxes();
    const auto ends =
        has_boxes ? nb::cast<std::vector<std::size_t>>(boxes[1]) : std::vector<std::size_t>();
    Following<Maker> following(first_row, samples_.size(), key, epochs, positions, tables);
    Making<Maker> making(maker, interleaved);
    following.plan(recipe_of(recipe), summary_.plain_sizes, channels, max_pixels, corners, ends);
    following.place(making, place_for);
    {
      const WithoutGil released;
      following.make(making, samples_);
      sum_up();
    }
    return following.outcome(has_boxes);
  }

  nb::list learn(engine::Renderer& renderer, const std::vector<std::size_t>& slots) {
    std::vector<Status> statuses;
    {
      const WithoutGil released;
      for (const std::size_t slot : slots) statuses.push_back(samples_.at(slot).learn(renderer));
      sum_up();
    }
    nb::list results;
    for (std::size_t i = 0; i < slots.size(); i++) {
      results.append(result_of(statuses[i], samples_[slots[i]]));
    }
    return results;
  }

 private:
  // What Python asks of every chunk. Samples are large, and leave the cache while others are worked
  // on, so this is gathered before the GIL is taken back.
  struct Summary {
    std::size_t bytes = 0;
    std::vector<std::size_t> troubled;
    std::vector<float> first_labels;
    // Of the sound JPEGs that the core decodes and that have no EXIF rotation. Otherwise zero.
    std::vector<plan::Size> plain_sizes;
    bool has_label_vectors = false, has_unusable_entries = false;
  };

  void sum_up() {
    summary_ = {};
    for (std::size_t slot = 0; slot < samples_.size(); slot++) {
      const engine::Sample& sample = samples_[slot];
      summary_.bytes += sample.memory_bytes();
      if (sample.problem()) summary_.troubled.push_back(slot);
      summary_.first_labels.push_back(first_label(sample));
      const auto& header = sample.header();
      const bool is_plain = !sample.problem() && header && header->orientation == 1;
      summary_.plain_sizes.push_back(is_plain ? plan::Size{header->height, header->width}
                                              : plan::Size{});
      summary_.has_label_vectors |= sample.has_label_vector();
      summary_.has_unusable_entries |= sample.seek_entry() == engine::SeekEntry::stale ||
                                       sample.seek_entry() == engine::SeekEntry::damaged;
    }
  }

  static std::vector<engine::Sample>& spent() {
    thread_local std::vector<engine::Sample> samples;
    return samples;
  }

  static nb::object label_of(const engine::Sample& sample) {
    if (sample.has_label_vector() || !sample.labels().size) return bytes_or_none(sample.labels());
    return nb::float_(first_label(sample));
  }

  static float first_label(const engine::Sample& sample) {
    float label = std::numeric_limits<float>::quiet_NaN();
    if (sample.labels().size >= sizeof label)
      std::memcpy(&label, sample.labels().data, sizeof label);
    return label;
  }

  // None stands for `ok`, since making an enumeration's object for every sample takes time.
  static nb::tuple result_of(Status status, const engine::Sample& sample) {
    return nb::make_tuple(status == Status::ok ? nb::none() : nb::cast(status),
                          bytes_or_none(sample.learnt()));
  }

  std::vector<nb::object> held_;  // the places that own bytes in memory
  Isa isa_;
  std::vector<engine::Sample> samples_;
  Summary summary_;
  std::size_t slow_reads_ = 0;
};

}  // namespace

void bind_chunk(nb::module_& m) {
  nb::class_<Chunk>(m, "Chunk")
      .def(nb::init<const nb::list&, std::size_t>())
      .def("slow_reads", &Chunk::slow_reads)
      .def("probes", &Chunk::probes)
      .def("troubled", &Chunk::troubled)
      .def("classes", &Chunk::classes)
      .def("has_unusable_entries", &Chunk::has_unusable_entries)
      .def("boxes", &Chunk::boxes)
      .def("plain_sizes", &Chunk::plain_sizes)
      .def("follow", &Chunk::follow<engine::Renderer>)
      .def("follow", &Chunk::follow<Packing>)
      .def("encoded", &Chunk::encoded)
      .def("record_ids", &Chunk::record_ids)
      .def("fingerprints", &Chunk::fingerprints)
      .def("slots_with", &Chunk::slots_with)
      .def("render", &Chunk::render<engine::Renderer>)
      .def("render", &Chunk::render<Packing>)
      .def("learn", &Chunk::learn);
}

}  // namespace rf::python
