// A thread's run: some rows of one column of the staged tile.
#pragma once

#include "kernels/scan/counts.cuh"
#include "kernels/scan/line_sums.cuh"
#include "kernels/scan/span.cuh"

namespace jaxops::scan {

// Whether any of these bytes of shared memory is set. There is at least one.
__device__ inline bool any_set(int begin, int end) {
  const auto word_at = [](int at) { return *reinterpret_cast<uint32_t*>(shared_memory() + at); };
  uint32_t earlier = 0, last = word_at(begin & ~3) & ~0u << 8 * (begin & 3);
#pragma unroll 4
  for (int at = (begin & ~3) + 4; at < end; at += 4) {
    earlier |= last;
    last = word_at(at);
  }
  return earlier | last << 8 * (-end & 3);
}

// Whether the group's runs may have an end that matters to the operator.
template <class Op>
__device__ inline bool may_restart(const TilePlan& plan, const Tile& tile, int group) {
  // Only a gradient has to know of a line's end that no row follows.
  if (!plan.restarts && !Op::kIsGradient) return false;
  const int first_row = group * plan.run_rows.value();
  const int rows = min(plan.run_rows.value(), tile.rows - first_row);
  if (rows <= 0) return false;
  if (tile.to_line_end - plan.length.divide(first_row).remainder < rows) return true;
  if (!plan.problem.resets) return false;
  if (plan.staged[Op::kInputs].pitch > 1) return true;
  const int begin =
      tile.corners[Op::kInputs] + (plan.problem.reverse ? tile.rows - first_row - rows : first_row);
  return any_set(begin, begin + rows);
}

// With kRestarts, lines and segments may end within the run.
template <class Op, bool kRestarts>
class Run {
  using In = typename Op::Input;
  using Number = Wide<typename Op::Result>;
  using State = typename Op::State;
  static constexpr int kInputs = Op::kInputs;
  static constexpr bool kCounts = !std::is_same_v<In, typename Op::Result>;
  // Whether the second input may be broadcast, or come in the type that is computed in. It cannot
  // where a result overwrites it.
  static constexpr bool kHasFreeFactor = kInputs > 1 && Op::kResults == 1;
  // The rows whose loads go together, as registers allow.
  static constexpr int kBatch = sizeof(State) > 8 ? 2 : kInputs > 2 ? 4 : kLongestBatch;

 public:
  // `first_row` counts in the direction of the scan.
  __device__ Run(const TilePlan& plan, const Tile& tile, int first_row, int rows, int column)
      : plan_(plan), op_(plan.problem), rows_(rows) {
    const Problem& p = plan.problem;
    const int row = p.reverse ? tile.rows - 1 - first_row : first_row;
    const int line = plan.length.divide(max(row, 0)).quotient;
#pragma unroll
    for (int k = 0; k < kInputs + kRestarts; ++k) {
      const Staging& staged = plan.staged[k];
      const int own = k < Op::kResults
                          ? column * sizeof(In)
                          : staged.sharing.divide(column).quotient * staged.element_bytes.value();
      at_[k] =
          shared_memory() + tile.corners[k] + (steps_by_line(k) ? line : row) * staged.pitch + own;
    }
    to_line_end_ = tile.to_line_end - plan.length.divide(first_row).remainder;
    if constexpr (Op::kTakesInitial) {
      line_ = tile.line + line;
      column_ = tile.first_column + column;
    }
  }

  // The state before the first row of the present line.
  __device__ State line_start() const {
    if constexpr (Op::kTakesInitial) return Op::start(initial());
    return Op::identity();
  }

  __device__ Span<Op> reduce(bool starts_line) {
    Span<Op> span{starts_line ? line_start() : Op::identity()};
    for_each_row([&](Number* row, int, Ends ends) {
      span.state = Op::combine(span.state, op_.read(row));
      if (ends.segment) span = {Op::identity(), true};
      next_line(ends, span.state);
    });
    return span;
  }

  // Overwrites the inputs with the results.
  __device__ void scan(State carry, LineSums<Number>& sums) {
    const bool exclusive = kInputs == 1 && plan_.problem.exclusive;
    State state = Op::kAddsCarryLast || kCounts ? Op::identity() : carry;
    for_each_row([&](Number* row, int i, Ends ends) {
      const State before = state;
      state = Op::combine(before, op_.read(row));
      if constexpr (Op::kIsGradient) {
        // The last input is read a row ahead, and a segment has none past its end.
        if (ends.segment) {
          row[kInputs - 1] = Op::kTakesInitial && ends.before_initial ? initial() : 0;
          if constexpr (Op::kSumsBundles) element<In>(kInputs - 1, i) = static_cast<In>(Number(0));
        }
        op_.results(before, row);
        if constexpr (Op::kSumsLines) sums.add(row[Op::kResults], ends.line);
      } else {
        const State chosen = exclusive ? before : state;
        row[0] = op_.result(Op::kAddsCarryLast ? Op::combine(carry, chosen) : chosen);
      }
#pragma unroll
      for (int k = 0; k < Op::kResults; ++k) element<In>(k, i) = static_cast<In>(row[k]);
      if (ends.segment) {
        carry = state = Op::identity();
        if constexpr (kCounts) state = kRestarted;
      }
      next_line(ends, state);
    });
  }

 private:
  // What a row is the last of. A line's end is also a segment's.
  struct Ends {
    bool segment, line;
    bool before_initial;  // A line's end at which there may be an initial state to load.
  };

  __device__ int steps(int k, int rows) const { return rows ? plan_.staged[k].steps[rows] : 0; }

  __device__ bool steps_by_line(int k) const {
    return kHasFreeFactor && k == 1 && plan_.staged[k].line_step;
  }

  template <class T>
  __device__ T& element(int k, int i) const {
    return *reinterpret_cast<T*>(at_[k] + steps(k, i));
  }

  __device__ Number initial() const {
    const Problem& p = plan_.problem;
    if (!p.initial || line_ < 0 || line_ >= p.lines) return 0;
    return static_cast<const Number*>(p.initial)[line_ * p.inner + column_];
  }

  __device__ void next_line(Ends ends, State& state) {
    if constexpr (Op::kTakesInitial) {
      if (!ends.before_initial || !plan_.problem.initial) return;
      line_ += plan_.problem.reverse ? -1 : 1;
      state = line_start();
    }
  }

  // Calls visit(inputs, index in the batch, ends) for the next N rows.
  template <int N, class Visit>
  __device__ void batch(Visit visit) {
    const unsigned line_ends = kRestarts && to_line_end_ < N ? plan_.line_ends << to_line_end_ : 0;
    Number rows[N][kInputs];
#pragma unroll
    for (int k = 0; k < kInputs; ++k) {
      char* at[N];
#pragma unroll
      for (int i = 0; i < N; ++i) at[i] = at_[k] + steps(k, i);
      if (steps_by_line(k) && line_ends) {
#pragma unroll
        for (int i = 0; i < N; ++i) {
          at[i] = at_[k];
          if (line_ends >> i & 1) at_[k] += plan_.staged[k].line_step;
        }
      }
      const auto read = [&](auto type) {
        using T = typename decltype(type)::type;
#pragma unroll
        for (int i = 0; i < N; ++i) rows[i][k] = static_cast<Number>(*reinterpret_cast<T*>(at[i]));
      };
      if (kHasFreeFactor && k == 1 && plan_.problem.operands[k].element_bytes > sizeof(In)) {
        read(Type<Number>{});
      } else {
        read(Type<In>{});
      }
    }
    unsigned ends = line_ends;
    if constexpr (kRestarts) {
      to_line_end_ -= N == 1 ? 1 : plan_.length.divide(N).remainder;
      if (to_line_end_ < 0) to_line_end_ += plan_.length.value();
      if (plan_.problem.resets) {
#pragma unroll
        for (int i = 0; i < N; ++i) ends |= element<uint8_t>(kInputs, i) << i;
      }
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const bool ends_line = line_ends >> i & 1;
      visit(rows[i], i, Ends{bool(ends >> i & 1), ends_line, N == 1 && ends_line});
    }
#pragma unroll
    for (int k = 0; k < kInputs + kRestarts; ++k) at_[k] += steps(k, N);
  }

  template <class Visit>
  __device__ void for_each_row(Visit visit) {
    // Only single rows look for a line's end to load an initial state, which keeps batches short.
    const bool batches =
        !(kRestarts && Op::kTakesInitial && plan_.problem.initial && to_line_end_ < rows_);
#pragma unroll 1
    for (; batches && rows_ >= kBatch; rows_ -= kBatch) batch<kBatch>(visit);
#pragma unroll 1
    for (; rows_ > 0; --rows_) batch<1>(visit);
  }

  const TilePlan& plan_;
  const Op op_;
  int rows_;
  char* at_[kInputs + 1];  // The inputs and the resets, in shared memory.
  int to_line_end_;        // The rows before the line's last.
  int64_t line_, column_;
};

}  // namespace jaxops::scan
