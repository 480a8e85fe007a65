#include "kernels/mxnet/extension.h"

#include "kernels/mxnet/float_resize.h"
#include "kernels/mxnet/operations.h"

namespace rf::ops {

void read_extension(int number, Arguments& arguments, Shape& shape, Program& program) {
  using mxnet::AnyOp;
#define RF_FACTORY(name) make_##name,
  static constexpr Factory* kFactories[] = {RF_MXNET_OPERATIONS(RF_FACTORY)};
#undef RF_FACTORY
  if (number > static_cast<int>(AnyOp::float_resize)) throw BadPlan{};
  const auto op = static_cast<AnyOp>(number);
  if (op == AnyOp::standardize) {
    program.writer = std::make_unique<Standardizing>(arguments, shape.channels);
    return;
  }
  if (!program.patches.empty()) throw BadPlan{};
  if (op == AnyOp::float_resize) {
    program.writer = std::make_unique<FloatResize>(arguments, shape);
    return;
  }
  program.wants_luma |= op == AnyOp::luma && program.operations.empty();
  program.operations.push_back(
      kFactories[number - static_cast<int>(AnyOp::luma)](arguments, shape));
}

}  // namespace rf::ops
