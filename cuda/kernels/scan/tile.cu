// A block stages a tile in shared memory; each thread reduces a run of rows in one column; the
// block scans those spans and looks back; each thread scans its run.
#include "kernels/scan/bundle_sums.cuh"
#include "kernels/scan/look_back.cuh"
#include "kernels/scan/operators.cuh"
#include "kernels/scan/run.cuh"

namespace jaxops::scan {

// Testing for ends costs a few instructions a row, which shows only where a row takes few.
template <class Op>
constexpr bool kCanSkipEnds =
    sizeof(typename Op::Input) < 4 || sizeof(typename Op::State) == sizeof(typename Op::Input);

// Calls visit(run) with the run of a group in a column.
template <class Op, class Visit>
__device__ inline void with_run(const TilePlan& plan, const Tile& tile, int group, int column,
                                bool restarts, Visit visit) {
  const int first_row = group * plan.run_rows.value();
  const int rows = min(plan.run_rows.value(), tile.rows - first_row);
  if constexpr (kCanSkipEnds<Op>) {
    if (!restarts) return visit(Run<Op, false>(plan, tile, first_row, rows, column));
  }
  visit(Run<Op, true>(plan, tile, first_row, rows, column));
}

// The whole block calls this, for the state before each thread's run. The first group of a line's
// first tile gets the identity.
template <class Op>
__device__ inline typename Op::State carry_into_run(const TilePlan& plan, const Tile& tile,
                                                    int group, int column, bool restarts) {
  const int groups = plan.groups.value();
  Span<Op> own;
  if (column < tile.columns && group < groups) {
    with_run<Op>(plan, tile, group, column, restarts,
                 [&](auto run) { own = run.reduce(group == 0 && tile.index == 0); });
  }
  const SpanTree<Op> runs(plan, group, column);
  const Span<Op> total = runs.scan(own, groups);
  const Span<Op> before = group < groups ? runs.before(groups) : Span<Op>{};
  if (plan.tiles_per_line == 1) return before.state;
  return LookBack<Op>(plan, tile, group, column).exchange(total).then(before).state;
}

// 40 registers a thread if a state is one word, and 64 otherwise.
template <class Op>
__global__ void __launch_bounds__(kMaxTileThreads, sizeof(typename Op::State) == 4 ? 3 : 2)
    scan_tile(const __grid_constant__ TilePlan plan) {
  using T = typename Op::Result;
  Tile* const tiles = reinterpret_cast<Tile*>(shared_memory());
  if (threadIdx.x < kWarp) place_tiles(plan, tiles);
  __syncthreads();
  const Tile& tile = tiles[0];
  load_operands(plan, tile);
  if (plan.prefetch_distance) prefetch_operands(plan, tiles[1]);
  await_copies<0>();
  __syncthreads();

  const auto place = plan.width.divide(threadIdx.x);
  const int group = place.quotient;
  // A warp takes one kind of run, or it would take the time of both.
  const bool restarts = !kCanSkipEnds<Op> || lanes_where(may_restart<Op>(plan, tile, group));
  auto carry = Op::identity();
  if (plan.has_carries()) carry = carry_into_run<Op>(plan, tile, group, place.remainder, restarts);
  const int columns = group < plan.groups.value() ? tile.columns : 0;
  LineSums<Wide<T>> sums(plan, tile, group, place.remainder);
#pragma unroll 1
  for (int column = place.remainder; column < columns; column += blockDim.x) {
    sums.start(column);
    with_run<Op>(plan, tile, group, column, restarts, [&](auto run) {
      run.scan(Op::kTakesInitial && group == 0 && tile.index == 0 ? run.line_start() : carry, sums);
    });
  }
  __syncthreads();

  if constexpr (std::is_same_v<typename Op::Input, T>) {
    store_results<sizeof(T)>(plan, tile, Op::kResults);
    if constexpr (Op::kSumsLines) {
      if (plan.has_carries()) sums.join_runs();
    }
    if constexpr (Op::kSumsBundles) store_bundle_sums<Op>(plan, tile);
  } else {
    T* const before_runs = reinterpret_cast<T*>(shared_memory() + plan.tree_start);
    before_runs[threadIdx.x] = carry;
    __syncthreads();
    store_counts(plan, tile, before_runs);
  }
}

std::optional<Operator> find_operator(std::string_view name, Element element) {
  std::optional<Operator> found;
  with_operator(name, element, [&](auto type) {
    using Op = typename decltype(type)::type;
    found = {scan_tile<Op>,    Op::kInputs,     Op::kResults,     Op::kTakesInitial,
             Op::kIsGradient,  Op::kSumsLines,  Op::kSumsBundles, sizeof(typename Op::State),
             sizeof(Span<Op>), sizeof(Node<Op>)};
  });
  return found;
}

}  // namespace jaxops::scan
