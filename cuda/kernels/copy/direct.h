#pragma once

#include "kernels/copy/problem.h"

namespace jaxops::copy {

cudaError_t launch_direct(const Problem& problem, cudaStream_t stream);

}  // namespace jaxops::copy
