#include "kernels/copy/tile_shape.h"

#include <algorithm>
#include <cmath>

#include "kernels/copy/tile_plan.h"

namespace jaxops::copy {
namespace {

// The axis that would make the rows longer, or -1.
int next_along_rows(const Problem& p, const Layout& layout, const Extents& extents) {
  int64_t row_bytes = p.element_bytes;
  for (const int axis : layout.order) {
    const int64_t stride = std::abs(layout.strides[axis]);
    if (stride > row_bytes + layout.bridged_bytes) break;
    if (extents[axis] < p.axes[axis].length) return axis;
    row_bytes += (extents[axis] - 1) * stride;
  }
  return -1;
}

int64_t footprint(const Layouts& layouts, const Extents& extents) {
  const Layout::Rows from = layouts.from.rows(extents), to = layouts.to.rows(extents);
  return from.count * (from.row_bytes + kVectorBytes) + to.count * (to.row_bytes + kVectorBytes);
}

// In proportion to the time, for `extent` along an axis where `wanted` fills the tile.
double cost(const Axis& axis, int64_t extent, double wanted) {
  double cost = static_cast<double>(round_up(axis.length, extent)) / axis.length;
  cost += 0.1 * std::abs(std::log(extent / wanted));
  if (extent == axis.length) return cost;
  // Cuts within a sector make two blocks share it.
  for (const auto& [stride, weight] :
       {std::pair{axis.target_stride, 2.0}, std::pair{std::abs(axis.source_stride), 0.5}}) {
    const int64_t bytes = extent * stride;
    if (bytes % kSectorBytes) cost += weight * kSectorBytes / (bytes + kSectorBytes);
    if (bytes % kLineBytes) cost += 0.1 * weight * kLineBytes / (bytes + kLineBytes);
  }
  // Factors of 2 let the threads share a tile evenly.
  return cost + 0.02 / std::min<int64_t>(extent & -extent, 16);
}

int64_t best_extent(const Axis& axis, int64_t wanted) {
  const int64_t low = std::max<int64_t>(1, 0.6 * wanted);
  const int64_t high = std::min<int64_t>(axis.length, 1.3 * wanted);
  int64_t best = high;
  int step = 1;
  while (wanted > 64 * step) step *= 2;
  for (int64_t extent = round_up(low, step); extent < high; extent += step) {
    if (cost(axis, extent, wanted) < cost(axis, best, wanted)) best = extent;
  }
  return best;
}

}  // namespace

Layout::Layout(const Problem& problem, int64_t Axis::* stride, int64_t bridged_bytes)
    : element_bytes(problem.element_bytes), bridged_bytes(bridged_bytes) {
  for (const Axis& axis : problem.axes) {
    if (axis.*stride) order.push_back(strides.size());
    strides.push_back(axis.*stride);
  }
  std::stable_sort(order.begin(), order.end(),
                   [&](int a, int b) { return std::abs(strides[a]) < std::abs(strides[b]); });
}

Layout::Rows Layout::rows(const Extents& extents) const {
  Rows rows{0, element_bytes, 1};
  for (size_t i = 0; i < order.size(); ++i) {
    const int64_t stride = std::abs(strides[order[i]]), extent = extents[order[i]];
    if (rows.row_rank == i && (extent == 1 || stride <= rows.row_bytes + bridged_bytes)) {
      rows.row_bytes += (extent - 1) * stride;
      ++rows.row_rank;
    } else {
      rows.count *= extent;
    }
  }
  return rows;
}

// Gaps in the source lie in sectors that are fetched anyway. Those in the target must be kept.
Layouts::Layouts(const Problem& problem)
    : from(problem, &Axis::source_stride, kVectorBytes), to(problem, &Axis::target_stride, 0) {}

// Lengthens the shorter of the two sides' rows until the tile is full.
Extents choose_extents(const Problem& p, const Layouts& layouts, int64_t capacity) {
  // Rows that start within a sector lose more in the target than in the source, so get twice the
  // length.
  uint64_t starts = reinterpret_cast<uintptr_t>(p.target);
  for (const Axis& axis : p.axes)
    starts |= axis.target_stride > kLineBytes ? axis.target_stride : 0;
  const int bias = starts % kSectorBytes ? 2 : 1;
  Extents extents(p.axes.size(), 1);
  const auto grow = [&](int axis, int64_t limit) {
    const int64_t before = extents[axis];
    for (const double factor : {2.0, 1.5, 1.2}) {
      extents[axis] = std::min<int64_t>(p.axes[axis].length, std::ceil(before * factor));
      if (footprint(layouts, extents) <= limit) return true;
    }
    extents[axis] = before;
    return false;
  };
  while (true) {
    const int from = next_along_rows(p, layouts.from, extents);
    const int to = next_along_rows(p, layouts.to, extents);
    const auto run_bytes = [&](const Layout& layout, int axis) {
      return axis < 0 ? INFINITY : 1.0 * extents[axis] * std::abs(layout.strides[axis]);
    };
    int axis = bias * run_bytes(layouts.from, from) < run_bytes(layouts.to, to) ? from : to;
    // A broadcast in the tile is read once.
    for (size_t a = 0; a < p.axes.size(); ++a) {
      const bool long_rows = layouts.to.rows(extents).row_bytes >= 2048;
      if (extents[a] < p.axes[a].length && (axis < 0 || (long_rows && !p.axes[a].source_stride)))
        axis = a;
    }
    if (axis < 0 || !grow(axis, capacity * 9 / 8)) break;
  }
  for (size_t a = 0; a < p.axes.size(); ++a) {
    if (extents[a] == 1 || extents[a] == p.axes[a].length) continue;
    // What one axis gives up or takes, the next makes up for.
    const double room = capacity * 9.0 / 8 / footprint(layouts, extents);
    extents[a] = best_extent(p.axes[a], std::max(1.0, extents[a] * std::min(room, 1.5)));
  }
  return extents;
}

}  // namespace jaxops::copy
