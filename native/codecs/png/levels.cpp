#include "codecs/png/levels.h"

#include <numeric>

#include "kernels/output/kernels.h"

namespace rf::png {
namespace {

// The level in each channel for each sample of a palette, or of grey with fewer than 8 bits.
struct LevelTable {
  explicit LevelTable(const Header& header) {
    for (std::size_t sample = 0; sample < std::size_t{1} << header.depth; sample++) {
      if (header.colour == Colour::grey) {
        levels[0][sample] = static_cast<std::uint8_t>(sample * 255 / ((1u << header.depth) - 1));
        continue;
      }
      for (int c = 0; c < 3; c++) {
        levels[c][sample] =
            3 * sample < header.palette.size ? header.palette.data[3 * sample + c] : 0;
      }
      levels[3][sample] =
          sample < header.transparency.size ? header.transparency.data[sample] : 255;
    }
  }

  std::uint8_t levels[kMaxChannels][256];
};

// The compiler vectorises a loop whose step it knows.
template <int kStep>
void copy_every(const std::uint8_t* in, int count, std::uint8_t* out) {
  for (int x = 0; x < count; x++) out[x] = in[kStep * x];
}

using Copy = void (*)(const std::uint8_t*, int, std::uint8_t*);
constexpr Copy kCopies[] = {nullptr, copy_every<1>, copy_every<2>, copy_every<3>, copy_every<4>,
                            nullptr, copy_every<6>, nullptr,       copy_every<8>};

// For an image that names one colour as transparent.
void alpha_by_key(const Header& header, const std::uint8_t* samples, int count,
                  std::uint8_t* alpha) {
  const int size = header.pixel_bytes();
  std::uint8_t key[6];
  for (int i = 0; i < size; i++)
    key[i] = header.transparency.data[header.depth == 16 ? i : 2 * i + 1];
  for (int x = 0; x < count; x++, samples += size)
    alpha[x] = std::equal(key, key + size, samples) ? 0 : 255;
}

}  // namespace

int channels_of(const Header& header) {
  return header.has_transparency() ? 4 : header.colour == Colour::grey ? 1 : 3;
}

bool has_levels(const Header& header) {
  if (header.colour == Colour::palette || header.depth == 16) return true;
  for (std::size_t at = 0; at < header.transparency.size; at += 2) {
    if (header.depth < 8 || header.transparency.data[at]) return false;
  }
  return true;
}

Status decode_levels(RegionDecoder& decoder, const Header& header, Bytes table, Rect region,
                     Isa isa, const Planes& out) {
  if (header.colour == Colour::palette || header.depth < 8) {
    const LevelTable looked_up(header);
    return decoder.decode_rows(header, table, region, [&](int y, const std::uint8_t* samples) {
      for (int c = 0; c < out.channels; c++) {
        const std::uint8_t* const levels = looked_up.levels[c];
        std::transform(samples, samples + out.width, out.row(c, y),
                       [=](std::uint8_t sample) { return levels[sample]; });
      }
    });
  }
  return decoder.decode_rows(header, table, region, [&](int y, const std::uint8_t* samples) {
    if (out.channels == 3 && header.depth == 8) {
      std::uint8_t* const rows[] = {out.row(0, y), out.row(1, y), out.row(2, y)};
      return output::kernels_for(isa).separate3(samples, out.width, rows);
    }
    for (int c = 0; c < out.channels; c++) {
      if (c == 3 && header.transparency.size)
        return alpha_by_key(header, samples, out.width, out.row(c, y));
      const int band = header.bands > 2 ? c : c / 3;
      kCopies[header.pixel_bytes()](samples + band * header.sample_bytes(), out.width,
                                    out.row(c, y));
    }
  });
}

bool is_visible_without_alpha(const Planes& image) {
  constexpr int kSameLevels = 8, kSide = 32;
  // In some channel, a quarter of a grid of pixels differ from any one level.
  for (int c = 0; c < 3; c++) {
    int counts[256] = {}, most = 0;
    for (int i = 0; i < kSide * kSide; i++) {
      const auto place = [](int cell, int side) { return (2 * cell + 1) * side / (2 * kSide); };
      counts[image.row(c, place(i / kSide, image.height))[place(i % kSide, image.width)]]++;
    }
    for (const int* low = counts; low + 2 * kSameLevels < std::end(counts); low++) {
      most = std::max(most, std::accumulate(low, low + 2 * kSameLevels + 1, 0));
    }
    if (4 * most < 3 * kSide * kSide) return true;
  }
  // Or the alpha is the same all over.
  std::uint8_t clearest = 255, densest = 0;
  for (int y = 0; y < image.height; y++) {
    for (const std::uint8_t *alpha = image.row(3, y), *end = alpha + image.width; alpha < end;
         alpha++) {
      clearest = std::min(clearest, *alpha);
      densest = std::max(densest, *alpha);
    }
  }
  return densest - clearest <= kSameLevels;
}

bool uses_highest_bits(const Planes& image) {
  constexpr int kDimLevel = 64, kHotShare = 1000;
  const int colours = std::min(image.channels, 3);
  std::int64_t missing = std::int64_t{image.height} * image.width * colours / kHotShare + 1;
  for (int y = 0; y < image.height && missing > 0; y++) {
    for (int c = 0; c < colours; c++) {
      const std::uint8_t* const row = image.row(c, y);
      missing -= std::count_if(row, row + image.width,
                               [](std::uint8_t level) { return level > kDimLevel; });
    }
  }
  return missing <= 0;
}

}  // namespace rf::png
