// The walk of upsample.cu with one tap and no arithmetic, so that every bit pattern survives.
#include "kernels/resize/upsample/columns.cuh"

namespace jaxops::resize {

template <class T>
__global__ void __launch_bounds__(kUpsampleThreads) upsample_nearest(const UpsamplePlan plan) {
  constexpr int N = upsample_columns(sizeof(T), 1, Access::kRow);
  const Geometry& g = plan.geometry;
  const UpsampleTile tile(plan);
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
    store_pack(reinterpret_cast<T*>(columns.output), held);
    columns.output += plan.output_row_bytes;
  }
}

cudaError_t launch_upsample_nearest(const UpsamplePlan& plan, cudaStream_t stream) {
  return with_bits<1, 2, 4, 8, 16>(plan.geometry.element_bytes, [&](auto type) {
    return launch(upsample_nearest<typename decltype(type)::type>, plan.launch, stream, plan);
  });
}

}  // namespace jaxops::resize
