// How the threads of upsample.cu find their rows and columns.
#pragma once

#include "kernels/resize/shared/epilogue.cuh"
#include "kernels/resize/shared/taps.cuh"
#include "kernels/resize/upsample/plan.h"

namespace jaxops::resize {

// How far ahead of its sums a thread asks for the addends.
constexpr int kAddendRows = 4;

struct UpsampleTile {
  int column_block, depth, first_row, rows;

  __device__ explicit UpsampleTile(const UpsamplePlan& plan) {
    const auto [rest, column] = plan.strips.divide(blockIdx.x);
    const auto [slab, depth_index] = plan.depths.divide(rest);
    const auto [group, row_tile] = plan.row_tiles.divide(slab);
    column_block = group * plan.strips.value() + column;
    depth = depth_index;
    first_row = row_tile * plan.rows;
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
  char* output;    // In the row that is stored next.
  int source[kSources];
  int entry[kSources];
  int target[N];  // Ragged only; negative past the last column.
  int ahead;      // The source that this thread prefetches.

  // False if the thread has no column.
  __device__ bool locate(const UpsamplePlan& plan, const UpsampleTile& tile) {
    const Geometry& g = plan.geometry;
    const int thread = tile.column_block * blockDim.x + threadIdx.x;
    const int lane = threadIdx.x % kWarp;
    const int first = kRagged ? (thread - lane) * N + lane : thread * N;
    if (first >= plan.columns) return false;
    const auto [first_plane, first_column] = plan.row_length.divide(first);
    const PlaneOffsets origin = plane_offsets(g, first_plane);
    input = static_cast<const T*>(g.input) + origin.input;
    output = static_cast<char*>(g.output) +
             (origin.output + tile.depth * g.depth.output_stride +
              tile.first_row * g.walk.output_stride + (kRagged ? 0 : first_column)) *
                 g.epilogue.element_bytes;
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

  __device__ void prefetch_addends(const UpsamplePlan& plan, int rows_ahead) const {
    const Epilogue& epilogue = plan.geometry.epilogue;
    if (!epilogue.adds) return;
    const char* const row = output + epilogue.to_addend + rows_ahead * plan.output_row_bytes;
#pragma unroll
    for (int i = 0; i < (kRagged ? N : 1); ++i)
      prefetch(row + int64_t{kRagged ? max(0, target[i]) : 0} * epilogue.element_bytes);
  }

  template <class Writer, class W>
  __device__ void store_row(const Writer& writer, const W* sums) const {
    if constexpr (kRagged) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        if (target[i] >= 0) writer.template store<1>(writer.advanced(output, target[i]), sums + i);
      }
    } else {
      writer.template store<N>(output, sums);
    }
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
