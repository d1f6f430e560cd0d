// For many taps, such as a thumbnail or the gradient of an upsample: bound by loads. A thread
// streams down its input columns, adding each row to the few output rows that it feeds. Finished
// rows gather in shared memory, where the block reduces them across.
#include <climits>

#include "kernels/resize/downsample/layers.cuh"
#include "kernels/resize/downsample/row_stream.cuh"
#include "kernels/resize/shared/instantiate.cuh"

namespace jaxops::resize {

// In bytes from the block's first step; negative past its last.
template <class T>
__device__ inline int64_t step_offset(const DownsamplePlan& plan, int step, int steps) {
  const Geometry& g = plan.geometry;
  const auto [row, tap] = plan.depth_taps.divide(step);
  if (step >= steps) return -1;
  return (row * g.walk.input_stride + tap * g.depth.input_stride) * sizeof(T);
}

template <class T, int kWalk, Access kAccess>
__global__ void __launch_bounds__(resident_downsample_threads(sizeof(T), kWalk), 1)
    downsample(const __grid_constant__ DownsamplePlan plan) {
  using W = Sum<T>;
  constexpr int N = kVectorBytes / sizeof(T);
  static_assert(sizeof(Step<W, kWalk>) == step_bytes(sizeof(T), kWalk));

  const Geometry& g = plan.geometry;
  const Strip strip(plan);
  const bool layered = kWalk <= kMaxLayeredWindow && plan.layered;
  const int first_input = band_of(g.walk.taps, strip.first_row).start;
  const int end_input = band_of(g.walk.taps, strip.end_row - 1).start + g.walk.taps.width;
  const int steps = max(0, min(end_input - first_input, plan.input_rows)) * plan.depth_taps.value();

  const int64_t reach = (end_input - first_input) * g.walk.input_stride +
                        plan.depth_taps.value() * g.depth.input_stride;
  RowStream<T, kAccess> stream(
      plan, strip, strip.depth.start * g.depth.input_stride + first_input * g.walk.input_stride,
      reach * sizeof(T));
#pragma unroll 1
  for (int i = 0; i < kStages; ++i)
    stream.request(i * plan.stage_bytes, step_offset<T>(plan, i, steps));

  auto* step = reinterpret_cast<Step<W, kWalk>*>(shared_memory() + plan.steps_offset);
  const auto fed_by = [&](int i) {
    return band_of(g.walk.transposed, first_input + plan.depth_taps.divide(i).quotient);
  };
#pragma unroll 1
  for (int i = threadIdx.x; i < steps; i += blockDim.x) {
    const Band feeds = fed_by(i);
    const int tap = plan.depth_taps.divide(i).remainder;
    const W gain = layered ? 1 : weight_of<W>(g.depth.taps, strip.depth.entry, tap);
    const auto weights = first_weights<W, kWalk>(g.walk.transposed, feeds.entry);
#pragma unroll
    for (int k = 0; k < kWalk; ++k) step[i].weights[k] = gain * weights.at[k];
    step[i].refill_offset = step_offset<T>(plan, i + kStages, steps);
    step[i].next_output = i + 1 < steps ? fed_by(i + 1).start : INT_MAX;
    step[i].place = i % kStages * plan.stage_bytes;
    if (kAccess == Access::kRagged) step[i].place += step_offset<T>(plan, i, steps) % kSectorBytes;
  }
  int next_output = steps ? fed_by(0).start : INT_MAX;
  if (layered) Layers<T>::list_items(plan, strip);
  RowBatch<T, kAccess> batch(
      plan, strip,
      strip.first_layer * g.depth.output_stride + strip.first_row * g.walk.output_stride);
  __syncthreads();

  const uint32_t own_sums = pinned(batch.address_of(threadIdx.x));
  W window[kWalk][N] = {};  // The sums of output rows `row` and onward.
  int batched = 0;
#pragma unroll 1
  for (int row = min(strip.first_row, next_output); row < strip.end_row; ++row) {
#pragma unroll 1
    while (next_output <= row) {
      const Step<W, kWalk> current = *step++;
      next_output = current.next_output;
      W values[N];
      stream.take(current.place, values);
      stream.request(current.place, current.refill_offset);
#pragma unroll
      for (int k = 0; k < kWalk; ++k) add_tap<T, N>(window[k], current.weights[k], values);
    }
    if (row >= strip.first_row) {
      if (layered) {
        Layers<T>::put(plan, batched++, window[0]);
      } else {
        if (batched == 0) __syncthreads();  // The previous batch has been read.
        batch.put(own_sums, batched++, window[0]);
      }
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
#pragma unroll
      for (int k = 0; k < kWalk; ++k) window[k][i] = k + 1 < kWalk ? window[k + 1][i] : 0;
    }
    if (batched == kBatchRows || row + 1 == strip.end_row) {
      __syncthreads();
      if (layered) {
        Layers<T>::reduce(plan, batched, batch);
        __syncthreads();
      }
      batch.flush(batched);
      batched = 0;
    }
  }
  await_copies<0>();
}

cudaError_t launch_downsample(const DownsamplePlan& plan, cudaStream_t stream) {
  return with_number(plan.geometry.element, [&](auto type) {
    return with_access(plan.access, [&](auto access) {
      using T = typename decltype(type)::type;
      return with_window<T, 1, 2, 4>(plan.walk_taps, [&](auto taps) {
        return launch(downsample<T, decltype(taps)::value, decltype(access)::value>, plan.launch,
                      stream, plan);
      });
    });
  });
}

}  // namespace jaxops::resize
