#include "kernels/copy/tile_plan.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "common/remembered.h"
#include "kernels/copy/tile_moves.h"

namespace jaxops::copy {
namespace {

// On an H100, over a hundred layouts, 8 KiB gives a mean of 69% of the limit and 24 to 40 KiB 90%.
constexpr int kSharedBytes = 32 * 1024;
// Longer rows have too few cuts for an overlap to pay.
constexpr int kLongRowBytes = 768;

using Grid = std::vector<GridAxis>;  // One for each of the problem's axes.

// The most bytes that a row can start past a multiple of `alignment`.
int greatest_lead(const Layout& layout, const Extents& extents, const Grid& grid,
                  const void* address, int alignment) {
  const size_t row_rank = layout.rows(extents).row_rank;
  uint64_t multiples = alignment, corner = reinterpret_cast<uintptr_t>(address);
  for (size_t i = 0; i < layout.order.size(); ++i) {
    const int axis = layout.order[i];
    const int64_t stride = layout.strides[axis];
    if (grid[axis].last_start)
      multiples |= grid[axis].spacing * stride | grid[axis].last_start * stride;
    if (i >= row_rank) multiples |= stride;
    if (stride < 0) corner += (extents[axis] - 1) * stride;
  }
  const int spacing = multiples & -multiples;
  return alignment - spacing + corner % spacing;
}

Grid grid_of(const Problem& p, const Extents& extents) {
  Grid grid;
  for (size_t a = 0; a < p.axes.size(); ++a) {
    const Axis& axis = p.axes[a];
    grid.push_back({FastDivisor(ceil_div(axis.length, extents[a])),
                    static_cast<int>(extents[a]),
                    static_cast<int>(axis.length - extents[a]),
                    {static_cast<int>(axis.source_stride), static_cast<int>(axis.target_stride)}});
  }
  return grid;
}

// Where the target's rows are cut within sectors, lets tiles overlap by a sector, so that each can
// leave out those it holds only in part.
void overlap_cuts(const Problem& p, const Layout& to, const Extents& extents, Grid& grid) {
  if (!greatest_lead(to, extents, grid, p.target, kSectorBytes)) return;
  int64_t run_bytes = p.element_bytes;
  for (const int a : to.order) {
    if (to.strides[a] != run_bytes) return;
    run_bytes *= extents[a];
    if (!grid[a].last_start) continue;
    const int64_t overlap = ceil_div(kSectorBytes - p.element_bytes, to.strides[a]);
    if (run_bytes > kLongRowBytes || overlap * 3 > extents[a]) return;
    const int64_t gaps = ceil_div(grid[a].last_start, extents[a] - overlap);
    grid[a].spacing = ceil_div(grid[a].last_start, gaps);
    grid[a].tiles = FastDivisor(gaps + 1);
    grid[a].overlaps = true;
    return;
  }
}

bool describe(const Layout& layout, const Extents& extents, const Placement& placement,
              StagedBox& box) {
  const Layout::Rows rows = layout.rows(extents);
  for (size_t i = 0; i < layout.order.size(); ++i) {
    const int axis = layout.order[i];
    const int64_t stride = layout.strides[axis], pitch = placement.strides[axis];
    if (stride < 0) {
      box.corner -= (extents[axis] - 1) * stride;
      box.corner_in_shared -= (extents[axis] - 1) * pitch;
    }
    if (i >= rows.row_rank && !box.rows.push(extents[axis], std::abs(stride), std::abs(pitch)))
      return false;
  }
  box.plan_copy(rows.row_bytes);
  return true;
}

// Tiles that are neighbours in either buffer run at the same time, and meet in L2. That
// matters more for the target's.
bool order_blocks(Grid grid, TilePlan& plan) {
  const auto distance = [](const GridAxis& axis) {
    return axis.spacing *
           std::min<int64_t>(8 * int64_t{std::abs(axis.stride.from)}, axis.stride.to);
  };
  std::stable_sort(grid.begin(), grid.end(),
                   [&](const GridAxis& a, const GridAxis& b) { return distance(a) < distance(b); });
  plan.launch.blocks = 1;
  for (const GridAxis& axis : grid) {
    if (!axis.last_start) continue;
    if (plan.grid_rank == kMaxGridAxes) return false;
    plan.grid[plan.grid_rank++] = axis;
    plan.launch.blocks *= axis.tiles.value();
  }
  return true;
}

std::optional<TilePlan> search(const Problem& p, int capacity) {
  const Layouts layouts(p);
  const Extents extents = choose_extents(p, layouts, capacity);
  const Layout::Rows from_rows = layouts.from.rows(extents), to_rows = layouts.to.rows(extents);
  const bool scattered_source =
      from_rows.row_bytes < kVectorBytes &&
      from_rows.count > to_rows.count * to_rows.row_bytes / (2 * kVectorBytes);
  if (to_rows.row_bytes < 2 * kVectorBytes || scattered_source) return std::nullopt;

  Grid grid = grid_of(p, extents);
  overlap_cuts(p, layouts.to, extents, grid);
  const int from_lead = greatest_lead(layouts.from, extents, grid, p.source, kVectorBytes);
  // Loads run over both ends of a row, and must not meet those of the next.
  const int slack = from_lead || from_rows.row_bytes % kVectorBytes ? kVectorBytes - 1 : 0;
  const auto [work, from, to] = choose_moves(layouts, extents, slack);

  TilePlan plan{};
  if (!describe(layouts.from, extents, from, plan.from) ||
      !describe(layouts.to, extents, to, plan.to) || !order_blocks(grid, plan))
    return std::nullopt;
  plan.to.shared_start = round_up(from.bytes + kVectorBytes, kLineBytes);
  plan.launch.threads = kTileThreads;
  plan.launch.shared_bytes = plan.to.shared_start + to.bytes + kVectorBytes;
  if (plan.launch.shared_bytes > kMaxSharedBytes) return search(p, capacity * 2 / 3);

  for (const Factor& f : work.items) {
    if (!plan.items.push(f.length, f.spacing * from.strides[f.axis],
                         f.spacing * to.strides[f.axis]))
      return std::nullopt;
  }
  plan.step_count = round_up(size_of(work.steps), kStepGroup);
  const auto from_steps = offsets_of(work.steps, from.strides, plan.step_count);
  const auto to_steps = offsets_of(work.steps, to.strides, plan.step_count);
  for (int s = 0; s < plan.step_count; ++s)
    plan.steps[s] = {static_cast<int>(from_steps[s]), static_cast<int>(to_steps[s])};
  return plan;
}

}  // namespace

const TilePlan* plan_tile(const Problem& p) {
  std::vector<int64_t> key{p.element_bytes, reinterpret_cast<intptr_t>(p.source) % kSectorBytes,
                           reinterpret_cast<intptr_t>(p.target) % kSectorBytes};
  for (const Axis& axis : p.axes)
    key.insert(key.end(), {axis.length, axis.source_stride, axis.target_stride});
  const auto& plan = remembered(std::move(key), [&] { return search(p, kSharedBytes); });
  return plan ? &*plan : nullptr;
}

}  // namespace jaxops::copy
