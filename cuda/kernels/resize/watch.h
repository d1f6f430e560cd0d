// Lets a developer see and force the choice of kernel, in the whole process.
#pragma once

#include <optional>

#include "kernels/resize/candidate.h"

namespace jaxops::resize {

// All that could have run, as far as the forced choice allows. The first did.
using Launch = std::vector<Choice>;

// Launches are recorded while a choice is set, in which an empty name allows any. Returns those
// since the last call.
std::vector<Launch> watch(std::optional<Choice> forced);

// Null unless launches are being recorded.
std::optional<Choice> forced_choice();

// Records and launches the first candidate that the forced choice allows, or else returns
// cudaErrorNotSupported.
cudaError_t launch_watched(const Choice& forced, const Candidates& candidates, cudaStream_t stream);

}  // namespace jaxops::resize
