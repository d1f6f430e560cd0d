// For few taps, such as an upsample: bound by stores. A thread interpolates each input row across
// once, keeps the last few in registers, and blends them into every output row they reach.
#pragma once

#include "kernels/resize/lookup.cuh"
#include "kernels/resize/plan.h"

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
    const Offsets origin = plane_offsets(g, first_plane);
    input = static_cast<const T*>(g.input) + origin.input;
    output = static_cast<T*>(g.output) + origin.output + tile.depth * g.depth.output_stride +
             tile.first_row * g.walk.output_stride + (kRagged ? 0 : first_column);
#pragma unroll
    for (int i = 0; i < kSources; ++i) {
      int column = first_column + i, plane_step = 0;
      if constexpr (kRagged) {
        const int index = first + i * kWarp;
        const auto [plane, in_row] = plan.row_length.divide(min(index, plan.columns - 1));
        const Offsets offsets = plane_offsets(g, plane);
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

template <class T, int kAcross, int kWalk, Access kAccess>
__global__ void __launch_bounds__(kMaxExpandThreads, 3) expand(const ExpandPlan plan) {
  using W = Sum<T>;
  constexpr int N = expand_columns(sizeof(T), kAcross, kAccess);
  using Owned = Columns<T, N, kAccess>;
  constexpr int kPerSource = N / Owned::kSources;
  static_assert(sizeof(StagedBand<W, kWalk>) == staged_band_bytes(sizeof(T), kWalk));

  const Geometry& g = plan.geometry;
  const ExpandTile tile(plan);
  auto* bands = reinterpret_cast<StagedBand<W, kWalk>*>(shared_memory());
  stage_bands(bands, g.walk.taps, tile.first_row, tile.rows);

  Owned columns;
  W weights[Owned::kSources][kAcross];
  const bool active = columns.locate(plan, tile);
  if (active) {
#pragma unroll
    for (int i = 0; i < Owned::kSources; ++i) {
      const auto stored = first_weights<W, kAcross>(g.across.taps, columns.entry[i]);
#pragma unroll
      for (int k = 0; k < kAcross; ++k) weights[i][k] = kWidenGain<T> * stored.at[k];
    }
  }
  const Band depth = band_of(g.depth.taps, tile.depth);
  __syncthreads();
  if (!active) return;

  const T* const input = columns.input + depth.start * g.depth.input_stride;
  const int64_t row_stride = g.walk.input_stride;
  const int end_row = bands[tile.rows - 1].start + g.walk.taps.width;
  int next_row = bands[0].start;
#pragma unroll 1
  for (int d = 0; d < g.depth.taps.width; ++d) {
    prefetch_rows(input + d * g.depth.input_stride + columns.ahead, row_stride, next_row + 1,
                  min(next_row + plan.prefetch_rows, end_row));
  }

  const int64_t ahead = plan.prefetch_offset + columns.ahead;
  const auto interpolate_across = [&](const T* row, bool fetch_ahead, W* sums) {
    if (fetch_ahead) prefetch(row + ahead);
    Pack<T, kPerSource> loaded[Owned::kSources][kAcross];
    if (kPerSource == 1 && plan.adjacent_taps) {
#pragma unroll
      for (int i = 0; i < Owned::kSources; ++i) {
        const T* first = element_at(row, columns.source[i]);
#pragma unroll
        for (int k = 0; k < kAcross; ++k) loaded[i][k] = load_pack<kPerSource>(first + k);
      }
    } else {
#pragma unroll
      for (int k = 0; k < kAcross; ++k) {
        const T* tap = k ? element_at(row, plan.tap_offsets[k]) : row;
#pragma unroll
        for (int i = 0; i < Owned::kSources; ++i)
          loaded[i][k] = load_pack<kPerSource>(element_at(tap, columns.source[i]));
      }
    }
    W values[kAcross][N];
#pragma unroll
    for (int i = 0; i < N; ++i) sums[i] = 0;
#pragma unroll
    for (int k = 0; k < kAcross; ++k) {
#pragma unroll
      for (int i = 0; i < Owned::kSources; ++i) widen(loaded[i][k], values[k] + i * kPerSource);
      if constexpr (kPerSource > 1) {
        add_tap<N>(sums, weights[0][k], values[k]);
      } else {
#pragma unroll
        for (int i = 0; i < N; ++i) sums[i] = fma(weights[i][k], values[k][i], sums[i]);
      }
    }
    if (kPerSource == 1 && needs_second_sum<T, N>(sums)) {
#pragma unroll
      for (int i = 0; i < Owned::kSources; ++i) {
        const T* first = row + columns.source[i];
        sums[i] = 0;
#pragma unroll
        for (int k = 0; k < kAcross; ++k) {
          W value;
          widen(load_pack<1>(first + plan.tap_offsets[k]), &value);
          add_tap<1>(sums + i, weights[i][k], &value);
        }
      }
    }
  };

  W window[kWalk][N] = {};
  for (int j = 0; j < tile.rows; ++j) {
    const StagedBand<W, kWalk> band = bands[j];
#pragma unroll 1
    for (next_row = max(next_row, band.start); next_row < band.start + kWalk; ++next_row) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
#pragma unroll
        for (int k = 0; k + 1 < kWalk; ++k) window[k][i] = window[k + 1][i];
      }
      W* const newest = window[kWalk - 1];
      const T* row = input + min(next_row, end_row - 1) * row_stride;
      const bool fetch_ahead = plan.prefetch_rows && next_row < end_row - plan.prefetch_rows;
      if (!g.depth.taps.starts) {
        interpolate_across(row, fetch_ahead, newest);
        continue;
      }
#pragma unroll
      for (int i = 0; i < N; ++i) newest[i] = 0;
#pragma unroll 1
      for (int d = 0; d < g.depth.taps.width; ++d, row += g.depth.input_stride) {
        const W weight = weight_of<W>(g.depth.taps, depth.entry, d);
        W slice[N];
        interpolate_across(row, fetch_ahead, slice);
        add_tap<N>(newest, weight, slice);
      }
    }
    W sums[N] = {};
#pragma unroll
    for (int k = 0; k < kWalk; ++k) add_tap<N>(sums, band.weights[k], window[k]);
    columns.store_row(narrow<T, N>(sums), g.walk.output_stride);
  }
}

}  // namespace jaxops::resize
