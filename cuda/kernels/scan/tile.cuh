// A block's share of the array, and its way to and from shared memory.
#pragma once

#include "kernels/scan/numbers.cuh"
#include "kernels/scan/plan.h"

namespace jaxops::scan {

template <class In, class T>
class Tile {
  static constexpr int N = kVectorBytes / sizeof(T);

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
    first_column = int64_t{strip} * plan.width.value();
    columns = min(p.inner - first_column, int64_t{plan.width.value()});
    origin_ =
        (line * p.length + (p.reverse ? extent - passed - rows : passed)) * p.inner + first_column;
    lead_ = plan.transfer == Transfer::kRun ? origin_ % N : 0;
  }

  // In memory's order. Vectors have the same alignment here as there.
  __device__ T* staged() const { return reinterpret_cast<T*>(shared_memory()) + lead_; }

  // A barrier must follow.
  __device__ void load() const {
    const In* const input = static_cast<const In*>(plan_.problem.input) + origin_;
    for_each_unit(
        [&](int at, int64_t from) {
          if constexpr (std::is_same_v<In, T>) {
            copy_async<false>(reinterpret_cast<uint4*>(staged() + at), input + from);
          } else {
            const Pack<In, N> flags = load_pack<N>(input + from);
            Pack<T, N> counts;
#pragma unroll
            for (int i = 0; i < N; ++i) counts.at[i] = flags.at[i];
            *reinterpret_cast<Pack<T, N>*>(staged() + at) = counts;
          }
        },
        [&](int at, int64_t from) {
          if constexpr (sizeof(In) >= 4) {
            copy_async<true>(staged() + at, input + from);
          } else {
            staged()[at] = load_pack<1>(input + from).at[0];
          }
        });
    commit_copies();
    await_copies<0>();
  }

  __device__ void store() const {
    T* const output = static_cast<T*>(plan_.problem.output) + origin_;
    for_each_unit(
        [&](int at, int64_t to) {
          store_pack(output + to, bit_cast<Pack<T, N>>(*reinterpret_cast<uint4*>(staged() + at)));
        },
        [&](int at, int64_t to) { output[to] = staged()[at]; });
  }

 private:
  // Each visitor takes an offset into the staged tile and one into the array.
  template <class VisitVector, class VisitElement>
  __device__ void for_each_unit(VisitVector vector, VisitElement element) const {
    const int thread = threadIdx.x, threads = blockDim.x;
    if (plan_.transfer == Transfer::kRun) {
      const int size = rows * columns, head = min(size, (N - lead_) % N);
      const int vectors = (size - head) / N, tail = head + vectors * N;
#pragma unroll 8
      for (int at = head + thread * N; at < tail; at += threads * N) vector(at, at);
      if (thread < head) element(thread, thread);
      if (tail + thread < size) element(tail + thread, tail + thread);
      return;
    }
    // A thread keeps to one column of units, which needs no division in the loop.
    const bool vectors = plan_.transfer == Transfer::kVectors;
    const int row_step = plan_.row_units.divide(threads).quotient;
    const auto [first_row, unit] = plan_.row_units.divide(thread);
    const int column = unit * (vectors ? N : 1);
    if (first_row >= row_step || column >= columns) return;
    const auto down_the_column = [&, first_row = first_row](auto visit) {
      const int64_t inner = plan_.problem.inner;
#pragma unroll 8
      for (int row = first_row; row < rows; row += row_step)
        visit(row * plan_.width.value() + column, row * inner + column);
    };
    vectors ? down_the_column(vector) : down_the_column(element);
  }

  const TilePlan& plan_;
  int64_t origin_;
  int lead_;
};

}  // namespace jaxops::scan
