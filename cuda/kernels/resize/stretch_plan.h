// Tiles for stretch.cu: a strip of output columns, from one plane or several, and some of its rows.
#pragma once

#include <optional>

#include "kernels/resize/shared/tiling.h"

namespace jaxops::resize {

constexpr int kMaxStretchThreads = 256;
constexpr int kStretchColumns = 4;  // Of a thread.
constexpr int kQuadRows = 4;        // Rows of one column that are staged as one vector.
constexpr int kStagedRows = 2 * kQuadRows;

constexpr int kPieceBytes = 2048;  // Of held rows, which a warp stores at once.

struct alignas(8) StagedColumn {
  uint32_t source;  // Elements into the input.
  uint32_t place;   // Its address in shared memory.
};

// One term of the sums that make kStagedRows rows.
struct alignas(16) Terms {
  uint32_t offsets[kStagedRows];
  float weights[kStagedRows];
};

template <int kTaps>
struct alignas(16) OutputRow {
  float weights[kTaps];
  int place;  // Bytes from the first held row.
  int next;   // The staged row that completes the next output row, plus kStoreFirst.
};

// The held rows must be stored before the next is made.
constexpr int kStoreFirst = 1 << 30;

struct StretchPlan {
  Geometry geometry;
  LaunchShape launch;
  int across_taps, walk_taps;
  FastDivisor strips, depths, chunks;  // The digits of a block's index, lowest first.
  int planes, rows;
  FastDivisor columns, channels;

  FastDivisor terms;  // Of a staged row: the taps in depth.
  int staged_rows;    // That one block needs at most.
  int staged_pixels;
  FastDivisor staged_columns;
  int channel_pitch;  // In quads. Each channel lies apart, so that taps are adjacent.
  int quad_bytes;     // From a column's first quad to its second.

  // Output rows are held as far past a multiple of 16 bytes as they lie in the result, and stored
  // as contiguous runs: one for each row, for each plane, or for all.
  FastDivisor held_rows;
  int row_pitch, plane_pitch;  // Bytes.
  bool rows_apart, planes_apart;
  uint32_t run_stride;  // Bytes.
  FastDivisor run_pieces;

  // Bytes into shared memory; the quads are first.
  int held_offset, outputs_offset, terms_offset, columns_offset;
};

std::optional<StretchPlan> plan_stretch(const Geometry& g, const DeviceLimits& device);

cudaError_t launch_stretch(const StretchPlan& plan, cudaStream_t stream);

}  // namespace jaxops::resize
