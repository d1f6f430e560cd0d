// Tiles for overlap_tile.cu: the grid, and where a box lies in shared memory.
#pragma once

#include "common/device_limits.h"
#include "kernels/copy/overlap_box.h"
#include "kernels/copy/staged_box.h"

namespace jaxops::copy {

struct TiledDimension : Dimension {
  FastDivisor period_tiles, phase_tiles;  // Digits of a block's index.
  FastDivisor chunks;                     // A digit of a chunk's.
  FastDivisor items, phases;              // A digit of an item's, and the lower part of that.
  int start;                              // The first period.
  int box_periods, box_terms, box_windows;
  int window_pitch, phase_pitch, term_pitch;  // Bytes in shared memory.
};

// Where a block's box starts, for one chunk. It is the first thing in shared memory.
struct alignas(kVectorBytes) Corner {
  int64_t zero;          // Stands in for a missing term.
  uint32_t origin;       // In the source.
  bool lands;            // Or nothing in the chunk is a term of the box.
  int inner_strokes[2];  // The range of those that miss no window.
  struct alignas(kVectorBytes) Start {
    int period, phase, term, window;
  } starts[kMaxDimensions];
};

struct OverlapTilePlan {
  const char* source;  // The buffers.
  char* target;
  int64_t source_bytes;
  int source_offset, target_offset;
  bool widens, covers_result;
  bool writes_sectors;  // No two warps share one.
  double cost;          // As overlap_box.h counts it.
  LaunchShape launch;
  StagedBox staged;
  int sums_offset;  // Bytes into shared memory, where sums wait for the next chunk of their terms.
  int items, chunks;
  int rank, stroked, strokes, group;
  TiledDimension dimensions[kMaxDimensions];  // Innermost first.
  struct {
    FastDivisor periods;
    int positions, target, pitch;
    unsigned extent;
  } stroke;  // What one moves.
  struct {
    int pitch;
    int windows;                // 1 if a term goes back a window on the stroked dimension.
  } sweeps[kMaxSummingLevels];  // The loops over terms, innermost first.
};

// Null where no tile serves. The plan lacks its addresses, and lasts until this thread's next call.
const OverlapTilePlan* plan_overlap_tile(const OverlapAdd& problem, int element_bytes);

template <class T>
cudaError_t launch_overlap_tile(OverlapTilePlan plan, const OverlapAdd& problem,
                                cudaStream_t stream);

}  // namespace jaxops::copy
