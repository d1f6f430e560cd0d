// Tiles for the scan kernels. They depend on the shape and the type alone, and so does the order of
// addition. Only a GPU with 64 KiB of shared memory gets other tiles.
#pragma once

#include <algorithm>

#include "common/arithmetic.h"
#include "common/device_limits.h"
#include "kernels/scan/problem.h"

namespace jaxops::scan {

// ---- Walk: a thread sums down a few columns from end to end.

constexpr int kWalkThreads = 128;

// Of one thread. Without vectors they lie a warp apart.
constexpr int walked_columns(int element_bytes, bool vectors) {
  return std::min(vectors ? kVectorBytes : 8, kVectorBytes / element_bytes);
}

struct WalkPlan {
  Problem problem;
  LaunchShape launch;
  bool vectors;
  int64_t row_threads;
};

bool prefers_walk(const Problem& problem);
WalkPlan plan_walk(const Problem& problem);
cudaError_t launch_walk(const WalkPlan& plan, cudaStream_t stream);

// ---- Tile: a block stages `rows` by `width` elements in shared memory.

constexpr int kMaxTileThreads = 512;
constexpr int kTicketBytes = 16;  // The start of the scratch; the nodes follow.

// A published sum needs a spare bit pattern, which full-width integers lack.
constexpr int node_bytes(Element element, int element_bytes) {
  const bool full_width = element == Element::kInt32 || element == Element::kInt64;
  return sum_bytes(element_bytes) * (full_width ? 2 : 1);
}

// How threads share out a tile's vectors, on its way to or from shared memory.
struct Transfer {
  int alignment;  // In elements. A row's first thread starts on the last multiple before it.
  FastDivisor row_vectors;  // The threads of a row of a strip.
};

struct TilePlan {
  Problem problem;
  LaunchShape launch;
  FastDivisor width;  // Columns. A thread has one column of one group of rows.
  // From one strip to the next. Where rows start within sectors it is less than `width`, so that
  // each strip can leave out the sectors that it has only part of.
  int spacing;
  FastDivisor pitch;  // Of the rows in shared memory.
  Transfer loads, stores;
  bool on_vectors;       // The buffers are aligned.
  FastDivisor run_rows;  // Of one group.
  int groups;
  int rows;
  // Either a tile holds whole lines, or a line takes several tiles, which look back.
  int lines_per_tile;
  int tiles_per_line;
  FastDivisor segment;        // The rows from one restart of the sum to the next.
  FastDivisor strips, lines;  // The digits of a tile's number, lowest first; then along the line.
  int radix_bits;             // Of the tree of sums.
  int64_t nodes_per_column;
  int sums_offset;  // Bytes into shared memory; the tile is first.
};

// Unless `roomy`, it keeps to the shared memory that every supported GPU has.
TilePlan plan_tile(const Problem& problem, bool roomy);
cudaError_t launch_tile(const TilePlan& plan, cudaStream_t stream);

}  // namespace jaxops::scan
