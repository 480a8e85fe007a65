#include "plan/ops/mixture.h"

#include <cstring>

#include "kernels/colour/kernels.h"
#include "plan/program.h"

namespace rf::ops {
namespace {

constexpr int kMaxBranchNumbers = 1 << 20;

struct Branch {
  float weight;
  Program program;
};

// Calls `work(channel, y)`.
template <class Work>
void for_each_row(const Planes& image, Work work) {
  for (int c = 0; c < image.channels; c++) {
    for (int y = 0; y < image.height; y++) work(c, y);
  }
}

void add_weighted(const std::uint8_t* row, int count, float weight, float* sums) {
  for (int x = 0; x < count; x++) sums[x] += weight * static_cast<float>(row[x]);
}

void truncate(const float* sums, int count, std::uint8_t* row) {
  for (int x = 0; x < count; x++) {
    row[x] = static_cast<std::uint8_t>(std::min(static_cast<int>(sums[x]), 255));
  }
}

class Mixture final : public Operation {
 public:
  Mixture(Shape shape, Mixing mixing, float share, std::vector<Branch> branches)
      : shape_(shape), mixing_(mixing), share_(share), branches_(std::move(branches)) {}

  Rect prepare(Rect wanted) override {
    wanted_ = wanted;
    return {0, 0, shape_.height, shape_.width};
  }

  Planes apply(Planes image, Context& context) override {
    Workspace for_branches;  // in the context's, they would overwrite `image`
    Context inner{context.isa, for_branches};
    const Planes out = context.workspace.next(shape_);
    if (mixing_ == Mixing::in_turn) {
      copy(image, out);
      for (const Branch& branch : branches_) {
        blend(out, result_of(branch, image, inner), branch.weight, out, context.isa);
      }
    } else {
      sum(image, out, inner, context.workspace);
      if (mixing_ == Mixing::then_blend) blend(image, out, share_, out, context.isa);
    }
    return out.view(wanted_);
  }

 private:
  static void copy(const Planes& from, const Planes& to) {
    for_each_row(to, [&](int c, int y) { std::memcpy(to.row(c, y), from.row(c, y), to.width); });
  }

  static void blend(const Planes& base, const Planes& other, float factor, const Planes& out,
                    Isa isa) {
    const auto kernel = colour::kernels_for(isa).blend;
    for_each_row(out, [&](int c, int y) {
      kernel(base.row(c, y), other.row(c, y), out.width, factor, out.row(c, y));
    });
  }

  // It lasts until the next branch is run.
  static Planes result_of(const Branch& branch, const Planes& image, Context& context) {
    const Rect needed = branch.program.needed;
    Planes result = context.workspace.next({needed.height, needed.width, image.channels});
    copy(image.view(needed), result);
    for (const auto& operation : branch.program.operations) {
      result = operation->apply(result, context);
    }
    return result;
  }

  void sum(const Planes& image, const Planes& out, Context& inner, Workspace& workspace) const {
    const std::size_t height = image.height, width = image.width;
    const std::size_t count = image.channels * height * width;
    float* const sums = reinterpret_cast<float*>(workspace.scratch(count * sizeof(float)));
    const auto sums_of = [&](int c, int y) { return sums + (c * height + y) * width; };
    const auto add = [&](const Planes& part, float weight) {
      for_each_row(part, [&](int c, int y) {
        add_weighted(part.row(c, y), part.width, weight, sums_of(c, y));
      });
    };
    std::fill_n(sums, count, 0.0f);
    if (mixing_ == Mixing::summed) add(image, share_);
    for (const Branch& branch : branches_) add(result_of(branch, image, inner), branch.weight);
    for_each_row(out, [&](int c, int y) { truncate(sums_of(c, y), out.width, out.row(c, y)); });
  }

  Shape shape_;
  Mixing mixing_;
  float share_;
  std::vector<Branch> branches_;
  Rect wanted_;
};

}  // namespace

std::unique_ptr<Operation> make_mixture(Arguments& arguments, Shape& shape) {
  const Mixing mixing = arguments.choice(Mixing::in_turn);
  const auto share = static_cast<float>(arguments.real(0, 1));
  std::vector<Branch> branches(arguments.integer(1, kMaxBranches));
  for (Branch& branch : branches) {
    branch.weight = static_cast<float>(arguments.real(0, 1));
    OpList plan(arguments.integer(0, kMaxBranchNumbers));
    for (double& number : plan) number = arguments.real(-1e100, 1e100);
    branch.program = compile(plan, shape, output::Dtype::uint8, shape);
    if (branch.program.writer) throw BadPlan{};
  }
  return std::make_unique<Mixture>(shape, mixing, share, std::move(branches));
}

}  // namespace rf::ops
