// For bytes that shrink along two axes, where shrink.cu is bound by its arithmetic. Warps walk down
// on tensor cores, and the block reduces each finished group of rows across.
#include "kernels/resize/thumbnail_across.cuh"

namespace jaxops::resize {

template <bool kRagged>
__global__ void __launch_bounds__(ThumbnailPlan::kMaxThreads)
    thumbnail(const __grid_constant__ ThumbnailPlan plan) {
  const ThumbnailTile tile(plan);
  StepStream<kRagged> stream(plan, tile);
#pragma unroll 1
  for (int i = 0; i < ThumbnailPlan::kStages; ++i) stream.request();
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
    across.write_group(plane, group * ThumbnailPlan::kGroupRows);
    if (++group == tile.groups) {
      ++plane;
      step = group = 0;
    }
  }
  await_copies<0>();
}

cudaError_t launch_thumbnail(const ThumbnailPlan& plan, cudaStream_t stream) {
  return launch(plan.ragged ? thumbnail<true> : thumbnail<false>, plan.launch, stream, plan);
}

}  // namespace jaxops::resize
