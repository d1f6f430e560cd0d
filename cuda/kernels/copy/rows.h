#pragma once

#include "kernels/copy/problem.h"

namespace jaxops::copy {

// Whether the copy lays contiguous rows of the source end to end, from a multiple of 16 bytes on.
bool joins_rows(const Problem& problem);

cudaError_t launch_rows(const Problem& problem, cudaStream_t stream);

}  // namespace jaxops::copy
