// For the fuzzers: one picture, made as a GPU would make it, with the kernels run on the host.
#pragma once

#include <functional>

#include "engine/renderer.h"

namespace rf::cuda {

// `render` is given a renderer, and must have it make a picture of the target's shape. Gives
// `bad_table` if the kernels refuse the table. Every piece of memory has its exact size.
Status rehearse(const output::Target& target,
                const std::function<Status(engine::Renderer&)>& render);

}  // namespace rf::cuda
