// For many taps, such as a thumbnail or the gradient of an upsample: bound by loads. A thread
// streams down its input columns, adding each row to the few output rows that it feeds. Finished
// rows gather in shared memory, where the block reduces them across.
#include <climits>

#include "kernels/resize/dispatch.cuh"
#include "kernels/resize/row_batch.cuh"
#include "kernels/resize/row_stream.cuh"

namespace jaxops::resize {

// In bytes from the block's first step; negative past its last.
template <class T>
__device__ inline int64_t step_offset(const ShrinkPlan& plan, int step, int steps) {
  const Geometry& g = plan.geometry;
  const auto [row, tap] = plan.depth_taps.divide(step);
  if (step >= steps) return -1;
  return (row * g.walk.input_stride + tap * g.depth.input_stride) * sizeof(T);
}

template <class T, int kWalk, Access kAccess>
__global__ void __launch_bounds__(kMaxShrinkThreads, resident_shrink_blocks(sizeof(T), kWalk))
    shrink(const __grid_constant__ ShrinkPlan plan) {
  using W = Sum<T>;
  constexpr int N = kVectorBytes / sizeof(T);
  static_assert(sizeof(Step<W, kWalk>) == step_bytes(sizeof(T), kWalk));

  const Geometry& g = plan.geometry;
  const Strip strip(plan, kAccess == Access::kRow ? N : 1);
  const Band depth = band_of(g.depth.taps, strip.depth);
  const int first_input = band_of(g.walk.taps, strip.first_row).start;
  const int end_input = band_of(g.walk.taps, strip.end_row - 1).start + g.walk.taps.width;
  const int steps = max(0, min(end_input - first_input, plan.input_rows)) * g.depth.taps.width;

  const int64_t reach =
      (end_input - first_input) * g.walk.input_stride + g.depth.taps.width * g.depth.input_stride;
  RowStream<T, kAccess> stream(
      plan, strip, depth.start * g.depth.input_stride + first_input * g.walk.input_stride,
      reach * sizeof(T));
#pragma unroll 1
  for (int i = 0; i < kStages; ++i) stream.request(step_offset<T>(plan, i, steps));

  auto* step = reinterpret_cast<Step<W, kWalk>*>(shared_memory() + plan.steps_offset);
#pragma unroll 1
  for (int i = threadIdx.x; i < steps; i += blockDim.x) {
    const auto [row, tap] = plan.depth_taps.divide(i);
    const Band feeds = band_of(g.walk.transposed, first_input + row);
    const W gain = kWidenGain<T> * weight_of<W>(g.depth.taps, depth.entry, tap);
    const auto weights = first_weights<W, kWalk>(g.walk.transposed, feeds.entry);
#pragma unroll
    for (int k = 0; k < kWalk; ++k) step[i].weights[k] = gain * weights.at[k];
    step[i].refill_offset = step_offset<T>(plan, i + kStages, steps);
    step[i].first_output = feeds.start;
    step[i].misalignment = step_offset<T>(plan, i, steps) % kVectorBytes;
  }
  if (threadIdx.x == 0) step[steps].first_output = INT_MAX;
  RowBatch<T, kAccess> batch(
      plan, strip, strip.depth * g.depth.output_stride + strip.first_row * g.walk.output_stride);
  __syncthreads();

  W window[kWalk][N] = {};  // The sums of output rows `row` and onward.
  int batched = 0, next_output = step->first_output;
#pragma unroll 1
  for (int row = min(strip.first_row, next_output); row < strip.end_row; ++row) {
#pragma unroll 1
    while (next_output <= row) {
      const Step<W, kWalk> current = *step++;
      next_output = step->first_output;
      W values[N];
      stream.take(current.misalignment, values);
#pragma unroll
      for (int k = 0; k < kWalk; ++k) add_tap<T, N>(window[k], current.weights[k], values);
      stream.request(current.refill_offset);
    }
    if (row >= strip.first_row) {
      if (batched == 0) __syncthreads();  // The previous batch has been read.
      batch.put(batched++, window[0]);
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
#pragma unroll
      for (int k = 0; k < kWalk; ++k) window[k][i] = k + 1 < kWalk ? window[k + 1][i] : 0;
    }
    if (batched == kBatchRows || row + 1 == strip.end_row) {
      __syncthreads();
      batch.flush(batched);
      batched = 0;
    }
  }
  await_copies<0>();
}

cudaError_t launch_shrink(const ShrinkPlan& plan, cudaStream_t stream) {
  return with_number(plan.geometry.element, [&](auto type) {
    return with_access(plan.access, [&](auto access) {
      using T = typename decltype(type)::type;
      return with_window<T, 1, 2, 4>(plan.walk_taps, [&](auto taps) {
        return launch(shrink<T, decltype(taps)::value, decltype(access)::value>, plan.launch,
                      stream, plan);
      });
    });
  });
}

}  // namespace jaxops::resize
