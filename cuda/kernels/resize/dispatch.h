// Chooses a kernel for a problem, and lets a developer see and force the choice.
#pragma once

#include <optional>

#include "kernels/resize/candidate.h"

namespace jaxops::resize {

// Enqueues the kernel that should be fastest. Allocates no GPU memory and does not wait. Returns
// cudaErrorNotSupported if a forced kernel declines.
cudaError_t run(const Problem& problem, cudaStream_t stream);

Candidates candidates_for(const Problem& problem, const DeviceLimits& device);

// For the whole process. An empty name forces nothing.
struct Choice {
  std::string kernel, tile;
};

// While a choice is set, launches are recorded. Returns those since the last call.
std::vector<Choice> watch(std::optional<Choice> forced);

// Records a launch, if launches are watched. False if another kernel is forced.
bool admit(const Choice& launched);

}  // namespace jaxops::resize
