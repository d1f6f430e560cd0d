#pragma once

#include "kernels/resize/shared/taps.cuh"
#include "kernels/resize/stretch_plan.h"

namespace jaxops::resize {

// A block's share of the output, and the input that it needs.
template <class T>
struct StretchTile {
  int planes, first_column, columns, first_row, rows;
  int first_pixel, first_input_row, staged_rows;
  Band depth;
  const T* input;
  char* output;

  __device__ explicit StretchTile(const StretchPlan& plan) {
    const Geometry& g = plan.geometry;
    const auto [after_strips, strip] = plan.strips.divide(blockIdx.x);
    const auto [after_depths, depth_index] = plan.depths.divide(after_strips);
    const auto [group, chunk] = plan.chunks.divide(after_depths);
    planes = min(plan.planes, static_cast<int>(g.planes) - group * plan.planes);
    first_column = strip * plan.columns.value();
    columns = min(plan.columns.value(), static_cast<int>(g.output_row()) - first_column);
    first_row = chunk * plan.rows;
    rows = min(plan.rows, g.walk.taps.outputs - first_row);
    depth = band_of(g.depth.taps, depth_index);
    first_pixel = band_of(g.across.taps, plan.channels.divide(first_column).quotient).start;
    first_input_row = band_of(g.walk.taps, first_row).start;
    staged_rows = min(completing_row(plan, rows - 1) + 1, plan.staged_rows);
    const PlaneOffsets origin = plane_offsets(g, group * plan.planes);
    input = static_cast<const T*>(g.input) + origin.input + depth.start * g.depth.input_stride +
            first_input_row * g.walk.input_stride;
    output = reinterpret_cast<char*>(static_cast<T*>(g.output) + origin.output + first_column +
                                     depth_index * g.depth.output_stride +
                                     first_row * g.walk.output_stride);
  }

  // The last staged row that an output row needs.
  __device__ int completing_row(const StretchPlan& plan, int row) const {
    const int start = band_of(plan.geometry.walk.taps, first_row + row).start;
    return max(0, start - first_input_row) + plan.walk_taps - 1;
  }

  __device__ char* output_row(const StretchPlan& plan, int row) const {
    return output + row * plan.geometry.walk.output_stride * sizeof(T);
  }
};

}  // namespace jaxops::resize
