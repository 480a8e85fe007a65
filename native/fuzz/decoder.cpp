// Fuzzes the JPEG decoder and its seek table. An input is kChoiceBytes of choices, then the file.
#include "codecs/jpeg/decoder.h"

#include <algorithm>
#include <optional>

#include "codecs/orientation.h"
#include "cuda/emulator.h"
#include "fuzz/require.h"

namespace rf::jpeg {
namespace {

constexpr std::size_t kChoiceBytes = 32;
constexpr std::int64_t kMaxPixels = 1 << 17;

using Table = std::vector<std::uint8_t>;
using Pixels = std::vector<std::uint8_t>;

class Choices {
 public:
  explicit Choices(const std::uint8_t* bytes) : bytes_(bytes) {}

  int below(std::size_t bound) {
    at_ = (at_ + 2) % kChoiceBytes;
    return static_cast<int>((bytes_[at_] | bytes_[at_ + 1] << 8) % bound);
  }

 private:
  const std::uint8_t* bytes_;
  std::size_t at_ = 0;
};

Pixels copy_of(const Planes& image) {
  Pixels pixels;
  pixels.reserve(static_cast<std::size_t>(image.channels) * image.height * image.width);
  for (int c = 0; c < image.channels; c++) {
    for (int y = 0; y < image.height; y++) {
      pixels.insert(pixels.end(), image.row(c, y), image.row(c, y) + image.width);
    }
  }
  return pixels;
}

struct Machine {
  explicit Machine(Isa isa) : decoder(isa) {}

  std::optional<Planes> decode(Bytes file, const Header& header, const Table& table, Rect region,
                               int reduction = 1) {
    const Table exact(table);  // spare capacity would hide a read past the end
    Planes out;
    const Status status = decoder.decode(file, header, {exact.data(), exact.size()}, region,
                                         workspace, out, false, reduction);
    has_overflowed = status == Status::irregular;
    RF_REQUIRE(status == Status::ok || status == Status::bad_table || has_overflowed);
    return status == Status::ok ? std::optional(out) : std::nullopt;
  }

  RegionDecoder decoder;
  Workspace workspace;
  bool has_overflowed = false;  // in the last call
};

// By the CUDA kernels.
std::optional<Pixels> as_on_a_gpu(Bytes file, const Header& header, const Table& table,
                                  Rect region) {
  const Table exact(table);
  const Shape shape{region.height, region.width, header.components};
  Pixels pixels(static_cast<std::size_t>(shape.height) * shape.width * shape.channels);
  ops::OpList plan{static_cast<int>(ops::Op::crop)};
  for (const int number : {region.top, region.left, region.height, region.width})
    plan.push_back(number);
  const Status status =
      cuda::emulate(codecs::JpegDecoder(file, header), {exact.data(), exact.size()}, plan,
                    {pixels.data(), shape, output::Dtype::uint8, false});
  RF_REQUIRE(status == Status::ok || status == Status::bad_table);
  return status == Status::ok ? std::optional(pixels) : std::nullopt;
}

// Passes the first checks, so that the lanes run over a scan that has no table.
Table evenly_spaced(Bytes file, const Header& header) {
  const std::size_t segments = table_bytes(header) / kCheckpointBytes - 1;
  Table table;
  for (std::size_t i = 0; i <= segments; i++) {
    const std::size_t bit = 8 * header.scan + 8 * (file.size - header.scan) * i / segments;
    append_checkpoint({static_cast<std::uint32_t>(bit), {}}, table);
  }
  return table;
}

void damage(Table& table, Bytes file, Choices& choices) {
  switch (choices.below(4)) {
    case 0: {  // any bytes at all: the end of the file, which may follow the image
      const std::size_t count = std::min(file.size, table.size());
      std::copy_n(file.data + file.size - count, count, table.begin());
      break;
    }
    case 1: {  // one checkpoint moved to another place in the file, or just past it
      const int index = choices.below(table.size() / kCheckpointBytes);
      const int bit = 8 * choices.below(file.size + 2) + choices.below(8);
      store_le32(table.data() + index * kCheckpointBytes, static_cast<std::uint32_t>(bit));
      break;
    }
    case 2:
      table.resize(choices.below(2 * table.size()));
      break;
    default:
      for (int edits = choices.below(4); edits >= 0; edits--) {
        const int at = choices.below(table.size());
        table[at] ^= static_cast<std::uint8_t>(choices.below(256));
      }
  }
}

// A part of a draft is that part of the whole draft, by either machine.
void check_draft(Machine& used, Machine& fresh, Bytes file, const Header& header,
                 const Table& table, Rect region, int reduction) {
  const Rect all{0, 0, reduced(header.height, reduction), reduced(header.width, reduction)};
  region = {region.top / reduction, region.left / reduction, reduced(region.height, reduction),
            reduced(region.width, reduction)};
  const auto whole = used.decode(file, header, table, all, reduction);
  const auto part = fresh.decode(file, header, table, region, reduction);
  RF_REQUIRE(whole ? part && copy_of(*part) == copy_of(whole->view(region)) : used.has_overflowed);
}

void fuzz(Bytes file, Choices choices) {
  Header header;
  // Inside a JPEG, a read past the metadata would stay within the file and go unnoticed.
  for (const int stated : {codecs::exif_orientation(file, true), codecs::xmp_orientation(file)})
    RF_REQUIRE(codecs::kUnusualOrientation <= stated && stated <= 8);
  if (parse_header(file, header) != Status::ok) return;
  RF_REQUIRE(1 <= header.orientation && header.orientation <= 8);
  if (std::int64_t{header.height} * header.width > kMaxPixels) return;
  Rect region{choices.below(header.height), choices.below(header.width), 0, 0};
  region.height = 1 + choices.below(header.height - region.top);
  region.width = 1 + choices.below(header.width - region.left);

  // One has every earlier image behind it and the other none, so leftovers show as a difference.
  static Machine used(best_isa());
  Machine fresh(Isa::portable);

  Table table, again;
  const Status built = used.decoder.build_table(file, header, table);
  RF_REQUIRE(fresh.decoder.build_table(file, header, again) == built && table == again);
  if (built == Status::ok) {
    const auto whole = used.decode(file, header, table, {0, 0, header.height, header.width});
    RF_REQUIRE(whole || used.has_overflowed);
    const auto seen = whole ? whole->view(region) : used.decode(file, header, table, region);
    const auto expected = seen ? std::optional(copy_of(*seen)) : std::nullopt;
    for (Machine* machine : {&used, &fresh}) {
      const auto part = machine->decode(file, header, table, region);
      RF_REQUIRE(part ? copy_of(*part) == expected : !expected);
    }
    RF_REQUIRE(as_on_a_gpu(file, header, table, region) == expected);
    check_draft(used, fresh, file, header, table, region, 2 << file.size % 3);
  } else {
    table = evenly_spaced(file, header);
  }

  if (built == Status::ok || choices.below(2)) damage(table, file, choices);
  used.decode(file, header, table, {0, 0, reduced(header.height, 8), reduced(header.width, 8)}, 8);
  const auto first = used.decode(file, header, table, region);
  const auto second = fresh.decode(file, header, table, region);
  RF_REQUIRE(first.has_value() == second.has_value());
  RF_REQUIRE(!first || copy_of(*first) == copy_of(*second));
  RF_REQUIRE(as_on_a_gpu(file, header, table, region) ==
             (first ? std::optional(copy_of(*first)) : std::nullopt));
}

}  // namespace
}  // namespace rf::jpeg

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using rf::jpeg::kChoiceBytes;
  if (size < kChoiceBytes) return 0;
  const std::vector<std::uint8_t> file(data + kChoiceBytes, data + size);
  rf::jpeg::fuzz({file.data(), file.size()}, rf::jpeg::Choices(data));
  return 0;
}
