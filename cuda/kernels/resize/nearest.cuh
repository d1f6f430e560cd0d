// One tap and no arithmetic, so that every bit pattern survives.
#pragma once

#include "kernels/resize/expand.cuh"

namespace jaxops::resize {

// For rows of whole vectors: expand's walk, holding an input row for as long as it repeats.
template <class T>
__global__ void __launch_bounds__(kMaxExpandThreads) nearest(const ExpandPlan plan) {
  constexpr int N = expand_columns(sizeof(T), 1, Access::kRow);
  const Geometry& g = plan.geometry;
  const ExpandTile tile(plan);
  auto* bands = reinterpret_cast<StagedBand<float, 1>*>(shared_memory());
  stage_bands(bands, g.walk.taps, tile.first_row, tile.rows);
  Columns<T, N, Access::kRow> columns;
  const bool active = columns.locate(plan, tile);
  const Band depth = band_of(g.depth.taps, tile.depth);
  __syncthreads();
  if (!active) return;

  const T* const input = columns.input + depth.start * g.depth.input_stride;
  const int64_t row_stride = g.walk.input_stride;
  // A block has few rows, so all of them are asked for at once.
  if (plan.prefetch_rows) {
    prefetch_rows(input + columns.ahead, row_stride, bands[0].start + 1,
                  bands[tile.rows - 1].start + 1);
  }
  Pack<T, N> held;
#pragma unroll 1
  for (int j = 0, held_row = -1; j < tile.rows; ++j) {
    if (bands[j].start != held_row) {
      held_row = bands[j].start;
      const T* row = input + held_row * row_stride;
#pragma unroll
      for (int i = 0; i < N; ++i) held.at[i] = __ldg(element_at(row, columns.source[i]));
    }
    columns.store_row(held, g.walk.output_stride);
  }
}

// For ragged rows: a block writes one aligned run of the flattened output, whatever rows it
// crosses. Sectors that two blocks share cost a tenth of the speed on an H100, and here none is.
template <class T>
__global__ void __launch_bounds__(kFlatThreads) nearest_flat(const __grid_constant__ FlatPlan plan) {
  constexpr int N = flat_elements_per_store(sizeof(T));
  constexpr int kStores = kFlatElements / N;
  const int64_t first = int64_t{blockIdx.x} * kFlatThreads * kFlatElements;
  const int count = min(plan.size - first, int64_t{kFlatThreads * kFlatElements});
  const int first_row = first / plan.row_length.value();
  const int first_column = first - int64_t{first_row} * plan.row_length.value();

  auto* rows = reinterpret_cast<const T**>(shared_memory());
  const int last_row = plan.row_length.divide(first_column + count - 1).quotient;
#pragma unroll 1
  for (int i = threadIdx.x; i <= last_row; i += kFlatThreads) {
    const T* row = static_cast<const T*>(plan.input);
#pragma unroll 1
    for (int level = 0, rest = first_row + i; level < plan.level_count; ++level) {
      const FlatPlan::Level& axis = plan.levels[level];
      const auto [above, index] = axis.length.divide(rest);
      row += band_of(axis.taps, index).start * axis.input_stride;
      rest = above;
    }
    rows[i] = row;
  }

  const int thread = threadIdx.x;
  int row_of[kFlatElements], source[kFlatElements];
#pragma unroll
  for (int i = 0; i < kFlatElements; ++i) {
    const int index = min((i / N * kFlatThreads + thread) * N + i % N, count - 1);
    const auto [row, column] = plan.row_length.divide(first_column + index);
    const auto [pixel, channel] = plan.channels.divide(column);
    const unsigned start = __ldg(element_at(plan.across.starts, pixel));
    row_of[i] = row;
    source[i] = min(start, plan.across.inputs - 1u) * plan.channels.value() + channel;
  }
  __syncthreads();

  Pack<T, N> values[kStores];
#pragma unroll
  for (int i = 0; i < kFlatElements; ++i)
    values[i / N].at[i % N] = __ldg(element_at(rows[row_of[i]], source[i]));
  T* const output = static_cast<T*>(plan.output) + first + thread * N;
  const int remaining = count - thread * N;
#pragma unroll
  for (int i = 0; i < kStores; ++i) {
    const int offset = i * kFlatThreads * N;
    if (offset + N <= remaining) {
      store_pack(output + offset, values[i]);
    } else {
#pragma unroll
      for (int e = 0; e < N - 1; ++e) {
        if (offset + e < remaining) output[offset + e] = values[i].at[e];
      }
    }
  }
}

}  // namespace jaxops::resize
