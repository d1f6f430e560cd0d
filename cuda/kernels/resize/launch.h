// From a plan to its kernel's instantiation.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/resize/plan.h"

namespace jaxops::resize {

cudaError_t launch_expand(const ExpandPlan& plan, cudaStream_t stream);
cudaError_t launch_flat(const FlatPlan& plan, cudaStream_t stream);
cudaError_t launch_shrink(const ShrinkPlan& plan, cudaStream_t stream);
cudaError_t launch_direct(const Geometry& g, cudaStream_t stream);

}  // namespace jaxops::resize
