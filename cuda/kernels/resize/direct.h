#pragma once

#include "kernels/resize/shared/geometry.h"

namespace jaxops::resize {

// Runs any geometry, slowly.
cudaError_t launch_direct(const Geometry& g, cudaStream_t stream);

}  // namespace jaxops::resize
