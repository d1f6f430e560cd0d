// One way to run a problem.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <string>
#include <vector>

namespace jaxops::resize {

struct Choice {
  std::string kernel;
  std::string tile;  // Empty for a kernel whose plan chooses its own.
};

struct Candidate {
  Choice choice;
  std::function<cudaError_t(cudaStream_t)> launch;
};

using Candidates = std::vector<Candidate>;

}  // namespace jaxops::resize
