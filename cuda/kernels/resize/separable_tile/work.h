// What a tile costs, and how to lessen its bank conflicts.
#pragma once

#include "kernels/resize/separable_tile/plan.h"

namespace jaxops::resize {

Work work_of(const TilePlan& plan);

// The plan's tile, with the swizzles that have the fewest conflicts.
Tile swizzled(Tile tile, const TilePlan& plan);

}  // namespace jaxops::resize
