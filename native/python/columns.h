// Rows of a source and their values, between Python and the core.
#pragma once

#include "engine/sample.h"
#include "python/owner.h"

namespace rf::python {

// From None, or from a list with an item for the image and for each field: None, or a list with a
// `recfeed._io.byte_range.ByteRange` or None for each row.
engine::Located located_of(nb::handle given);

// `engine::Values` as a buffer that NumPy can view.
struct Values : engine::Values {
  Span<char> memory() { return {data.data(), data.size()}; }
};

}  // namespace rf::python
