// Tiles for the scan kernels. They depend on the operator, the shapes and the type alone, and so
// does the order in which rows combine. Only a GPU with less shared memory may get other tiles.
#pragma once

#include <algorithm>

#include "common/arithmetic.h"
#include "common/device_limits.h"
#include "common/row_copy.h"
#include "kernels/scan/problem.h"

namespace jaxops::scan {

constexpr int kMaxTileThreads = 512;
constexpr int kTicketBytes = 16;       // The start of the scratch. The nodes follow.
constexpr int kTileHeaderBytes = 256;  // The start of shared memory.
constexpr unsigned kTreeRadix = 8;     // Of span.cuh.
constexpr int kLongestBatch = 8;       // Of the rows that a thread reads at once.

// A Broadcast, ready to divide.
struct IndexMap {
  bool is_identity;
  FastDivisor repeats, count;

  __host__ __device__ int64_t operator()(int64_t index) const {
    return is_identity ? index : count.divide(repeats.divide(index).quotient).remainder;
  }
};

// How a tile's part of an operand gets to shared memory, and lies there. Sizes are in bytes.
struct Staging {
  int start;
  int skew;  // How far past a vector the array starts that the staged rows are aligned as.
  FastDivisor sharing;  // The neighbouring columns that read one staged element.
  int pitch;            // Zero where one row serves the whole tile.
  // From a row to the n-th after it in the scan. The table saves each row an addition.
  int steps[kLongestBatch + 1];
  int line_step;       // In their place, if `is_per_line`.
  FastDivisor length;  // Of the operand's lines, but at most 2^30.
  bool is_per_line;    // One row serves a whole line.
  bool is_one_run;     // A tile has all its columns, so its rows adjoin.
  bool is_gathered;    // Element by element. Otherwise its rows are copied in vectors.
  bool changes_line;   // Its line changes within a tile.
  FastDivisor element_bytes, row_words;
  int64_t row_stride, line_stride;  // In the operand.
  RowCopy copy;
  FastDivisor row_prefetches;  // The cache lines of a row of `copy`.
  IndexMap lines, inner;
  const char* end;  // Of the operand.
};

// A block stages `rows` by `width` elements of each operand. A thread scans a run of rows in one
// column, and the threads that have the same rows are a group. If the one group of a tile has fewer
// threads than columns, each thread takes several columns.
struct TilePlan {
  Problem problem;
  LaunchShape launch;
  FastDivisor width;
  // From one strip of columns to the next. Where rows start within sectors it is less than `width`,
  // so that each strip can leave out the sectors that it has only part of.
  int spacing;
  bool leaves_sectors;  // If the results do not start on sectors, both strips write them.
  Staging staged[kMaxInputs + 1];
  RowCopy stores;
  FastDivisor count_pitch;  // The first pitch, for counts.cuh.
  FastDivisor row_bundles;  // In `width`, for bundle_sums.cuh.
  FastDivisor run_rows;
  FastDivisor groups;
  bool restarts;  // Lines or segments can end within a tile.
  int rows;
  // Either a tile holds whole lines, or a line takes several tiles, which look back.
  int lines_per_tile;
  int tiles_per_line;
  FastDivisor length;         // Of a line, but at most 2^30.
  unsigned line_ends;         // A bit at each multiple of the length, within a batch.
  FastDivisor strips, lines;  // The digits of a tile's number, lowest first; then along the line.
  int prefetch_distance;      // In tiles' numbers, or zero for none.
  int radix_bits;             // Of the look-back's tree.
  int node_bytes;
  int64_t nodes_per_column, node_row_bytes;
  int tree_start;  // In shared memory, after the operands.

  __host__ __device__ bool has_carries() const { return groups.value() > 1 || tiles_per_line > 1; }
};

// Unless `roomy`, it keeps to the shared memory that every supported GPU has.
TilePlan plan_tile(const Problem& problem, bool roomy);

int prefetch_distance(const TilePlan& plan, const DeviceLimits& device);

}  // namespace jaxops::scan
