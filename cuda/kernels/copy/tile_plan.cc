// Lays a tile out in shared memory, and shares it among the threads with few bank conflicts.
#include "kernels/copy/tile_plan.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <optional>

#include "kernels/copy/tile_shape.h"

namespace jaxops::copy {
namespace {

constexpr int kBanks = 32, kBankBytes = 4;
// What a block can have on every supported GPU.
constexpr int kMaxSharedBytes = 64 * 1024;

using Grid = std::vector<GridAxis>;  // One for each of the problem's axes.

// Part of a tile's axis: `length` indices, `spacing` apart, but none beyond `last`.
struct Factor {
  int axis;
  int64_t length, spacing, last;
};

struct Work {
  std::vector<Factor> items, steps;
};

// A warp's items are a patch: `along_target` neighbours in the target, by some in the source. Steps
// repeat a box of items through the tile, and like tiles they move back where they would not fit.
Work share(const Layouts& layouts, const Extents& extents, int along_target) {
  Work work;
  Extents patch(extents.size(), 1);
  int64_t lanes = 1;
  const auto widen_patch = [&](const Layout& layout, int wanted) {
    for (const int axis : layout.order) {
      const int64_t left = extents[axis] / patch[axis];
      int64_t length = std::min(left, ceil_div(wanted, lanes));
      if (left < 4 * length && left % length) length = left;
      if (length > 1) work.items.push_back({axis, length, patch[axis], extents[axis]});
      patch[axis] *= length;
      if ((lanes *= length) * 4 >= wanted * 3) break;
    }
  };
  widen_patch(layouts.to, along_target);
  widen_patch(layouts.from, kWarp);

  // A patch that does not divide its axis needs a second step, to move back.
  const auto fewest_steps = [&](int axis) -> int64_t {
    return extents[axis] % patch[axis] ? 2 : 1;
  };
  int64_t items = 1, steps = 1;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    items *= extents[axis];
    steps *= fewest_steps(axis);
  }
  std::vector<Factor> rest;
  for (auto axis = layouts.to.order.rbegin(); axis != layouts.to.order.rend(); ++axis) {
    const int64_t extent = extents[*axis], unit = patch[*axis], units = ceil_div(extent, unit);
    const int64_t fewest = fewest_steps(*axis);
    steps /= fewest;
    int64_t count = std::min({kMaxSteps / steps, items / KNOB(items, 192), units});
    while (count > fewest && round_up(units, count) * 10 > units * 11) --count;
    const int64_t box = ceil_div(units, std::max(count, fewest)) * unit;
    count = ceil_div(extent, box);
    if (count > 1) work.steps.push_back({*axis, count, box, extent - box});
    if (box > unit) rest.push_back({*axis, box / unit, unit, extent});
    items = items / extent * box;
    steps *= count;
  }
  work.items.insert(work.items.end(), rest.rbegin(), rest.rend());
  return work;
}

int64_t size_of(const std::vector<Factor>& factors) {
  int64_t size = 1;
  for (const Factor& factor : factors) size *= factor.length;
  return size;
}

std::vector<int64_t> offsets_of(const std::vector<Factor>& factors,
                                const std::vector<int64_t>& strides, int64_t count) {
  std::vector<int64_t> offsets(count);
  for (int64_t i = 0; i < count; ++i) {
    int64_t rest = i;
    for (const Factor& f : factors) {
      offsets[i] += std::min(rest % f.length * f.spacing, f.last) * strides[f.axis];
      if (!(rest /= f.length)) break;
    }
  }
  return offsets;
}

// Of the moves within shared memory, as a multiple of the tile. An item's set-up costs some steps.
double effort(const Work& work, const Extents& extents) {
  constexpr int kSetUp = 8;
  double effort =
      round_up(size_of(work.items), kWarp) * (round_up(size_of(work.steps), kStepGroup) + kSetUp);
  for (const int64_t extent : extents) effort /= extent;
  return effort;
}

// The passes through shared memory that the first two warps need for one access each.
int passes(const Work& work, const std::vector<int64_t>& strides, int element_bytes) {
  const int lanes = std::min(kWarp, kBanks * kBankBytes / element_bytes);
  std::vector<int64_t> words = offsets_of(work.items, strides, 2 * kWarp);
  int total = 0;
  for (auto first = words.begin(); first != words.end(); first += lanes) {
    for (auto word = first; word != first + lanes; ++word) *word = *word >> 2;
    std::sort(first, first + lanes);
    int hits[kBanks] = {};
    std::for_each(first, std::unique(first, first + lanes),
                  [&](int64_t word) { ++hits[word & (kBanks - 1)]; });
    total += *std::max_element(hits, hits + kBanks);
  }
  return total;
}

// One side of a tile in shared memory.
struct Placement {
  std::vector<int64_t> strides;
  int64_t bytes;
  double cost;
};

// `padding[i]` vectors follow each slice along the layout's i-th axis.
Placement place(const Layout& layout, const Extents& extents, int slack,
                const std::vector<int>& padding) {
  const Layout::Rows rows = layout.rows(extents);
  Placement placement{layout.strides, rows.row_bytes + slack};
  for (size_t i = rows.row_rank; i < layout.order.size(); ++i) {
    const int axis = layout.order[i];
    const int64_t stride = layout.strides[axis];
    const int64_t pitch = placement.bytes + padding[i] * kVectorBytes +
                          ((std::abs(stride) - placement.bytes) & (kVectorBytes - 1));
    placement.strides[axis] = stride < 0 ? -pitch : pitch;
    placement.bytes += (extents[axis] - 1) * pitch;
  }
  return placement;
}

Placement best_placement(const Layout& layout, const Extents& extents, int slack,
                         const Work& work) {
  std::vector<int> padding(layout.order.size());
  const auto evaluate = [&] {
    Placement placement = place(layout, extents, slack, padding);
    placement.cost = passes(work, placement.strides, layout.element_bytes) +
                     placement.bytes * layout.element_bytes / 4096.0;
    return placement;
  };
  Placement best = evaluate();
  for (size_t i = layout.rows(extents).row_rank; i < padding.size(); ++i) {
    if (extents[layout.order[i]] == 1) continue;
    int chosen = 0;
    for (const int vectors : {1, 2, 3, 4}) {
      padding[i] = vectors;
      if (const Placement other = evaluate(); other.cost < best.cost)
        best = other, chosen = vectors;
    }
    padding[i] = chosen;
  }
  return best;
}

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
    if (run_bytes > KNOB(cut_bytes, 2048) || overlap * 3 > extents[a]) return;
    const int64_t gaps = ceil_div(grid[a].last_start, extents[a] - overlap);
    grid[a].spacing = ceil_div(grid[a].last_start, gaps);
    grid[a].tiles = FastDivisor(gaps + 1);
    grid[a].overlaps = true;
    return;
  }
}

bool describe(const Layout& layout, const Extents& extents, const Placement& placement, int lead,
              Side& side) {
  const Layout::Rows rows = layout.rows(extents);
  side.row_bytes = rows.row_bytes;
  side.row_vectors = FastDivisor(ceil_div(lead + rows.row_bytes, kVectorBytes));
  for (size_t i = 0; i < layout.order.size(); ++i) {
    const int axis = layout.order[i];
    const int64_t stride = layout.strides[axis], pitch = placement.strides[axis];
    if (stride < 0) {
      side.corner -= (extents[axis] - 1) * stride;
      side.corner_in_shared -= (extents[axis] - 1) * pitch;
    }
    if (i >= rows.row_rank && !side.rows.push(extents[axis], std::abs(stride), std::abs(pitch)))
      return false;
  }
  return true;
}

// Tiles that are neighbours in either buffer run at the same time, and meet in L2.
bool order_blocks(Grid grid, TilePlan& plan) {
  const auto distance = [](const GridAxis& axis) {
    return axis.spacing *
           std::min<int64_t>(int64_t{KNOB(grid_source, 8)} * std::abs(axis.stride.from),
                             int64_t{KNOB(grid_target, 1)} * axis.stride.to);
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
  const int to_lead = greatest_lead(layouts.to, extents, grid, p.target, kSectorBytes);
  // Loads run over both ends of a row, and must not meet those of the next.
  const int slack = from_lead || from_rows.row_bytes % kVectorBytes ? kVectorBytes - 1 : 0;
  Work work;
  Placement from, to;
  double least = INFINITY;
  for (const int along_target : {32, 16, 8, 4, 1}) {
    const Work other = share(layouts, extents, along_target);
    const Placement other_from = best_placement(layouts.from, extents, slack, other);
    const Placement other_to = best_placement(layouts.to, extents, 0, other);
    const double cost = (other_from.cost + other_to.cost) * effort(other, extents);
    if (cost < least) least = cost, work = other, from = other_from, to = other_to;
  }

  TilePlan plan{};
  if (!describe(layouts.from, extents, from, from_lead, plan.from) ||
      !describe(layouts.to, extents, to, to_lead, plan.to) || !order_blocks(grid, plan))
    return std::nullopt;
  plan.to.row_vectors = FastDivisor(round_up(plan.to.row_vectors.value(), 2));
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
#ifdef TUNING
  if (KNOB(verbose, 0)) {
    printf("  T=%d", p.element_bytes);
    for (size_t a = 0; a < p.axes.size(); ++a) printf(" %ld/%ld", extents[a], p.axes[a].length);
    printf(" | from %ldx%ldB to %ldx%ldB smem %d items %d steps %d passes %d+%d\n", from_rows.count,
           from_rows.row_bytes, to_rows.count, to_rows.row_bytes, plan.launch.shared_bytes,
           plan.items.size, plan.step_count, passes(work, from.strides, p.element_bytes),
           passes(work, to.strides, p.element_bytes));
    fflush(stdout);
  }
#endif
  return plan;
}

}  // namespace

// The search takes longer than many kernels, so each thread remembers its last few.
const TilePlan* plan_tile(const Problem& p) {
  std::vector<int64_t> key{p.element_bytes, reinterpret_cast<intptr_t>(p.source) % kSectorBytes,
                           reinterpret_cast<intptr_t>(p.target) % kSectorBytes};
  for (const Axis& axis : p.axes)
    key.insert(key.end(), {axis.length, axis.source_stride, axis.target_stride});
#ifdef TUNING
  key.push_back(KNOB(epoch, 0));
#endif
  constexpr size_t kRemembered = 256;
  thread_local std::map<std::vector<int64_t>, std::optional<TilePlan>> plans;
  auto found = plans.find(key);
  if (found == plans.end()) {
    if (plans.size() == kRemembered) plans.clear();
    found = plans.emplace(std::move(key), search(p, KNOB(capacity, 32) * 1024)).first;
  }
  return found->second ? &*found->second : nullptr;
}

}  // namespace jaxops::copy
