// Chooses the kernel.
#include "common/platform.cuh"
#include "kernels/resize/direct.h"
#include "kernels/resize/expand_plan.h"
#include "kernels/resize/flat_plan.h"
#include "kernels/resize/shrink_plan.h"

namespace jaxops::resize {
namespace {

// Where both can run, shrink wins if most of the traffic is input and all of that is needed. Ragged
// rows slow it more than they slow expand with two taps.
bool prefers_shrink(const ExpandPlan& expand) {
  const Geometry& g = expand.geometry;
  const bool ragged_input = g.input_row() * g.element_bytes % kVectorBytes != 0;
  return g.input_size() > 1.25 * g.output_size() && !g.walk.skips_inputs() &&
         !g.across.skips_inputs() && !(ragged_input && expand.across_taps <= 2);
}

}  // namespace

cudaError_t run(const Problem& problem, cudaStream_t stream) {
  DeviceLimits device;
  if (cudaError_t error = query_device(&device)) return error;
  const Geometry natural = assign_roles(problem, Walk::kNatural);
  const auto expand = plan_expand(natural, device);
  if (!expand || prefers_shrink(*expand)) {
    if (const auto shrink = plan_shrink(natural, device)) return launch_shrink(*shrink, stream);
  }
  if (expand) return launch_expand(*expand, stream);
  if (const auto flat = plan_flat(natural)) return launch_flat(*flat, stream);
  if (const auto shrink = plan_shrink(assign_roles(problem, Walk::kAlternative), device))
    return launch_shrink(*shrink, stream);
  return launch_direct(natural, stream);
}

}  // namespace jaxops::resize
