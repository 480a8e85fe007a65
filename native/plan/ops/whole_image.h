// An operation that changes the wanted part of an image by what the whole of it holds.
#pragma once

#include <functional>

#include "plan/ops/operation.h"

namespace rf::ops {

// Has a GPU do the same, given the wanted part. Empty if no kernel can.
using ByWholeRecord = std::function<void(cuda::Recorder&, Rect)>;

template <class Change>
class ByWhole final : public Operation {
 public:
  ByWhole(Shape shape, Change change, ByWholeRecord record)
      : shape_(shape), change_(change), record_(std::move(record)) {}

  Rect prepare(Rect wanted) override {
    wanted_ = wanted;
    return {0, 0, shape_.height, shape_.width};
  }

  Planes apply(Planes whole, Context& context) override {
    const Planes part = whole.view(wanted_);
    change_(whole, part, context);
    return part;
  }

  bool record(cuda::Recorder& recorder) const override {
    if (record_) record_(recorder, wanted_);
    return static_cast<bool>(record_);
  }

 private:
  Shape shape_;
  Change change_;
  ByWholeRecord record_;
  Rect wanted_;
};

// Calls `change(whole, part, context)`.
template <class Change>
std::unique_ptr<Operation> by_whole(Shape shape, Change change, ByWholeRecord record = {}) {
  return std::make_unique<ByWhole<Change>>(shape, change, std::move(record));
}

}  // namespace rf::ops
