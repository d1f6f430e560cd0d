// Chooses the kernel.
#include "common/platform.cuh"
#include "kernels/resize/direct.h"
#include "kernels/resize/expand_plan.h"
#include "kernels/resize/flat_plan.h"
#include "kernels/resize/passes_plan.h"
#include "kernels/resize/shrink_plan.h"

namespace jaxops::resize {
namespace {

double growth(const Axis& axis) { return 1.0 * axis.taps.outputs / axis.taps.inputs; }

// Where both can run, shrink wins if most of the traffic is input and all of that is needed, or if
// there are fewer rows to widen after its walk. Ragged rows slow it more than they slow expand with
// two taps, and so does a walk along the batch.
bool prefers_shrink(const ExpandPlan& expand) {
  const Geometry& g = expand.geometry;
  const int64_t pixel_bytes = g.channels * g.element_bytes;
  if (g.walk.skips_inputs()) return false;
  if (g.across.skips_inputs())
    return !g.walk.taps.starts && pixel_bytes / growth(g.across) <= kSectorBytes;
  if (growth(g.walk) <= 1 / 1.5 && growth(g.across) >= 1.5) return true;
  const bool ragged_input = g.input_row() * g.element_bytes % kVectorBytes != 0;
  return g.input_size() > 1.25 * g.output_size() && !(ragged_input && expand.across_taps <= 2) &&
         (g.walk.taps.starts || pixel_bytes >= kSectorBytes);
}

// The kinds of shapes that waste a walk, whose larger side's rows have this `access`.
bool wastes_a_walk(const Problem& problem, const Geometry& g, Access access) {
  const int64_t pixel_bytes = g.channels * g.element_bytes;
  const bool shrinks = g.input_size() > 1.25 * g.output_size(), narrow = g.element_bytes <= 2;
  const int64_t row_bytes = (shrinks ? g.input_row() : g.output_row()) * g.element_bytes;
  const bool ragged = access == Access::kRagged, short_rows = row_bytes < kLineBytes;
  if (problem.axis_count == 1) {
    return pixel_bytes < kSectorBytes && ((ragged && (narrow || row_bytes < 4 * kLineBytes)) ||
                                          (short_rows && access != Access::kChannels));
  }
  const auto [least, most] = std::minmax({growth(g.across), growth(g.walk), growth(g.depth)});
  const bool few_taps_across = narrow && growth(g.across) < 1 && g.across.taps.width <= 4;
  if (least <= 0.5 && most >= 2 && pixel_bytes < 2 * kSectorBytes && !few_taps_across) return true;
  // A walk repeats its work across for every tap in depth.
  const bool deep = g.depth.taps.width == 4 && least > 1 && most < 4;
  if (deep && (ragged || row_bytes < 2 * kLineBytes)) return true;
  return ragged && short_rows && std::max(g.across.taps.width, g.walk.taps.width) <= 10;
}

}  // namespace

// The rules come from timing every kernel on the sweep of benchmarks/sweep.py, on an H100.
cudaError_t run(const Problem& problem, cudaStream_t stream) {
  DeviceLimits device;
  if (cudaError_t error = query_device(&device)) return error;
  const Geometry natural = assign_roles(problem, Walk::kNatural);
  const auto expand = plan_expand(natural, device);
  const auto shrink =
      !expand || prefers_shrink(*expand) ? plan_shrink(natural, device) : std::nullopt;

  const bool prefers_passes =
      problem.element == Element::kBits
          ? !expand && natural.element_bytes == 1 &&
                natural.output_size() > 2 * natural.input_size()
          : (!expand && !shrink) ||
                wastes_a_walk(problem, natural, shrink ? shrink->access : expand->access);
  if (const PassesPlan* passes = prefers_passes ? plan_passes(problem) : nullptr)
    return launch_passes(*passes, problem, stream);
  if (shrink) return launch_shrink(*shrink, stream);
  if (expand) return launch_expand(*expand, stream);
  if (const auto flat = plan_flat(natural)) return launch_flat(*flat, stream);
  if (const auto other = plan_shrink(assign_roles(problem, Walk::kAlternative), device))
    return launch_shrink(*other, stream);
  return launch_direct(natural, stream);
}

}  // namespace jaxops::resize
