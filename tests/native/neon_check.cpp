// Runs the NEON and the portable kernels on JPEG files, and fails if their bytes differ. For each
// file it also writes FILE.out: the image resized to 45 x 70, as interleaved float32. It is empty
// if the file overflows.
#include <cstdio>
#include <fstream>
#include <iterator>
#include <string>

#include "codecs/jpeg/decoder.h"
#include "core/rng.h"
#include "kernels/output/transfer.h"
#include "kernels/resample/resampler.h"

using namespace rf;
using Data = std::vector<std::uint8_t>;

namespace {

// Everything that one instruction set makes of a file. The last item is for FILE.out.
std::vector<Data> results(const Data& bytes, Isa isa) {
  const Bytes file{bytes.data(), bytes.size()};
  jpeg::Header header;
  jpeg::RegionDecoder decoder(isa);
  Workspace workspace;
  Data table;
  if (parse_header(file, header) != Status::ok ||
      decoder.build_table(file, header, table) != Status::ok) {
    return {};
  }
  std::vector<Data> made{table};
  if (Planes all;
      decoder.decode(file, header, {table.data(), table.size()},
                     {0, 0, header.height, header.width}, workspace, all) == Status::irregular) {
    return {Data()};
  }
  const auto render = [&](Rect region, Shape to, resample::Filter filter, output::Dtype dtype,
                          bool interleaved, const output::Scaling& scaling) {
    Planes image;
    if (decoder.decode(file, header, {table.data(), table.size()}, region, workspace, image) !=
        Status::ok) {
      std::abort();
    }
    const resample::Box all{{0, static_cast<float>(region.height)},
                            {0, static_cast<float>(region.width)}};
    const resample::Resampler resampler(filter, {region.height, region.width, to.channels}, all, to,
                                        {0, 0, to.height, to.width});
    image = resampler.apply(image.view(resampler.needed()), isa, workspace);
    Data out(4 * static_cast<std::size_t>(to.height) * to.width * to.channels);
    if (dtype == output::Dtype::uint8) {  // there and back
      output::write(image, scaling, {out.data(), to, dtype, true}, isa, workspace);
      image = output::read(out.data(), to, {0, 0, to.height, to.width}, isa, workspace);
    }
    output::write(image, scaling, {out.data(), to, dtype, interleaved}, isa, workspace);
    made.push_back(out);
  };
  Rng rng(bytes.size());
  const auto below = [&](int bound) { return static_cast<int>(rng.below(bound)); };
  for (int round = 0; round < 40; round++) {
    Rect region{below(header.height), below(header.width), 0, 0};
    region.height = 1 + below(header.height - region.top);
    region.width = 1 + below(header.width - region.left);
    const Shape to = round % 3 ? Shape{1 + below(90), 1 + below(90), header.components}
                               : Shape{region.height, region.width, header.components};
    render(region, to, static_cast<resample::Filter>(1 + round / 8 % 5),
           static_cast<output::Dtype>(round % 4), round & 4,
           {{0.017f, -3.3f, 300.f, 1}, {-2.1f, 0.4f, 1e-6f, 0}});
  }
  render({0, 0, header.height, header.width}, {45, 70, header.components},
         resample::Filter::bicubic, output::Dtype::float32, true, {});
  return made;
}

}  // namespace

int main(int count, char** paths) {
  for (int i = 1; i < count; i++) {
    std::ifstream file(paths[i], std::ios::binary);
    const Data bytes(std::istreambuf_iterator<char>(file), {});
    const std::vector<Data> made = results(bytes, best_isa());
    if (best_isa() != Isa::neon || made.empty() || made != results(bytes, Isa::portable)) {
      std::fprintf(stderr, "the kernels disagree on %s\n", paths[i]);
      return 1;
    }
    std::ofstream(paths[i] + std::string(".out"), std::ios::binary)
        .write(reinterpret_cast<const char*>(made.back().data()), made.back().size());
  }
}
