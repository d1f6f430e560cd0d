// How the threads of expand.cu find their rows and columns.
#pragma once

#include "kernels/resize/expand_plan.h"
#include "kernels/resize/shared/taps.cuh"

namespace jaxops::resize {

struct ExpandTile {
  int column_block, depth, first_row, rows;

  __device__ explicit ExpandTile(const ExpandPlan& plan) {
    const auto [rest, column] = plan.abreast.divide(blockIdx.x);
    const auto [slab, depth_index] = plan.depths.divide(rest);
    const auto [group, chunk] = plan.chunks.divide(slab);
    column_block = group * plan.abreast.value() + column;
    depth = depth_index;
    first_row = chunk * plan.rows;
    rows = min(plan.rows, plan.geometry.walk.taps.outputs - first_row);
  }
};

// A thread's N output columns: adjacent, or a warp apart where rows are ragged, so that the warp's
// stores coalesce either way.
template <class T, int N, Access kAccess>
struct Columns {
  static constexpr bool kRagged = kAccess == Access::kRagged;
  static constexpr int kSources = kAccess == Access::kChannels ? 1 : N;

  const T* input;  // In row 0 of depth 0.
  T* output;       // In the row that is stored next.
  int source[kSources];
  int entry[kSources];
  int target[N];  // Ragged only; negative past the last column.
  int ahead;      // The source that this thread prefetches.

  // False if the thread has no column.
  __device__ bool locate(const ExpandPlan& plan, const ExpandTile& tile) {
    const Geometry& g = plan.geometry;
    const int thread = tile.column_block * blockDim.x + threadIdx.x;
    const int lane = threadIdx.x % kWarp;
    const int first = kRagged ? (thread - lane) * N + lane : thread * N;
    if (first >= plan.columns) return false;
    const auto [first_plane, first_column] = plan.row_length.divide(first);
    const PlaneOffsets origin = plane_offsets(g, first_plane);
    input = static_cast<const T*>(g.input) + origin.input;
    output = static_cast<T*>(g.output) + origin.output + tile.depth * g.depth.output_stride +
             tile.first_row * g.walk.output_stride + (kRagged ? 0 : first_column);
#pragma unroll
    for (int i = 0; i < kSources; ++i) {
      int column = first_column + i, plane_step = 0;
      if constexpr (kRagged) {
        const int index = first + i * kWarp;
        const auto [plane, in_row] = plan.row_length.divide(min(index, plan.columns - 1));
        const PlaneOffsets offsets = plane_offsets(g, plane);
        column = in_row;
        plane_step = offsets.input - origin.input;
        target[i] = index < plan.columns ? offsets.output - origin.output + column : -1;
      }
      const auto [pixel, channel] = plan.channels.divide(column);
      const Band band = band_of(g.across.taps, pixel);
      source[i] = plane_step + band.start * plan.channels.value() + channel;
      entry[i] = band.entry;
      if (i == 0 || (kRagged && i == lane % N)) ahead = source[i];
    }
    return true;
  }

  __device__ void store_row(const Pack<T, N>& row, int64_t stride) {
    if constexpr (kRagged) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (target[i] >= 0) store_pack(element_at(output, target[i]), Pack<T, 1>{row.at[i]});
      }
    } else {
      store_pack(output, row);
    }
    output += stride;
  }
};

// Asks for input rows before they are needed: one row at a time would wait on DRAM for each.
template <class T>
__device__ inline void prefetch_rows(const T* column, int64_t stride, int first, int end) {
#pragma unroll 1
  for (int row = first; row < end; ++row) prefetch(column + row * stride);
}

template <class W, int kTaps>
__device__ inline void stage_bands(StagedBand<W, kTaps>* staged, const Taps& taps, int first,
                                   int count) {
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    const Band band = band_of(taps, first + i);
    staged[i].start = band.start;
    const auto weights = first_weights<W, kTaps>(taps, band.entry);
#pragma unroll
    for (int k = 0; k < kTaps; ++k) staged[i].weights[k] = weights.at[k];
  }
}

}  // namespace jaxops::resize
