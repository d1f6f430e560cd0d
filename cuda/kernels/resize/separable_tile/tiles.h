#pragma once

#include "common/device_limits.h"
#include "kernels/resize/candidate.h"
#include "kernels/resize/problem.h"

namespace jaxops::resize {

// The tiles of tile_up and tile_down that are worth timing, in no order of merit.
Candidates propose_tiles(Problem problem, const DeviceLimits& device);

}  // namespace jaxops::resize
