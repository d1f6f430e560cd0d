// What a caller asks of the kernels that crop and resize. They know no boxes, only the taps of each
// output, which docs/custom_calls.md defines.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "kernels/resize/shared/arrays.h"

namespace jaxops::crop {

using resize::Element;
using resize::Epilogue;

// Of an axis, and of a row's elements. Within it, 32 bits hold every index but an array's offsets.
constexpr int64_t kMaxLength = int64_t{1} << 30;

// What weighs the taps between a band's first and last.
enum class Filter { kConstant, kTriangle, kCubic, kLanczos, kSamples };

// The arrays of numbers that describe the bands. A call has the first 2, 5, 6 or 7.
enum Term { kHead, kTail, kStart, kStep, kGain, kShift, kSpread, kTerms, kSampleCount = kShift };

// Each array is [box, row of the crop and then column]. They are data, and can hold any values.
struct Bands {
  const int *first, *count;
  const void* terms[kTerms];  // In the type of the sums, or null.
  Filter filter;
  float parameter;  // The cubic's coefficient, or the radius of Lanczos.
  int taps;         // The most that a band has, or 0 for any number.
};

// One of the arrays. Strides count elements.
struct Pixels {
  int rows, columns;
  int row_stride, column_stride;
  int64_t channel_stride, stride;
};

// Dense, non-empty arrays. The gradient's input has the shape of the crops.
struct Problem : resize::Arrays {
  int images, boxes, channels;
  bool planar;  // Channels first.
  Pixels image, crop;
  Bands bands;
};

struct CropProblem : Problem {
  const int* indices;  // If null, each image in turn has an equal share of the boxes.
  bool has_nan;        // For kBits: whether the elements are floats.
};

// Image i has the boxes order[starts[i]] to order[starts[i + 1] - 1].
struct GradientProblem : Problem {
  const int *order, *starts;
  const int4* footprints;  // In that order: the rows from x to y, and the columns from z to w.
};

// Each enqueues its kernels. It allocates no GPU memory and does not wait.
cudaError_t run(const CropProblem& problem, const DeviceLimits& device, cudaStream_t stream);
cudaError_t run(const GradientProblem& problem, const DeviceLimits& device, cudaStream_t stream);

}  // namespace jaxops::crop
