// Mixes the images of a finished batch with each other.
#pragma once

#include "core/base.h"
#include "kernels/output/arithmetic.h"

namespace rf::mix {

struct Shares {
  float own, other;
};

// Blends each of `rows` images of `count` values with the one before it, and the first with the
// last. Throws std::bad_alloc.
void mix_up(void* batch, std::size_t rows, std::size_t count, output::Dtype dtype, Shares shares,
            Isa isa);

// The kernels: `own` becomes its blend with `other`.
void blend_portable(void* own, const void* other, std::size_t count, output::Dtype dtype,
                    Shares shares);
void blend_avx2(void* own, const void* other, std::size_t count, output::Dtype dtype,
                Shares shares);

}  // namespace rf::mix
