// A problem's axes in the roles that the kernels give them.
#pragma once

#include <cstdint>
#include <vector>

#include "common/arithmetic.h"
#include "kernels/resize/problem.h"

namespace jaxops::resize {

struct Axis {
  Taps taps;
  Taps transposed;
  int64_t input_stride = 0;
  int64_t output_stride = 0;
};

// A run of untouched axes.
struct PlaneAxis {
  int64_t size = 1;
  int64_t input_stride = 0;
  int64_t output_stride = 0;
  FastDivisor divisor;  // Of `size`; set only where the number of planes fits an int.
};

// A row is `across` times `channels`, contiguous. Threads walk from row to row along `walk`, and
// read `depth` tap by tap. A role that no resized axis takes has identity taps.
struct Geometry {
  const void* input;
  void* output;
  Element element;
  int element_bytes;
  Epilogue epilogue;
  Axis depth, walk, across;
  int64_t channels;
  int64_t planes;
  int plane_axis_count;
  PlaneAxis plane_axes[kMaxAxes];  // Innermost first.

  __host__ __device__ int64_t input_row() const { return across.taps.inputs * channels; }
  __host__ __device__ int64_t output_row() const { return across.taps.outputs * channels; }
  int64_t input_size() const { return planes * depth.taps.inputs * walk.taps.inputs * input_row(); }
  int64_t output_size() const {
    return planes * depth.taps.outputs * walk.taps.outputs * output_row();
  }
};

// Which axis the threads walk along.
enum class Walk {
  kNatural,      // The second last resized axis; for a lone axis, the batch unless bands are long.
  kAlternative,  // The first of three resized axes, or else the batch.
  kInnermost,    // The last of several. Pixels then lie apart, which only downsample allows.
};

Geometry assign_roles(const Problem& problem, Walk walk);

// All that a plan can depend on, but for the device and the addresses beyond their alignment.
std::vector<int64_t> shape_key(const Problem& problem);

}  // namespace jaxops::resize
