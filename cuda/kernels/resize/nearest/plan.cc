#include "kernels/resize/nearest/plan.h"

#include <array>
#include <climits>
#include <optional>

namespace jaxops::resize {
namespace {

// A lone axis lies across, however long its pixels are.
Geometry roles_of(const Problem& problem) {
  return assign_roles(problem, problem.axis_count == 1 ? Walk::kAlternative : Walk::kNatural);
}

std::optional<NearestPlan> plan_nearest(const Problem& problem) {
  const Geometry g = roles_of(problem);
  if (g.element != Element::kBits || g.element_bytes > kNearestStoreBytes || !indices_fit(g) ||
      g.across.taps.folds || g.output_size() / g.output_row() >= kMaxIndex)
    return std::nullopt;
  NearestPlan plan{g.input, g.output, g.element_bytes};
  const int per_block = kNearestThreads * nearest_elements(g.element_bytes);
  const int rows_per_block = ceil_div(per_block, g.output_row()) + 2;
  plan.size = g.output_size();
  plan.launch = {ceil_div(plan.size, per_block), kNearestThreads,
                 rows_per_block * int{sizeof(void*)}};
  if (plan.launch.blocks > INT_MAX) return std::nullopt;
  plan.across = g.across.taps;
  plan.row_length = FastDivisor(g.output_row());
  plan.channels = FastDivisor(g.channels);
  plan.whole_pixels = g.channels == 1 && g.output_row() >= kNearestStoreBytes;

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

Work work_of(const NearestPlan& plan, const Geometry& g) {
  const double elements = nearest_elements(g.element_bytes), spread = 1 / growth(g.across.taps);
  const double rows = elements * kNearestThreads / g.output_row();
  Work work{plan.launch, kMaxResidentThreads * 3 / 4};
  work.loaded_bytes = elements * kNearestThreads * g.element_bytes * std::min(1.0, spread);
  work.loaded_runs = std::max(1.0, rows * std::min(1.0, 1 / growth(g.walk.taps)));
  work.table_entries = std::ceil(rows / kWarp) * kWarp / kNearestThreads * plan.level_count;
  work.steps = work.accesses = elements;
  work.sums = plan.whole_pixels ? 0 : elements;
  work.round_trips = std::ceil(rows / kNearestThreads) * plan.level_count;
  work.conflicts = elements * (lines_apart(kWarp, kNearestStoreBytes * spread) +
                               std::min<double>(kWarp, work.loaded_runs / elements));
  return work;
}

}  // namespace

void offer_nearest(const Problem& problem, const DeviceLimits&, Offers& offers) {
  const std::optional<NearestPlan> plan = plan_nearest(problem);
  if (!plan) return;
  const Launcher launcher = [](const Problem& p, cudaStream_t stream) {
    return launch_nearest(*plan_nearest(p), stream);
  };
  offers.push_back({"nearest", "", {}, work_of(*plan, roles_of(problem)), ready(launcher)});
}

}  // namespace jaxops::resize
