// Resizes one axis with taps that it computes. A block stages a piece of a few lines, works from
// shared memory to shared memory with neighbouring threads on neighbouring elements, and stores
// whole vectors.
#include "kernels/resize/long_axis/edges.cuh"
#include "kernels/resize/long_axis/gather.cuh"
#include "kernels/resize/long_axis/interpolate.cuh"
#include "kernels/resize/long_axis/spread.cuh"
#include "kernels/resize/shared/instantiate.cuh"

namespace jaxops::resize::long_axis {

// Works out what the nodes need while the tile is still on its way.
template <class T, int kTaps>
__device__ inline void resize_tile(const LongAxisPlan& plan, const Tile& tile) {
  const Range nodes = plan.spreads ? tile.targets : tile.sources;
  if (plan.has_node_words) {
    if constexpr (kTaps > 1) {
      find_gains<Sum<T>, kTaps>(plan, nodes, reinterpret_cast<Sum<T>*>(shared_memory()));
    } else {
#pragma unroll 1
      for (int i = threadIdx.x; i <= nodes.end - nodes.begin; i += kThreads)
        reinterpret_cast<int*>(shared_memory())[i] = plan.grid.first_in(1, nodes.begin + i).whole;
    }
  }
  await_copies<0>();
  __syncthreads();

  if (!plan.spreads) return interpolate<T, kTaps>(plan, tile);
  const auto sum_points = [&](auto repeats) {
    if constexpr (kTaps > 1) {
      if (plan.gathered_taps) return gather<T, kTaps, decltype(repeats)::value>(plan, tile);
    }
    spread<T, kTaps, decltype(repeats)::value>(plan, tile);
  };
  if constexpr (shares_sums(sizeof(T))) {
    if (plan.tile_lines * plan.channel_repeats > 1)
      return sum_points(std::integral_constant<int, kHeld>{});
  }
  sum_points(std::integral_constant<int, 1>{});
}

// Zero leaves it to the compiler. On float32, that saves registers for more blocks than shared
// memory has room for, which costs up to 4 points.
template <class T>
constexpr int kFewestBlocks = sizeof(T) == 4 ? 1 : 0;

// One kernel serves all filters and directions, which share most of its code.
template <class T>
__global__ void __launch_bounds__(kThreads, kFewestBlocks<T>)
    long_axis(const __grid_constant__ LongAxisPlan plan) {
  const int block = static_cast<int>(blockIdx.x) - plan.edge_blocks;
  if (block < 0) return resize_edge<T>(plan);

  const Tile tile = tile_of<T>(plan, block);
  request_sources(plan, tile);
  with_target_rows(plan, tile,
                   [&](auto rows) { prefetch_addends<T>(plan.problem.epilogue, rows); });
  const int taps = plan.problem.sampling.taps;
  if (taps == 1) {
    resize_tile<T, 1>(plan, tile);
  } else if (taps == 2) {
    resize_tile<T, 2>(plan, tile);
  } else {
    resize_tile<T, 4>(plan, tile);
  }
  __syncthreads();
  with_target_rows(plan, tile,
                   [&](auto rows) { store_staged_rows<T>(plan.problem.epilogue, rows); });
}

cudaError_t launch_long_axis(const LongAxisPlan& plan, cudaStream_t stream) {
  const Problem& problem = plan.problem;
  // Any kernel moves bits of its size.
  constexpr Element kOfSize[] = {Element::kUint8, Element::kBfloat16, Element::kFloat32,
                                 Element::kFloat64};
  const bool bits = problem.element == Element::kBits;
  const Element element = bits ? kOfSize[__builtin_ctz(problem.element_bytes)] : problem.element;
  return with_number(element, [&](auto type) {
    return launch(long_axis<typename decltype(type)::type>, plan.launch, stream, plan);
  });
}

}  // namespace jaxops::resize::long_axis
