// For the fuzzers: one picture, made as a GPU would make it, with the kernels run on the host.
#pragma once

#include "engine/renderer.h"

namespace rf::cuda {

// As `Renderer::render`. Gives `bad_table` if the kernels refuse the table. Every piece of memory
// has its exact size.
Status emulate(const codecs::Decoder& image, Bytes seek_table, const ops::OpList& plan,
               const output::Target& target);

}  // namespace rf::cuda
