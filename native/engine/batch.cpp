#include "engine/batch.h"

#include "engine/columns/masks.h"
#include "engine/reader.h"

namespace rf::engine {
namespace {

// Of the bytes that a thread keeps for its next sample, and for each of the rest of a slow chunk.
constexpr std::size_t kKeptBytes = std::size_t{32} << 20, kKeptBytesOfOthers = 512 << 10;

std::uint64_t warnings_of(const Sample& sample) {
  const auto bit = [](bool is_set, int kind) { return std::uint64_t{is_set} << kind; };
  const Image& image = sample.image;
  std::uint64_t kinds = bit(image.seek_entry() == SeekEntry::stale, kStaleEntry) |
                        bit(image.seek_entry() == SeekEntry::damaged, kDamagedEntry);
  for (const Value& value : sample.values) {
    for (const Issue& issue : value.issues)
      kinds |= bit(!issue.is_known, static_cast<int>(issue.kind));
  }
  return kinds;
}

}  // namespace

Batch::Batch(std::shared_ptr<const BatchSpec> spec, std::vector<std::int64_t> indices,
             std::vector<Run> runs, plan::BatchInfo info, Located located,
             std::shared_ptr<Output> output)
    : spec_(std::move(spec)),
      rows_{spec_->schema, std::move(indices), std::move(located)},
      runs_(std::move(runs)),
      info_(info),
      output_(std::move(output)) {
  rows_.check();
  std::size_t keyed = 0;
  for (const Run& run : runs_) keyed += run.count;
  const bool has_room =
      !output_ || (output_->rows >= size() && output_->views == spec_->views.size());
  if (!size() || keyed != size() || !has_room)
    throw std::invalid_argument("the batch's rows differ");
}

void Batch::look_up_tables(Chunk& chunk) const {
  chunk.tables.assign(chunk.count, nullptr);
  if (output_)
    spec_->tables->look_up(&rows_.indices[chunk.first], chunk.count, chunk.tables.data());
}

void Batch::build(const Chunk& chunk) noexcept {
  thread_local std::vector<Sample> samples;
  if (is_cancelled_) return;
  try {
    std::call_once(allocating_, [&] {
      const std::size_t views = std::max<std::size_t>(spec_->views.size(), 1);
      cells_.resize((spec_->schema->fields.size() + spec_->wants_geometry) * views * size());
      states_.resize(size());
    });
    Renderer& renderer = Renderer::of_thread(spec_->isa);
    const auto use = [&](std::size_t row, Sample& sample) {
      if (const std::size_t next = row - chunk.first + 1; next < chunk.count) {
        RF_PREFETCH(bytes_of(chunk.tables[next]).data);
      }
      Row& state = states_[row];
      state.is_done = build_row(row, sample, bytes_of(chunk.tables[row - chunk.first]), renderer);
      if (state.is_done) state.warnings = warnings_of(sample);
      if (const Bytes entry = sample.image.built_entry(); state.is_done && entry.size) {
        spec_->tables->add(rows_.indices[row], entry);
        state.has_built_table = true;
      }
      return !is_cancelled_;
    };
    slow_reads_ += read_samples(rows_, chunk.first, chunk.count, {SIZE_MAX, false}, samples, use);
  } catch (const std::exception&) {
    // Out of memory. Python meets the rest of the rows, and says what is wrong.
  }
  for (Sample& sample : samples)
    sample.trim(&sample == samples.data() ? kKeptBytes : kKeptBytesOfOthers);
}

// False if Python must take the row. It then meets the same obstacle, and can name it.
bool Batch::build_row(std::size_t row, Sample& sample, Bytes cached_table, Renderer& renderer) {
  Image& image = sample.image;
  image.examine(spec_->isa, spec_->schema->exif, spec_->schema->conversion);
  if (image.problem() || (!spec_->views.empty() && !image.decoder())) return false;
  try {
    rows_.resolve(row, sample);
    for (std::size_t field = 0; field < sample.values.size(); field++) {
      Value& value = sample.values[field];
      open_encoded(image, value, spec_->isa, spec_->schema->conversion);
      if (!value.is_usable() || (value.is_spatial() && spec_->views.empty())) return false;
      if (!value.is_spatial()) cell(field, {0, row}) = value.bytes;
    }
    thread_local std::vector<plan::Plan> plans;
    while (plans.size() < spec_->views.size()) plans.emplace_back(plan::Size{1, 1}, 1);
    plans.erase(plans.begin() + static_cast<std::ptrdiff_t>(spec_->views.size()), plans.end());
    for (std::size_t view = 0; view < plans.size(); view++) {
      if (!plan_view({view, row}, sample, plans[view], renderer)) return false;
    }
    const auto draw = [&](Bytes table) {
      return output_->draw_views(row, *image.decoder(), table, plans, renderer);
    };
    // Several views are drawn from one region, which is seldom small.
    const SeekTableCache* const cache = plans.size() == 1 ? spec_->tables.get() : nullptr;
    return !output_ ||
           image.with_table(renderer, cached_table, draw, plans.data(), cache) == Status::ok;
  } catch (const std::exception&) {  // a step's refusal, or a lack of memory
    return false;
  }
}

bool Batch::fits(const plan::Plan& plan) const {
  return plan.height() * plan.width() <= spec_->max_pixels;
}

// Makes `plan` an empty one for the image. False if Python must take the image.
bool Batch::start(plan::Plan& plan, const Image& image) const {
  const int channels = spec_->channels ? spec_->channels : image.decoder()->stored_format().bands;
  plan.restart({image.info()->shape.height, image.info()->shape.width}, channels);
  if (!spec_->channels) plan.keep_stored();
  return channels && fits(plan);
}

// Runs the view's steps, and sets the fields that follow them.
bool Batch::plan_view(Picture picture, Sample& sample, plan::Plan& plan, Renderer& renderer) {
  const Image& image = sample.image;
  if (!start(plan, image)) return false;
  plan.batch = info_;
  if (spec_->allows_draft && image.decoder()->can_draft()) plan.allow_draft();
  plan.turn_upright(image.rotation());
  plan.start_tracking();
  for (Value& value : sample.values) {
    if (value.type == Value::Type::objects) plan.boxes = boxes_of(value.objects);
    if (value.type == Value::Type::partner && !pair(plan, value.image)) return false;
    if (value.type == Value::Type::mask) {
      plan.largest_class_share = [&](const std::vector<plan::Move>& moves) {
        return largest_class_share(value, moves, renderer);
      };
    }
  }
  Rng rng = rng_of(picture.row);
  spec_->views[picture.view].describe(plan, rng);
  if (!fits(plan)) return false;

  for (std::size_t field = 0; field < sample.values.size(); field++) {
    Value& value = sample.values[field];
    if (!value.is_spatial()) continue;
    std::string& out = cell(field, picture);
    const Status status = value.type == Value::Type::partner
                              ? draw_partner(picture, *plan.partner(), value.image, renderer, out)
                              : serialise(value, &plan, renderer, out);
    if (status != Status::ok) return false;
  }
  if (spec_->wants_geometry) {
    const Geometry geometry(plan);
    cell(sample.values.size(), picture)
        .assign(reinterpret_cast<const char*>(&geometry), sizeof geometry);
  }
  return true;
}

// False unless the partner's size is a whole multiple of the image's.
bool Batch::pair(plan::Plan& plan, const Image& partner) const {
  plan::Plan own({1, 1}, 1);
  if (!start(own, partner)) return false;
  own.turn_upright(partner.rotation());
  const plan::Side scale = own.size().height / plan.size().height;
  if (!(own.size() == plan::Size{plan.size().height * scale, plan.size().width * scale}))
    return false;
  plan.pair_with(std::move(own), scale);
  return true;
}

// As a value, a partner is its shape in memory, as three int64, and then its pixels.
Status Batch::draw_partner(Picture picture, const plan::Plan& plan, Image& partner,
                           Renderer& renderer, std::string& out) {
  if (!fits(plan)) return Status::too_large;
  const Format format = spec_->format;
  const Shape shape = plan.shape();
  std::int64_t sides[] = {shape.channels, shape.height, shape.width};
  if (format.interleaved) std::rotate(sides, sides + 1, sides + 3);
  out.assign(reinterpret_cast<const char*>(sides), sizeof sides);
  out.resize(sizeof sides + format.bytes_of(shape));

  const std::int64_t key = ~rows_.indices[picture.row];  // which no first image has
  SeekTableCache::Entry cached;
  spec_->tables->look_up(&key, 1, &cached);
  const auto draw = [&](Bytes table) {
    return renderer.render(*partner.decoder(), table, plan.numbers,
                           {&out[sizeof sides], shape, format.dtype, format.interleaved});
  };
  const Status status =
      partner.with_table(renderer, bytes_of(cached), draw, &plan, spec_->tables.get());
  if (status == Status::ok && partner.built_entry().size) {
    spec_->tables->add(key, partner.built_entry());
    states_[picture.row].has_built_table = true;
  }
  return status;
}

Rng Batch::rng_of(std::size_t row) const {
  const Run* run = runs_.data();
  for (; row >= run->count; run++) row -= run->count;
  return Rng::of_sample(spec_->key, static_cast<std::uint64_t>(run->epoch), run->position + row);
}

std::string& Batch::cell(std::size_t field, Picture picture) {
  const std::size_t views = std::max<std::size_t>(spec_->views.size(), 1);
  return cells_[(field * views + picture.view) * size() + picture.row];
}

void Batch::finish() noexcept {
  try {
    gather();
  } catch (const std::exception&) {
    outcome = {};
    outcome.is_out_of_memory = true;
  }
  states_ = std::vector<Row>();
  cells_ = std::vector<std::string>();
}

void Batch::gather() {
  states_.resize(size());
  std::uint64_t warned = 0;
  for (std::size_t row = 0; row < size(); row++) {
    const Row& state = states_[row];
    if (!state.is_done) outcome.left.push_back(row);
    outcome.tables_built += state.has_built_table;
    for (int kind = 0; kind < kWarningKinds && state.warnings & ~warned; kind++) {
      if ((state.warnings & ~warned) >> kind & 1) outcome.warnings.emplace_back(kind, row);
    }
    warned |= state.warnings;
  }
  outcome.slow_reads = slow_reads_;
  const std::vector<ColumnPointer>& fields = spec_->schema->fields;
  for (std::size_t field = 0; field < fields.size() + spec_->wants_geometry; field++) {
    const bool follows_steps = field == fields.size() || fields[field]->is_spatial();
    std::vector<Values>& views =
        outcome.values.emplace_back(follows_steps ? spec_->views.size() : 1);
    for (std::size_t view = 0; view < views.size(); view++) {
      if (size() > 1 && states_[0].is_done && follows_steps)
        views[view].data.reserve(size() * cell(field, {view, 0}).size());
      for (std::size_t row = 0; row < size(); row++) {
        if (states_[row].is_done) views[view].add(cell(field, {view, row}));
      }
    }
  }
}

}  // namespace rf::engine
