// Where a chunk's samples are made: in arrays of the host's, or in a parcel for a GPU.
//
// `find` needs the GIL, and gives the place that `make` takes, which does not.
#pragma once

#include "python/packing.h"

namespace rf::python {

template <class Maker>
class Making;

template <>
class Making<engine::Renderer> {
 public:
  using Place = output::Target;

  Making(engine::Renderer& renderer, bool interleaved)
      : renderer_(renderer), interleaved_(interleaved) {}

  Place find(nb::handle images, std::size_t row) {
    if (held_.empty() || !held_.back().is(images)) {
      batch_ = nb::cast<Array>(images, false);
      held_.push_back(nb::borrow(images));
    }
    return target_in(batch_, row, interleaved_);
  }

  Status make(engine::Sample& sample, Bytes remembered, const ops::OpList& plan, Place place) {
    return sample.render(renderer_, remembered, plan, place);
  }

 private:
  engine::Renderer& renderer_;
  bool interleaved_;
  std::vector<nb::object> held_;
  Array batch_;
};

// It takes the number of a view for an array.
template <>
class Making<Packing> {
 public:
  using Place = std::size_t;

  Making(Packing& packing, bool) : packing_(packing) {}

  Place find(nb::handle view, std::size_t row) {
    return packing_.picture(nb::cast<std::size_t>(view), row);
  }

  Status make(engine::Sample& sample, Bytes remembered, const ops::OpList& plan, Place place) {
    return sample.render(packing_.packer_for(place), remembered, plan, {});
  }

 private:
  Packing& packing_;
};

}  // namespace rf::python
