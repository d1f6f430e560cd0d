#include "common/platform.cuh"
#include "kernels/resize/launch.h"

namespace jaxops::resize {

cudaError_t run(const Problem& problem, cudaStream_t stream) {
  DeviceLimits device;
  if (cudaError_t error = query_device(&device)) return error;
  const Geometry natural = assign_roles(problem, Walk::kNatural);
  if (const auto flat = plan_flat(natural)) return launch_flat(*flat, stream);
  const auto expand = plan_expand(natural, device);
  if (!expand || prefers_shrink(natural)) {
    if (const auto shrink = plan_shrink(natural, device)) return launch_shrink(*shrink, stream);
  }
  if (expand) return launch_expand(*expand, stream);
  if (const auto shrink = plan_shrink(assign_roles(problem, Walk::kAlternative), device))
    return launch_shrink(*shrink, stream);
  return launch_direct(natural, stream);
}

}  // namespace jaxops::resize
