#include "engine/mask.h"

#include <climits>
#include <numeric>
#include <unordered_map>

#include "plan/program.h"

namespace rf::engine {
namespace {

using Moves = std::vector<plan::Move>;

// A file's palette indices or grey levels, as an image of one channel.
class Labels final : public codecs::Decoder {
 public:
  explicit Labels(const codecs::Decoder& file) : file_(file) {}

  codecs::ImageInfo info() const override {
    return {{file_.info().shape.height, file_.info().shape.width, 1}};
  }
  Status decode(const codecs::Request& request, codecs::Scratch& scratch,
                Planes& out) const override {
    return file_.decode_labels(request.region, scratch, out);
  }
  bool record(const codecs::Request&, std::size_t, cuda::Recorder&) const override { return false; }

 private:
  const codecs::Decoder& file_;
};

std::size_t area(plan::Size size) { return static_cast<std::size_t>(size.height * size.width); }

std::size_t area_after(const Mask& mask, const Moves& moves) {
  return area(moves.empty() ? mask.size : moves.back().size);
}

// Each byte of a value is a channel. Nearest neighbours are copied, so the values stay whole.
Status move_as_pixels(const Mask& mask, const Moves& moves, Renderer& renderer, void* out) {
  const auto [fill, width] = mask.fill;
  const int channels = static_cast<int>(width);
  plan::Plan nearest(mask.size, channels);
  for (const plan::Move& move : moves) nearest.repeat(move, {fill, fill + width});
  const auto render = [&](const codecs::Decoder& image) {
    return renderer.render(image, {}, nearest.numbers,
                           {out, nearest.shape(), output::Dtype::uint8, true});
  };
  return mask.file ? render(Labels(*mask.file))
                   : render(codecs::RawDecoder(mask.values, plan::shape_of(mask.size, channels)));
}

// For a value that cannot pass for a pixel.
Status move_by_position(const Mask& mask, const Moves& moves, Renderer& renderer,
                        std::uint8_t* out) {
  if (area(mask.size) > INT_MAX) return Status::too_large;
  std::vector<std::int32_t> before(area(mask.size)), after(area_after(mask, moves));
  std::iota(before.begin(), before.end(), 0);
  static constexpr std::uint8_t kOutside[4] = {255, 255, 255, 255};
  const Mask positions{reinterpret_cast<std::uint8_t*>(before.data()), mask.size, {kOutside, 4}};
  const Status status = move_as_pixels(positions, moves, renderer, after.data());
  const std::size_t width = mask.fill.size;
  for (std::size_t at = 0; status == Status::ok && at < after.size(); at++) {
    const std::uint8_t* value = after[at] < 0 ? mask.fill.data : mask.values + after[at] * width;
    std::copy_n(value, width, out + at * width);
  }
  return status;
}

// Calls `use(Unsigned{})` with the type of that many bytes. False if there is none.
template <class Use>
bool with_unsigned(std::size_t bytes, const Use& use) {
  if (bytes == 1) use(std::uint8_t{});
  if (bytes == 2) use(std::uint16_t{});
  if (bytes == 4) use(std::uint32_t{});
  if (bytes == 8) use(std::uint64_t{});
  return bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8;
}

// Moves the stored bytes, and then looks them up. They are padded with a byte whose value is the
// fill. If no byte has that value, the padding is what differs between two runs.
Status move_and_look_up(const Mask& mask, const Moves& moves, Renderer& renderer,
                        std::uint8_t* out) {
  const std::size_t width = mask.fill.size, count = area_after(mask, moves);
  const auto move_bytes = [&](std::uint8_t padding, std::vector<std::uint8_t>& to) {
    to.resize(count);
    const Mask stored{mask.values, mask.size, {&padding, 1}, {}, mask.file};
    return move_as_pixels(stored, moves, renderer, to.data());
  };
  int spare = 255;
  while (spare >= 0 && std::memcmp(mask.table.data + spare * width, mask.fill.data, width)) spare--;
  std::vector<std::uint8_t> bytes, again;
  Status status = move_bytes(static_cast<std::uint8_t>(spare), bytes);
  if (status != Status::ok) return status;
  with_unsigned(width, [&](auto value) {
    decltype(value) table[256];
    std::memcpy(table, mask.table.data, sizeof table);
    std::uint8_t* to = out;
    for (const std::uint8_t byte : bytes) {
      std::memcpy(to, table + byte, sizeof value);
      to += sizeof value;
    }
  });
  if (spare >= 0 || !std::memchr(bytes.data(), 255, count)) return status;
  status = move_bytes(0, again);
  for (std::size_t at = 0; at < count; at++) {
    if (bytes[at] != again[at]) std::copy_n(mask.fill.data, width, out + at * width);
  }
  return status;
}

void require_moved(Status status) {
  if (status != Status::ok)
    throw plan::Refusal(
        "the steps cannot be applied to its mask, which may be too large. Resize or crop earlier");
}

}  // namespace

Status move_mask(const Mask& mask, const Moves& moves, Renderer& renderer,
                 std::uint8_t* out) noexcept {
  return ops::attempt([&] {
    const std::size_t width = mask.fill.size;
    if (mask.table.size) return move_and_look_up(mask, moves, renderer, out);
    if (width == 1 || width == 3 || width == 4) return move_as_pixels(mask, moves, renderer, out);
    return move_by_position(mask, moves, renderer, out);
  });
}

void hold_decoded(Mask& mask, std::string& memory, Renderer& renderer) {
  if (!mask.file) return;
  memory.resize(area(mask.size));
  const Mask stored{nullptr, mask.size, {mask.fill.data, 1}, {}, mask.file};
  require_moved(move_as_pixels(stored, {}, renderer, memory.data()));
  mask.values = reinterpret_cast<const std::uint8_t*>(memory.data());
  mask.file = nullptr;
}

double largest_class_share(const Mask& mask, const Moves& moves, Renderer& renderer) {
  std::size_t largest = 0, labelled = 0;
  const bool is_number = with_unsigned(mask.fill.size, [&](auto fill) {
    std::memcpy(&fill, mask.fill.data, sizeof fill);
    std::vector<decltype(fill)> values(area_after(mask, moves));
    require_moved(move_mask(mask, moves, renderer, reinterpret_cast<std::uint8_t*>(values.data())));
    // A map of classes has long runs.
    std::unordered_map<decltype(fill), std::size_t> counts;
    for (auto run = values.begin(); run != values.end();) {
      const auto label = *run;
      const auto end = std::find_if(run, values.end(), [=](auto next) { return next != label; });
      const auto length = static_cast<std::size_t>(end - std::exchange(run, end));
      if (fill && label == fill) continue;
      labelled += length;
      largest = std::max(largest, counts[label] += length);
    }
  });
  if (!is_number) throw plan::Refusal("max_class_share needs a mask with one class for each pixel");
  return labelled ? static_cast<double>(largest) / static_cast<double>(labelled) : 1;
}

}  // namespace rf::engine
