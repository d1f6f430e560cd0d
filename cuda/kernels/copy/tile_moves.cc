#include "kernels/copy/tile_moves.h"

#include <algorithm>
#include <cmath>

#include "common/banks.h"
#include "kernels/copy/tile_plan.h"

namespace jaxops::copy {
namespace {

constexpr int kFewestItems = kTileThreads * 3 / 4;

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
    int64_t count = std::min({kMaxSteps / steps, items / kFewestItems, units});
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
  return bank_passes(offsets_of(work.items, strides, 2 * kWarp), element_bytes);
}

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

}  // namespace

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

Moves choose_moves(const Layouts& layouts, const Extents& extents, int slack) {
  Moves best;
  double least = INFINITY;
  for (const int along_target : {32, 16, 8, 4, 1}) {
    const Work work = share(layouts, extents, along_target);
    const Placement from = best_placement(layouts.from, extents, slack, work);
    const Placement to = best_placement(layouts.to, extents, 0, work);
    const double cost = (from.cost + to.cost) * effort(work, extents);
    if (cost < least) least = cost, best = {work, from, to};
  }
  return best;
}

}  // namespace jaxops::copy
