#include "kernels/resize/flat_plan.h"

#include <array>
#include <climits>

namespace jaxops::resize {

std::optional<FlatPlan> plan_flat(const Problem& problem) {
  // A lone axis lies across, however long its pixels are.
  const Geometry g =
      assign_roles(problem, problem.axis_count == 1 ? Walk::kAlternative : Walk::kNatural);
  if (g.element != Element::kBits || g.element_bytes > kFlatStoreBytes || !fits_tiled_kernels(g) ||
      g.across.taps.folds || g.output_size() / g.output_row() >= kMaxIndex)
    return std::nullopt;
  FlatPlan plan{g.input, g.output, g.element_bytes};
  const int per_block = kFlatThreads * flat_elements(g.element_bytes);
  const int rows_per_block = ceil_div(per_block, g.output_row()) + 2;
  plan.size = g.output_size();
  plan.launch = {ceil_div(plan.size, per_block), kFlatThreads, rows_per_block * int{sizeof(void*)}};
  if (plan.launch.blocks > INT_MAX) return std::nullopt;
  plan.across = g.across.taps;
  plan.row_length = FastDivisor(g.output_row());
  plan.channels = FastDivisor(g.channels);

  std::array<Axis, 2 + kMaxAxes> axes{g.depth, g.walk};
  for (int i = 0; i < kMaxAxes; ++i) {
    const PlaneAxis& axis = g.plane_axes[i];
    axes[2 + i] = {Taps::identity(axis.size), {}, axis.input_stride, axis.output_stride};
  }
  // Strides tie only beside an axis of one output, whose place in the order does not matter.
  std::sort(axes.begin(), axes.end(),
            [](const Axis& a, const Axis& b) { return a.output_stride < b.output_stride; });
  for (const Axis& axis : axes) {
    if (axis.taps.inputs > 1 || axis.taps.outputs > 1)
      plan.levels[plan.level_count++] = {axis.taps, FastDivisor(axis.taps.outputs),
                                         axis.input_stride};
  }
  return plan;
}

}  // namespace jaxops::resize
