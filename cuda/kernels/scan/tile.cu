// For all that walk.cu leaves. A block stages a tile in shared memory; each thread sums a run of
// rows in one column; the block scans those sums and looks back; each thread scans its run.
#include "kernels/scan/look_back.cuh"

namespace jaxops::scan {

// Calls visit(first, count) over a run: a constant count where it can, so that loads go together.
template <class T, class Visit>
__device__ inline void in_batches(T* element, int step, int count, Visit visit) {
  constexpr int kBatch = 8;
#pragma unroll 1
  for (; count >= kBatch; count -= kBatch, element += kBatch * step)
    visit(element, std::integral_constant<int, kBatch>{});
#pragma unroll 1
  for (; count > 0; --count, element += step) visit(element, std::integral_constant<int, 1>{});
}

// With kRestarts it leaves out the first `skipped` rows, but reads them: starting later would
// conflict on banks.
template <bool kRestarts, class T>
__device__ inline Total<T> sum_run(T* run, int step, int count, int skipped) {
  Total<T> sum = 0;
  in_batches(run, step, count, [&](T* first, auto size) {
#pragma unroll
    for (int i = 0; i < size; ++i) {
      const auto value = static_cast<Total<T>>(first[i * step]);
      sum += kRestarts && i < skipped ? 0 : value;
    }
    skipped -= size;
  });
  return sum;
}

// In place. With kRestarts the sum starts again from kAfresh after `remaining` rows, and every
// `segment` after.
template <bool kRestarts, int kAfresh, class T>
__device__ inline void scan_run(T* run, int step, int count, Total<T> before, bool exclusive,
                                int remaining, int segment) {
  // Floats are kept apart from `before`, so that the small terms are not each rounded to its size.
  Total<T> within = 0;
  if constexpr (std::is_integral_v<T>) within = before, before = 0;
  in_batches(run, step, count, [&](T* first, auto size) {
    T values[decltype(size)::value];
#pragma unroll
    for (int i = 0; i < size; ++i) values[i] = first[i * step];
#pragma unroll
    for (int i = 0; i < size; ++i) {
      const Total<T> earlier = within;
      within += static_cast<Total<T>>(values[i]);
      first[i * step] = static_cast<T>(before + (exclusive ? earlier : within));
      if (kRestarts && --remaining == 0) {
        remaining = segment;
        before = 0, within = kAfresh;
      }
    }
  });
}

// Tiles that look back are numbered in the order in which their blocks start, so that a block never
// waits for one that the GPU has no room to start.
__device__ inline int tile_number(const TilePlan& plan, int* shared) {
  if (plan.tiles_per_line == 1) return blockIdx.x;
  if (threadIdx.x == 0) *shared = atomicAdd(static_cast<int*>(plan.problem.scratch), 1) + 1;
  __syncthreads();
  return *shared;
}

template <class In, class T>
__global__ void __launch_bounds__(kMaxTileThreads, sizeof(T) == 8 ? 2 : 3)
    scan_tile(const __grid_constant__ TilePlan plan) {
  using S = Total<T>;
  const Problem& p = plan.problem;
  S* sums = reinterpret_cast<S*>(shared_memory() + plan.sums_offset);
  S* spare = sums + blockDim.x;
  S* const before_tile = spare + blockDim.x;

  const Tile<In, T> tile(plan, tile_number(plan, reinterpret_cast<int*>(sums)));
  tile.load();

  const int thread = threadIdx.x, width = plan.width.value(), segment = plan.segment.value();
  const auto [group, column] = plan.width.divide(thread);
  const bool active = column < tile.columns && group < plan.groups;
  const int run_rows = plan.run_rows.value(), first_row = group * run_rows;
  const int count = active ? max(0, min(run_rows, tile.rows - first_row)) : 0;
  const int pitch = plan.pitch.value(), step = p.reverse ? -pitch : pitch;
  In* const run =
      tile.staged() + (p.reverse ? tile.rows - 1 - first_row : first_row) * pitch + column;
  // Only the rows since the last restart carry over into the next run.
  const bool restarts = plan.lines_per_tile > 1;
  const int carried_rows = plan.segment.divide(first_row + count).remainder;
  __syncthreads();

  S sum = restarts ? sum_run<true>(run, step, count, count - carried_rows)
                   : sum_run<false>(run, step, count, 0);
  // Rows past the tile's end count as zeros, so that the last group ends up with the tile's sum.
  const int reach =
      restarts ? plan.run_rows.divide(carried_rows + run_rows - 1).quotient : group + 1;
  const int longest_reach = restarts ? plan.run_rows.divide(segment).quotient + 1 : plan.groups;
  sums[thread] = sum;
  __syncthreads();
#pragma unroll 1
  for (int distance = 1; distance < longest_reach; distance *= 2) {
    if (active && distance < reach) sum += sums[thread - distance * width];
    spare[thread] = sum;
    S* const written = spare;
    spare = sums;
    sums = written;
    __syncthreads();
  }
  S before = active && group > 0 ? sums[thread - width] : 0;

  if (plan.tiles_per_line > 1) {
    LookBack<T> look_back(plan, tile.line, tile.index, active ? tile.first_column + column : -1,
                          spare);
    const S earlier = look_back.exchange(group, sums[(plan.groups - 1) * width + column]);
    if (group == 0) before_tile[column] = earlier;
    __syncthreads();
    before += before_tile[column];
  }

  constexpr bool kCounts = !std::is_same_v<In, T>;
  if constexpr (kCounts) spare[thread] = before, before = 0;
  if (restarts) {
    const int remaining = segment - plan.segment.divide(first_row).remainder;
    scan_run<true, kCounts ? kRestarted : 0>(run, step, count, before, p.exclusive, remaining,
                                             segment);
  } else {
    scan_run<false, 0>(run, step, count, before, p.exclusive, 0, 0);
  }
  __syncthreads();
  tile.store(spare);
}

cudaError_t launch_tile(const TilePlan& plan, cudaStream_t stream) {
  return with_types(plan.problem, [&](auto input_type, auto result_type) {
    using In = typename decltype(input_type)::type;
    using T = typename decltype(result_type)::type;
    return launch(scan_tile<In, T>, plan.launch, stream, plan);
  });
}

}  // namespace jaxops::scan
