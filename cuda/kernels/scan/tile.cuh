// A block's share of the array, and its way to and from shared memory.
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

  // In memory's order.
  __device__ In* staged() const {
    return reinterpret_cast<In*>(shared_memory() + aligned_as(input(), 0));
  }

  // A barrier must follow.
  __device__ void load() const {
    const Problem& p = plan_.problem;
    const char* const begin = static_cast<const char*>(p.input);
    load_rows(trimmed<In>(plan_.loads), rows_of<In>(), input(),
              aligned_as(input(), shared_address(0)),
              {begin, begin + p.lines * p.length * p.inner * sizeof(In)});
    await_copies<0>();
  }

  // For bools, `before_runs` has the count before each thread's run.
  __device__ void store(const Total<T>* before_runs) const {
    const Problem& p = plan_.problem;
    char* const output = static_cast<char*>(p.output) + origin_ * sizeof(T);
    const Results results{*this, staged(), before_runs};
    const Neighbours neighbours{first_column > 0, first_column + columns < p.inner};
    if (plan_.on_vectors)
      return store_rows<sizeof(T)>(trimmed<T>(plan_.stores), rows_of<T>(), output, results,
                                   neighbours);

    // The staged rows are aligned as the input's, and so perhaps not as the result's.
    using Word = Bits<sizeof(T)>;
    const int owned = neighbours.after ? plan_.spacing : columns;
#pragma unroll 1
    for (int i = threadIdx.x; i < rows * plan_.width.value(); i += blockDim.x) {
      const auto [row, column] = plan_.width.divide(i);
      if (column >= owned) continue;
      reinterpret_cast<Word*>(output)[row * p.inner + column] =
          results.template read<Word>((row * plan_.pitch.value() + column) * sizeof(T));
    }
  }

 private:
  // The staged tile, as store_rows reads it.
  struct Results {
    const Tile& tile;
    const In* staged;
    const Total<T>* before_runs;

    template <class Word>
    __device__ Word read(unsigned offset) const {
      constexpr int N = sizeof(Word) / sizeof(T);
      const int place = offset / sizeof(T);
      // A copy, since bit_cast would read shared memory byte by byte.
      const auto word = *reinterpret_cast<const Bits<N * sizeof(In)>*>(staged + place);
      if constexpr (std::is_same_v<In, T>) {
        return word;
      } else {
        const auto values = bit_cast<Pack<In, N>>(word);
        const int first_run = tile.run_of(place);
        Pack<T, N> counts;
#pragma unroll
        for (int i = 0; i < N; ++i) {
          const int run = i > 0 && tile.contiguous() ? tile.run_of(place + i) : first_run + i;
          counts.at[i] = whole_count(values.at[i], before_runs[run]);
        }
        return bit_cast<Word>(counts);
      }
    }
  };

  __device__ bool contiguous() const { return plan_.strips.value() == 1; }

  __device__ const char* input() const {
    return static_cast<const char*>(plan_.problem.input) + origin_ * sizeof(In);
  }

  // The last tile along either axis is smaller than the plan's.
  template <class Element>
  __device__ RowCopy trimmed(RowCopy copy) const {
    copy.rows = contiguous() ? 1 : rows;
    copy.row_bytes = (contiguous() ? rows : 1) * columns * sizeof(Element);
    return copy;
  }

  template <class Element>
  __device__ StridedRows rows_of() const {
    constexpr int kBytes = sizeof(Element);
    return {plan_.problem.inner * kBytes, plan_.pitch.value() * kBytes};
  }

  __device__ int run_of(int place) const {
    const auto [row, column] = plan_.pitch.divide(place);
    const int group = plan_.run_rows.divide(plan_.problem.reverse ? rows - 1 - row : row).quotient;
    return group * plan_.width.value() + column;
  }

  __device__ static T whole_count(uint8_t within_run, T before_run) {
    return within_run + (within_run < kRestarted ? before_run : T{0} - kRestarted);
  }

  const TilePlan& plan_;
  int64_t origin_;
};

}  // namespace jaxops::scan
