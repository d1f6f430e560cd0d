// Sums a term of each row along the lines, for an operator with kSumsLines. Each tile of a line
// writes a row of its own, so the order of the additions is fixed.
#pragma once

#include "kernels/scan/operators.cuh"
#include "kernels/scan/span.cuh"
#include "kernels/scan/tile.cuh"

namespace jaxops::scan {

// Those of one thread's run.
template <class Number>
class LineSums {
 public:
  __device__ LineSums(const TilePlan& plan, const Tile& tile, int group, int column)
      : plan_(plan), tile_(tile), group_(group), column_(column) {}

  // In a tile without carries, a thread may take several columns in turn.
  __device__ void start(int column) {
    column_ = column;
    ended_ = 0;
  }

  __device__ void add(Number term, bool ends_line) {
    open_ = open_ + term;
    if (!ends_line) return;
    if (ended_ > 0 || !plan_.has_carries()) {
      sum_of_line(ended_) = open_;
    } else {
      first_ = open_;
    }
    open_ = 0;
    ++ended_;
  }

  // The whole block calls this. The first line of a run may have begun in earlier runs.
  __device__ void join_runs() const {
    const int groups = plan_.groups.value();
    const SpanTree<Add<Number>> runs(plan_, group_, column_);
    const auto total = runs.scan({open_, ended_ > 0}, groups);
    if (ended_ > 0) sum_of_line(0) = runs.before(groups).state + first_;
    if (group_ == 0 && column_ < tile_.columns && !total.is_cut) sum_of_line(0) = total.state;
  }

 private:
  // Of the run's n-th line, in the direction of the scan.
  __device__ Number& sum_of_line(int n) const {
    const Problem& p = plan_.problem;
    const int passed = plan_.length.divide(group_ * plan_.run_rows.value()).quotient + n;
    const int last = plan_.length.divide(tile_.rows - 1).quotient;
    const int64_t line = tile_.line + (p.reverse ? last - passed : passed);
    const int64_t row = line * p.sum_rows + tile_.index;
    return static_cast<Number*>(p.sums)[row * p.inner + tile_.first_column + column_];
  }

  const TilePlan& plan_;
  const Tile& tile_;
  const int group_;
  int column_;
  int ended_ = 0;     // Lines that ended in the run.
  Number first_ = 0;  // The run's part of the first of them.
  Number open_ = 0;   // Of the rows after the last.
};

}  // namespace jaxops::scan
