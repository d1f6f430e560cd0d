// For bytes that shrink along two axes, where downsample.cu is bound by its arithmetic. Warps walk
// down on tensor cores, and the block reduces each finished group of rows across.
#include "kernels/resize/downsample_u8/across.cuh"

namespace jaxops::resize {

template <bool kRagged>
__global__ void __launch_bounds__(DownsampleU8Plan::kMaxThreads)
    downsample_u8(const __grid_constant__ DownsampleU8Plan plan) {
  const DownsampleU8Tile tile(plan);
  StepStream<kRagged> stream(plan, tile);
#pragma unroll 1
  for (int i = 0; i < DownsampleU8Plan::kStages; ++i) stream.request();
  const DownWeights down(plan, tile);
  const AcrossPass across(plan, tile);
  __syncthreads();
  down.fill(tile);
  __syncthreads();

  DownSums sums(plan);
#pragma unroll 1
  for (int plane = 0, step = 0, group = 0; plane < tile.planes;) {
    const StepVisits visits = down.steps()[step];
    if (group <= visits.last_group) {
      stream.await_oldest();
      sums.add(stream, step + group);
      __syncwarp();
      if (group == visits.last_group) stream.request();
    }
    if (group >= visits.next_group) {
      ++step;
      continue;
    }
    __syncthreads();  // The previous group has been read.
    sums.finish_group();
    __syncthreads();
    across.write_group(plane, group * DownsampleU8Plan::kGroupRows);
    if (++group == tile.groups) {
      ++plane;
      step = group = 0;
    }
  }
  await_copies<0>();
}

cudaError_t launch_downsample_u8(const DownsampleU8Plan& plan, cudaStream_t stream) {
  return launch(plan.ragged ? downsample_u8<true> : downsample_u8<false>, plan.launch, stream,
                plan);
}

}  // namespace jaxops::resize
