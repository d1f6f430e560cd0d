// Tiles for tile.cu. A tile is a box of indices, and lies in shared memory twice: as the source has
// it, and as the target does.
#pragma once

#include "common/device_limits.h"
#include "kernels/copy/digits.h"
#include "kernels/copy/problem.h"

namespace jaxops::copy {

constexpr int kTileThreads = 256;
constexpr int kMaxSteps = 64;
constexpr int kStepGroup = 4;
// A tile has under 2^14 elements, and the pieces of a copy under 2^31.
constexpr int kMaxTileAxes = 14;
constexpr int kMaxGridAxes = 28;

// A tile in one buffer: contiguous rows. Each lies in shared memory as far past a multiple of 16
// bytes as it does in the buffer, so whole vectors move however the view is aligned.
struct Side {
  Digits<kMaxTileAxes> rows;  // From the buffer to shared memory.
  FastDivisor row_vectors;    // That a row can touch.
  int row_bytes;
  int corner, corner_in_shared;  // From the tile's lowest address to its first element.
  int shared_start;              // Bytes into shared memory.
};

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
  Side from, to;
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
