// Bools stay bytes in shared memory, so that more are under way while blocks wait for each other. A
// byte then holds the count within its run, and is widened on its way out.
#pragma once

#include "kernels/scan/tile.cuh"

namespace jaxops::scan {

// Added to a byte whose segment began within its run.
constexpr int kRestarted = 128;

// `before_runs` has the count before each thread's run.
template <class T>
__device__ inline void store_counts(const TilePlan& plan, const Tile& tile, const T* before_runs) {
  constexpr int kBytes = sizeof(T), N = kVectorBytes / kBytes;
  const Problem& p = plan.problem;
  const char* const staged = shared_memory() + tile.corners[0];
  const int last_row = tile.rows - 1;
  const auto group_of = [&](int row) {
    return plan.run_rows.divide(p.reverse ? last_row - row : row).quotient;
  };
  const auto run_of = [&](int place) {
    const auto [row, column] = plan.count_pitch.divide(place);
    return group_of(row) * plan.width.value() + column;
  };
  // A tile with more runs than threads has no carries, so any thread's will do.
  const int last_thread = blockDim.x - 1;
  const auto whole_count = [&](uint8_t within_run, int run) {
    const T before_run = before_runs[min(run, last_thread)];
    return within_run + (within_run < kRestarted ? before_run : T{0} - kRestarted);
  };
  // The columns of a strip's row have neighbouring runs.
  const auto vector_at = [&](int place, int run_in_strip) {
    int runs[N];
    if (p.inner == 1) {
#pragma unroll
      for (int i = 0; i < N; ++i) runs[i] = group_of(place + i);
    } else if (plan.strips.value() == 1) {
#pragma unroll
      for (int i = 0; i < N; ++i) runs[i] = run_of(place + i);
    } else {
#pragma unroll
      for (int i = 0; i < N; ++i) runs[i] = run_in_strip + i;
    }
    const uint32_t bytes = *reinterpret_cast<const Bits<N>*>(staged + place);
    Pack<T, N> counts;
#pragma unroll
    for (int i = 0; i < N; ++i) counts.at[i] = whole_count(bytes >> 8 * i, runs[i]);
    return counts;
  };

  const RowCopy copy = tile.copy(plan, 0, plan.stores, kBytes);
  const Neighbours neighbours = tile.neighbours;
  const int turn = copy.row_threads.value() * N, columns = copy.row_bytes / kBytes;
  char* const output = static_cast<char*>(p.results[0]) + tile.origin;
  const StridedRows rows{p.inner * kBytes, plan.staged[0].pitch};
  for_first_vectors(copy, output, rows, [&](auto row, int first_byte) {
    constexpr int kSector = kSectorBytes / kBytes;
    T* const start = reinterpret_cast<T*>(output + row.from);
    const int in_sector = reinterpret_cast<uintptr_t>(start) / kBytes % kSector;
    const int begin = neighbours.before ? -in_sector & (kSector - 1) : 0;
    const int end = columns - (neighbours.after ? (in_sector + columns) % kSector : 0);
    const int first_run = run_of(row.to);
#pragma unroll 1
    for (int at = first_byte / kBytes; at < end; at += turn) {
      if (!plan.staged[0].is_gathered && at >= begin && at + N <= end) {
        store_pack(start + at, vector_at(row.to + at, first_run + at));
        continue;
      }
#pragma unroll 1
      for (int i = max(at, begin); i < min(at + N, end); ++i)
        start[i] = whole_count(staged[row.to + i], run_of(row.to + i));
    }
  });
}

}  // namespace jaxops::scan
