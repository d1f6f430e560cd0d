// Tiles for tile.cu. A tile is a box of indices, and lies in shared memory twice: as the source has
// it, and as the target does.
#pragma once

#include "common/device_limits.h"
#include "kernels/copy/problem.h"
#include "kernels/copy/staged_box.h"

namespace jaxops::copy {

constexpr int kMaxSteps = 64;
constexpr int kStepGroup = 4;
constexpr int kMaxGridAxes = 28;  // A piece of a copy has under 2^31 elements.

// One digit of a block's index. The last tile along an axis moves back until it fits, so no tile is
// partial; two blocks then write the same bits to a few places.
struct GridAxis {
  FastDivisor tiles;
  int spacing, last_start;
  Offsets stride;
  bool overlaps;  // Along the target's rows, by enough that only whole sectors need be written.
};

struct TilePlan {
  const char* source;
  char* target;
  const char* source_begin;
  const char* source_end;
  LaunchShape launch;
  StagedBox from, to;
  // Between the two copies in shared memory, a thread moves one item at every step.
  Digits<kMaxTileAxes> items;
  int step_count;  // Padded to whole groups with repeats.
  Offsets steps[kMaxSteps];
  int grid_rank;
  GridAxis grid[kMaxGridAxes];
};

// Null where rows would be too short to gain from vectors. The plan lacks its addresses, and lasts
// until this thread's next call.
const TilePlan* plan_tile(const Problem& problem);

cudaError_t launch_tile(TilePlan plan, const Problem& problem, cudaStream_t stream);

}  // namespace jaxops::copy
