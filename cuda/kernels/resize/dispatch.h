#pragma once

#include "kernels/resize/problem.h"

namespace jaxops::resize {

// Enqueues the kernel that should be fastest. Allocates no GPU memory and does not wait. Returns
// cudaErrorNotSupported if a kernel is forced that cannot run the problem.
cudaError_t run(const Problem& problem, cudaStream_t stream);

}  // namespace jaxops::resize
