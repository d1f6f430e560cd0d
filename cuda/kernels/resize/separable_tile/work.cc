#include "kernels/resize/separable_tile/work.h"

#include "common/banks.h"

namespace jaxops::resize {
namespace {

// The cycles that shared memory takes for one tap of a warp, as the first warps find it.
double tap_cycles(const TilePass& pass, Swizzle swizzle, int access_bytes, int warps) {
  const Taps& taps = pass.taps;
  std::vector<int64_t> addresses(warps * kWarp);
  for (int lane = 0; lane < warps * kWarp; ++lane) {
    const int column = lane % pass.columns.size;
    const int64_t position = pass.outputs.divide(pass.inner.divide(column).quotient).remainder;
    const int tap = position * taps.inputs / taps.outputs + lane / kWarp % taps.width;
    addresses[lane] = swizzle(pass.columns(column).from + tap * pass.tap_stride);
  }
  return 1.0 * bank_passes(addresses, access_bytes) / warps;
}

Swizzle best_swizzle(const TilePass& pass) {
  Swizzle best{0, 0};
  double fewest = tap_cycles(pass, best, kVectorBytes, 4);
  for (int shift = 3; shift <= 5; ++shift) {
    const Swizzle swizzle{shift, kLineBytes - kVectorBytes};
    if (const double cycles = tap_cycles(pass, swizzle, kVectorBytes, 4); cycles < fewest)
      best = swizzle, fewest = cycles;
  }
  return best;
}

}  // namespace

Work work_of(const TilePlan& plan) {
  const int threads = plan.launch.threads, slices = group_slices(plan.element_bytes);
  const TileAxis& walk = plan.walked;
  const double groups = plan.walks * ceil_div(plan.down ? walk.outputs : walk.inputs, slices);
  const auto all_rows = [&](const Chunks& chunks, auto count) {
    return 1.0 * plan.walks * ((chunks.count - 1) * count(chunks.copy) + count(chunks.last_copy));
  };
  const auto runs = [](const RowCopy& copy) { return copy.rows; };

  Work work{plan.launch, resident_tile_blocks(plan.window) * kMaxTileThreads};
  work.loaded_bytes =
      all_rows(plan.from, [](const RowCopy& copy) { return copy.rows * copy.row_bytes; });
  work.loaded_runs = all_rows(plan.from, runs);
  work.stored_runs = all_rows(plan.to, runs);
  work.splits_sectors = plan.to.copy.ragged || plan.to.copy.row_bytes % kSectorBytes;
  work.steps = plan.walks * (plan.down ? walk.inputs : walk.outputs);
  work.step_taps = (work.steps + groups) * slices * plan.window;
  work.accesses = (work.steps + plan.down * groups * slices) * slices;
  work.table_entries = 1.0 * round_up(work.steps / plan.walks, kWarp) / threads * plan.window / 2;
  work.round_trips = plan.walks * plan.from.count;
  work.barriers = work.round_trips + 2 * plan.walks * plan.to.count * !plan.down +
                  groups * (plan.down ? 2 + plan.has_first_pass : 2 * plan.has_first_pass);

  const auto add_pass = [&](const TilePass& pass, bool reads_chunk, bool is_listed) {
    const double columns = 1.0 * round_up(pass.columns.size, kWarp) / threads;
    const double taps = groups * (is_listed ? columns : slices) * pass.taps.width;
    work.table_entries += columns;
    work.sums += groups * (is_listed ? columns : 0.25 * slices);
    work.sum_taps += taps * slices;
    work.accesses += taps * reads_chunk * slices + groups * is_listed * columns * slices;
    work.conflicts +=
        taps * (reads_chunk ? slices * (tap_cycles(pass, {}, plan.element_bytes, 1) - 1)
                            : kVectorBytes * kWarp / kLineBytes);
  };
  if (plan.has_first_pass) add_pass(plan.first_pass, !plan.down, true);
  add_pass(plan.last_pass, !plan.down && !plan.has_first_pass, plan.down);
  return work;
}

Tile swizzled(Tile tile, const TilePlan& plan) {
  if (!tile.down) return tile;
  if (plan.has_first_pass) tile.first_swizzle = best_swizzle(plan.first_pass);
  tile.last_swizzle = best_swizzle(plan.last_pass);
  return tile;
}

}  // namespace jaxops::resize
