// A block's share of the array, and its way to and from shared memory. With load_rows and
// store_rows, 16-bit scans spill registers and lose up to 14 points of the limit on an H100.
#pragma once

#include "common/row_copy.cuh"
#include "kernels/scan/numbers.cuh"
#include "kernels/scan/plan.h"

namespace jaxops::scan {

// Bools stay bytes in shared memory, so that more are under way while blocks wait for each other. A
// byte then holds the count within its run, plus this if the line began within that run.
constexpr int kRestarted = 128;

template <class In, class T>
class Tile {
 public:
  int64_t line;
  int index;  // Along the line, in the direction of the scan.
  int rows, columns;
  int64_t first_column;

  __device__ Tile(const TilePlan& plan, int number) : plan_(plan) {
    const Problem& p = plan.problem;
    const auto [rest, strip] = plan.strips.divide(number);
    const auto [along, line_group] = plan.lines.divide(rest);
    line = int64_t{line_group} * plan.lines_per_tile;
    index = along;
    const int64_t passed = int64_t{index} * plan.rows;
    const int64_t extent = min(p.lines - line, int64_t{plan.lines_per_tile}) * p.length;
    rows = min(extent - passed, int64_t{plan.rows});
    first_column = int64_t{strip} * plan.spacing;
    columns = min(p.inner - first_column, int64_t{plan.width.value()});
    origin_ =
        (line * p.length + (p.reverse ? extent - passed - rows : passed)) * p.inner + first_column;
  }

  // In memory's order. Vectors have the same alignment here as there.
  __device__ In* staged() const {
    return reinterpret_cast<In*>(shared_memory()) + (origin_ & (plan_.loads.alignment - 1));
  }

  // A barrier must follow. Loads run over the ends of rows, but stay within the array.
  __device__ void load() const {
    constexpr int N = kVectorBytes / sizeof(In);
    const Problem& p = plan_.problem;
    const In* const input = static_cast<const In*>(p.input) + origin_;
    const int64_t end = p.lines * p.length * p.inner - origin_;
    for_each_vector<N>(plan_.loads, [&](int place, int64_t at, int) {
      if (plan_.on_vectors && at + N <= end) {
        copy_async(reinterpret_cast<uint4*>(staged() + place), input + at);
        return;
      }
#pragma unroll 1
      for (int i = 0; i < N && at + i < end; ++i) staged()[place + i] = input[at + i];
    });
    commit_copies();
    await_copies<0>();
  }

  // For bools, `before_runs` has the count before each thread's run.
  __device__ void store(const Total<T>* before_runs) const {
    constexpr int N = kVectorBytes / sizeof(T), kSector = kSectorBytes / sizeof(T);
    T* const output = static_cast<T*>(plan_.problem.output) + origin_;
    const bool follows = first_column > 0;
    const bool is_followed = first_column + columns < plan_.problem.inner;
    const int size = contiguous() ? rows * columns : columns;
    for_each_vector<N>(plan_.stores, [&](int place, int64_t at, int in_row) {
      // A sector belongs to the strip in which it starts.
      const int sector = in_row - (static_cast<int>(origin_ + at) & (kSector - 1));
      if ((follows && sector < 0) || (is_followed && sector >= plan_.spacing)) return;
      const int first = max(0, -in_row), end = min(N, size - in_row);
      if (plan_.on_vectors && end - first == N) {
        store_streaming(reinterpret_cast<uint4*>(output + at), vector_result(place, before_runs));
      } else if (plan_.on_vectors && sizeof(T) < 4) {
        const int staged_at = reinterpret_cast<char*>(staged() + place) - shared_memory();
        int first_byte = first * sizeof(T);
        store_part<sizeof(T)>(reinterpret_cast<char*>(output + at), shared_address(staged_at),
                              first_byte, end * sizeof(T));
      } else {
#pragma unroll 1
        for (int i = first; i < end; ++i) output[at + i] = element_result(place + i, before_runs);
      }
    });
  }

 private:
  __device__ bool contiguous() const { return plan_.strips.value() == 1; }

  __device__ int run_of(int place) const {
    const auto [row, column] = plan_.pitch.divide(place);
    const int group = plan_.run_rows.divide(plan_.problem.reverse ? rows - 1 - row : row).quotient;
    return group * plan_.width.value() + column;
  }

  __device__ static T whole_count(uint8_t within_run, T before_run) {
    return within_run + (within_run < kRestarted ? before_run : T{0} - kRestarted);
  }

  __device__ T element_result(int place, const Total<T>* before_runs) const {
    if constexpr (std::is_same_v<In, T>) {
      return staged()[place];
    } else {
      return whole_count(staged()[place], before_runs[run_of(place)]);
    }
  }

  __device__ uint4 vector_result(int place, const Total<T>* before_runs) const {
    if constexpr (std::is_same_v<In, T>) {
      return *reinterpret_cast<const uint4*>(staged() + place);
    } else {
      constexpr int N = kVectorBytes / sizeof(T);
      int runs[N] = {run_of(place)};
      if (contiguous()) {
#pragma unroll
        for (int i = 1; i < N; ++i) runs[i] = run_of(place + i);
      } else {
#pragma unroll
        for (int i = 1; i < N; ++i) runs[i] = runs[0] + i;
      }
      const uint32_t counts = *reinterpret_cast<const Bits<N>*>(staged() + place);
      Pack<T, N> results;
#pragma unroll
      for (int i = 0; i < N; ++i)
        results.at[i] = whole_count(counts >> 8 * i, before_runs[runs[i]]);
      return bit_cast<uint4>(results);
    }
  }

  // Calls visit(offset in the staged tile, in the array, in the row) for each aligned group of N
  // elements that the tile touches. A contiguous tile counts as one row.
  template <int N, class Visit>
  __device__ void for_each_vector(const Transfer& transfer, Visit visit) const {
    const int thread = threadIdx.x, threads = blockDim.x, mask = transfer.alignment - 1;
    if (contiguous()) {
      int at = thread * N - (origin_ & mask);
      if (at <= -N) at += threads * N;
#pragma unroll 2
      for (; at < rows * columns; at += threads * N) visit(at, at, at);
      return;
    }
    // A thread keeps to one column of vectors, which needs no division in the loop.
    const int row_step = transfer.row_vectors.divide(threads).quotient;
    const auto [first_row, vector] = transfer.row_vectors.divide(thread);
    if (first_row >= row_step) return;
#pragma unroll 2
    for (int row = first_row; row < rows; row += row_step) {
      const int64_t start = row * plan_.problem.inner;
      const int in_row = vector * N - ((origin_ + start) & mask);
      if (in_row > -N && in_row < columns)
        visit(row * plan_.pitch.value() + in_row, start + in_row, in_row);
    }
  }

  const TilePlan& plan_;
  int64_t origin_;
};

}  // namespace jaxops::scan
