// What each kernel offers the dispatch.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "common/device_limits.h"
#include "kernels/resize/problem.h"

namespace jaxops::resize {

// One kernel with one tile. It holds no address, so it serves every call of the same shapes.
struct Candidate {
  std::string kernel;
  std::string tile;  // For people.
  std::function<cudaError_t(const Problem&, cudaStream_t)> launch;
};

using Candidates = std::vector<Candidate>;

void propose_tiles(const Problem& problem, const DeviceLimits& device, Candidates& candidates);

}  // namespace jaxops::resize
