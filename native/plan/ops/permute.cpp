// Reorders the colours by their planes' addresses, so no pixel is touched.
#include "cuda/recorder.h"
#include "plan/ops/colour.h"

namespace rf::ops {
namespace {

class Permute final : public Operation {
 public:
  explicit Permute(std::array<int, 3> order) : order_(order) {}

  Rect prepare(Rect wanted) override { return wanted; }

  Planes apply(Planes in, Context&) override {
    Planes out = in;
    for (int c = 0; c < 3 && in.channels > 1; c++) out.plane[c] = in.plane[order_[c]];
    return out;
  }

  bool record(cuda::Recorder& recorder) const override {
    recorder.permute(order_[0], order_[1], order_[2]);
    return true;
  }

 private:
  std::array<int, 3> order_;
};

}  // namespace

std::unique_ptr<Operation> make_permute(Arguments& arguments, Shape&) {
  std::array<int, 3> order;
  int seen = 0;
  for (int& channel : order) seen |= 1 << (channel = arguments.integer(0, 2));
  // Two channels that shared a plane would be changed twice by what follows.
  if (seen != 7) throw BadPlan{};
  return std::make_unique<Permute>(order);
}

}  // namespace rf::ops
