// For transposes, interleaving and misaligned rows. A block loads a tile in whole vectors,
// rearranges it element by element within shared memory, and stores it in whole vectors.
#include <climits>

#include "common/elements.cuh"
#include "kernels/copy/locate.cuh"
#include "kernels/copy/tile_plan.h"

namespace jaxops::copy {
namespace {

// Calls visit(offset from the tile's lowest address, shared address, offset from the row's start)
// for the vectors of each row, from the last multiple of kAlignment before it.
template <int kAlignment, class Visit>
__device__ inline void for_vectors(const Side& side, const void* corner, Visit visit) {
  const int count = side.rows.size * side.row_vectors.value();
  const int lead = reinterpret_cast<uintptr_t>(corner) % kAlignment;
  char* const shared = shared_memory() + side.shared_start + lead % kVectorBytes;
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += kTileThreads) {
    const auto [row, vector] = side.row_vectors.divide(i);
    const Offsets start = locate(side.rows, row);
    const int in_row = vector * kVectorBytes - ((start.from + lead) & (kAlignment - 1));
    if (in_row < side.row_bytes) visit(start.from + in_row, shared + start.to + in_row, in_row);
  }
}

// Bytes `first` up to `end` of a vector, in pieces that grow and then shrink.
template <int kBytes>
__device__ inline void store_part(char* target, const char* shared, int& first, int end) {
  if constexpr (kBytes < kVectorBytes) {
    const auto store = [&] {
      using Word = Bits<kBytes>;
      __stcs(reinterpret_cast<Word*>(target + first),
             *reinterpret_cast<const Word*>(shared + first));
      first += kBytes;
    };
    if (first & kBytes && first + kBytes <= end) store();
    store_part<2 * kBytes>(target, shared, first, end);
    if (first + kBytes <= end) store();
  }
}

__device__ inline int lead_of(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % kVectorBytes;
}

}  // namespace

template <class T>
__global__ void __launch_bounds__(kTileThreads) copy_tile(const __grid_constant__ TilePlan plan) {
  Offsets origin{-plan.from.corner, 0};
  bool follows = false, is_followed = false;  // Another tile has the rows' first or last sector.
#pragma unroll 1
  for (int d = 0, rest = blockIdx.x; d < plan.grid_rank; ++d) {
    const GridAxis& axis = plan.grid[d];
    const auto [above, tile] = axis.tiles.divide(rest);
    const int start = min(tile * axis.spacing, axis.last_start);
    if (axis.overlaps) follows = start > 0, is_followed = start < axis.last_start;
    origin.from += start * axis.stride.from;
    origin.to += start * axis.stride.to;
    rest = above;
  }
  const char* const source = plan.source + origin.from;
  char* const target = plan.target + origin.to;

  const int lowest = max(plan.source_begin - source, ptrdiff_t{-kVectorBytes});
  const int end = min(plan.source_end - source, ptrdiff_t{INT_MAX});
  for_vectors<kVectorBytes>(plan.from, source, [&](int offset, char* shared, int) {
    if (offset >= lowest && offset <= end - kVectorBytes) {
      copy_async<false>(reinterpret_cast<uint4*>(shared), source + offset);
      return;
    }
#pragma unroll 1
    for (int i = max(offset, lowest); i < min(offset + kVectorBytes, end); ++i)
      shared[i - offset] = source[i];
  });
  commit_copies();

  const char* const from =
      shared_memory() + plan.from.shared_start + lead_of(source) + plan.from.corner_in_shared;
  char* const to = shared_memory() + plan.to.shared_start + lead_of(target);
  Offsets item = locate(plan.items, threadIdx.x);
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
    if ((i += kTileThreads) < plan.items.size) item = locate(plan.items, i);
  }
  __syncthreads();

  for_vectors<kSectorBytes>(plan.to, target, [&](int offset, const char* shared, int in_row) {
    const int sector = in_row - ((reinterpret_cast<uintptr_t>(target) + offset) & kVectorBytes);
    if ((follows && sector < 0) || (is_followed && sector + kSectorBytes > plan.to.row_bytes))
      return;
    const int left = plan.to.row_bytes - in_row;
    if (in_row >= 0 && left >= kVectorBytes) {
      __stcs(reinterpret_cast<uint4*>(target + offset), *reinterpret_cast<const uint4*>(shared));
    } else {
      int first = max(0, -in_row);
      store_part<sizeof(T)>(target + offset, shared, first, min(left, kVectorBytes));
    }
  });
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
