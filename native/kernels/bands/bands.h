// The loops on one band of floats. They give what Pillow gives in its mode "F".
#pragma once

#include "core/samples.h"
#include "kernels/output/transfer.h"
#include "kernels/resample/resampler.h"
#include "kernels/warp/arithmetic.h"

namespace rf::bands {

// Fills `out` from the top left of one band of the samples.
void read(const Samples& samples, int band, const Band& out);

// Writes `value * scale + bias` into one channel of a target that holds floats.
void write(const Band& in, float scale, float bias, const output::Target& target, int channel);

// `in` is the needed part of the input. The resampler has real weights.
Band resize(Band in, const resample::Resampler& resampler, BandWorkspace& workspace);

// `in` is the part `needed` of the input, and `out` becomes the part `wanted` of the output.
void warp(const Band& in, Rect needed, const warp::Matrix& matrix, resample::Filter filter,
          float fill, Rect wanted, const Band& out);

}  // namespace rf::bands
