// For transposes, interleaving and misaligned rows. A block loads a tile in whole vectors,
// rearranges it element by element within shared memory, and stores it in whole vectors.
#include "common/row_copy.cuh"
#include "kernels/copy/tile_plan.h"

namespace jaxops::copy {

template <class T>
__global__ void __launch_bounds__(kTileThreads) copy_tile(const __grid_constant__ TilePlan plan) {
  Offsets origin{-plan.from.corner, 0};
  Neighbours neighbours;
#pragma unroll 1
  for (int d = 0, rest = blockIdx.x; d < plan.grid_rank; ++d) {
    const GridAxis& axis = plan.grid[d];
    const auto [above, tile] = axis.tiles.divide(rest);
    const int start = min(tile * axis.spacing, axis.last_start);
    if (axis.overlaps) neighbours = {start > 0, start < axis.last_start};
    origin.from += start * axis.stride.from;
    origin.to += start * axis.stride.to;
    rest = above;
  }
  const char* const source = plan.source + origin.from;
  char* const target = plan.target + origin.to;

  const uint32_t loaded = aligned_as(source, shared_address(plan.from.shared_start));
  const uint32_t stored = aligned_as(target, shared_address(plan.to.shared_start));
  load_rows(plan.from.copy, plan.from.rows, source, loaded, {plan.source_begin, plan.source_end});

  const char* const from = at_shared<char>(loaded + plan.from.corner_in_shared);
  char* const to = at_shared<char>(stored + plan.to.corner_in_shared);
  Offsets item = plan.items(threadIdx.x);
  await_copies<0>();
  __syncthreads();
#pragma unroll 1
  for (int i = threadIdx.x; i < plan.items.size;) {
#pragma unroll 1
    for (int s = 0; s < plan.step_count; s += kStepGroup) {
      T values[kStepGroup];
#pragma unroll
      for (int k = 0; k < kStepGroup; ++k)
        values[k] = *reinterpret_cast<const T*>(from + item.from + plan.steps[s + k].from);
#pragma unroll
      for (int k = 0; k < kStepGroup; ++k)
        *reinterpret_cast<T*>(to + item.to + plan.steps[s + k].to) = values[k];
    }
    if ((i += kTileThreads) < plan.items.size) item = plan.items(i);
  }
  __syncthreads();

  store_rows<sizeof(T)>(plan.to.copy, plan.to.rows, target, stored, neighbours);
}

cudaError_t launch_tile(TilePlan plan, const Problem& problem, cudaStream_t stream) {
  plan.source = problem.source;
  plan.target = problem.target;
  plan.source_begin = problem.source_begin;
  plan.source_end = problem.source_end;
  return with_bits<1, 2, 4, 8, 16>(problem.element_bytes, [&](auto type) {
    return launch(copy_tile<typename decltype(type)::type>, plan.launch, stream, plan);
  });
}

}  // namespace jaxops::copy
