// For a walk in which an input feeds few outputs, such as a downsample or an upsample's gradient.
// A thread adds each input slice to the outputs that it feeds. The passes take each finished group.
#include "kernels/resize/separable_tile/walk.cuh"
#include "kernels/resize/shared/instantiate.cuh"

namespace jaxops::resize {

// Takes the walk's groups through the passes, and stages the first `slices` of the result.
template <class T>
__device__ inline void finish_group(const TilePlan& plan, uint32_t target, int slices) {
  const auto groups_of = [](const TilePass& pass) {
    return [&pass](uint32_t address) { return *at_shared<SliceGroup<T>>(pass.swizzle(address)); };
  };
  uint32_t source = shared_address(plan.walked_start);
  if (plan.has_first_pass) {
    const uint32_t between = shared_address(plan.between_start);
    run_pass<T>(plan.first_pass, source, groups_of(plan.first_pass),
                [&](int at, const SliceGroup<T>& group) {
                  *at_shared<SliceGroup<T>>(plan.last_pass.swizzle(between + at)) = group;
                });
    __syncthreads();
    source = between;
  }
  with_staged_type<T>(plan.epilogue, [&](auto staged) {
    run_pass<T>(plan.last_pass, source, groups_of(plan.last_pass),
                [&](int at, const SliceGroup<T>& group) {
                  stage<typename decltype(staged)::type, kGroupSlices<T>>(
                      group.at, slices, [&](int s) { return target + at + s * plan.to.pitch; });
                });
  });
}

template <class T, int kWindow>
__global__ void __launch_bounds__(kMaxTileThreads, resident_tile_blocks(kWindow))
    tile_down(const __grid_constant__ TilePlan plan) {
  using W = Sum<T>;
  constexpr int N = kGroupSlices<T>;
  const Origin origin(plan);
  ChunkLoader loader(plan, origin);
  ChunkStorer<T> storer(plan, origin);
  const TileAxis& axis = plan.walked;
  Steps<T, kWindow> steps(plan, {axis.transposed, origin.walk.input, axis.inputs,
                                 origin.walk.output, axis.outputs, 0, 0, plan.from.slices, false});
  if (plan.has_first_pass) list_columns(plan.first_pass, origin.first_pass);
  list_columns(plan.last_pass, origin.last_pass);

  // Neighbouring threads take neighbouring columns, which keeps them on different banks. Threads
  // past the last column repeat it.
  const Swizzle& swizzle = (plan.has_first_pass ? plan.first_pass : plan.last_pass).swizzle;
  uint32_t columns[N], groups[N];
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const int index = threadIdx.x + i * blockDim.x;
    columns[i] = pinned(plan.walked_columns(min(index, plan.walked_columns.size - 1)).from);
    groups[i] = swizzle(shared_address(plan.walked_start + index * kVectorBytes));
  }

#pragma unroll 1
  for (int walk = 0; walk < plan.walks; ++walk) {
    W window[kWindow - 1 + N][N] = {};  // [slice][column]
    uint32_t source = loader.next();
    const auto spread = [&](int s, const W* weights) {
      W values[N];
#pragma unroll
      for (int i = 0; i < N; ++i) values[i] = as_sum(*at_shared<T>(source + columns[i]));
      source += plan.from.pitch;
#pragma unroll
      for (int k = 0; k < kWindow; ++k) {
        if (k < kLanczos3Taps || axis.transposed.width > kLanczos3Taps)
          add_tap<T, N>(window[s + k], weights[k], values);
      }
    };
    steps.restart();
#pragma unroll 1
    for (int slice = 0, staged = 0; slice < axis.outputs; slice += N) {
#pragma unroll 1
      while (steps.take_due(slice, spread), steps.chunk_ended()) source = loader.next();
#pragma unroll
      for (int i = 0; i < N; ++i) {
        SliceGroup<T> group;
#pragma unroll
        for (int s = 0; s < N; ++s) group.at[s] = window[s][i];
        *at_shared<SliceGroup<T>>(groups[i]) = group;
#pragma unroll
        for (int k = 0; k < kWindow - 1 + N; ++k)
          window[k][i] = k < kWindow - 1 ? window[k + N][i] : 0;
      }
      __syncthreads();
      finish_group<T>(plan, storer.address() + staged * plan.to.pitch, axis.outputs - slice);
      __syncthreads();
      if ((staged += N) >= plan.to.slices || slice + N >= axis.outputs) {
        storer.store(walk + 1 == plan.walks);
        staged = 0;
      }
    }
  }
  await_copies<0>();
}

cudaError_t launch_tile_down(const TilePlan& plan, cudaStream_t stream) {
  return with_number(plan.element, [&](auto type) {
    return with_constant<2, 4, kMaxWindow>(plan.window, [&](auto window) {
      using T = typename decltype(type)::type;
      return launch(tile_down<T, decltype(window)::value>, plan.launch, stream, plan);
    });
  });
}

}  // namespace jaxops::resize
