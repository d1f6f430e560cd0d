// The shape of a tile for overlap_tile.cu.
#pragma once

#include <array>
#include <vector>

#include "kernels/copy/overlap_levels.h"

namespace jaxops::copy {

constexpr int kResidentBoxes = 5;  // On a multiprocessor, at most.
constexpr int kSmallGroup = 4, kLargeGroup = 8;

// A block's positions, and the terms that it stages at a time, a chunk. A thread takes an item: one
// period and phase on each dimension. From there it makes `strokes` along dimension `stroked`.
struct Box {
  struct Extent {
    int periods = 1, phases = 1, terms = 1;  // The periods of the items alone.
  };
  std::array<Extent, kMaxDimensions> extents;
  int stroked, strokes;

  int periods(int d) const { return extents[d].periods * (d == stroked ? strokes : 1); }
  int windows(int d, const Dimension& dimension) const;
  int64_t items() const;
  // The strokes that a thread sums at once.
  int group() const { return strokes % kLargeGroup ? kSmallGroup : kLargeGroup; }
};

// What a chunk reads of the source.
struct Footprint {
  enum Index { kWindow, kPhase, kTerm, kIndices };
  struct Run {
    int dimension;
    Index index;
    int64_t count, stride;  // The stride counts bytes.
  };

  Footprint(const std::vector<Dimension>& dimensions, const Box& box, int element_bytes);

  std::array<Run, kIndices * kMaxDimensions> runs;  // Those that move, by ascending stride.
  int rank = 0;
  int row_rank = 0;  // The first so many are contiguous.
  int element_bytes;
  int64_t row_bytes, rows = 1;
};

// The pieces of the result that neighbouring threads write.
struct ResultRuns {
  int64_t length;
  bool on_sectors;
};

ResultRuns result_runs(const std::vector<Dimension>& dimensions, const Box& box, int element_bytes);

// How a footprint lies in shared memory.
struct Staging {
  double vectors;  // That threads try to load.
  int row_digits;
  double bytes;
  double passes;  // That a warp needs for one term.
};

// In proportion to the kernel's time.
double cost(const std::vector<Dimension>& dimensions, const Box& box, const Footprint& footprint,
            const Staging& staging);

// The best for each dimension that is long enough for strokes, by a guess at its staging.
std::vector<Box> choose_boxes(const std::vector<Dimension>& dimensions, int element_bytes);

}  // namespace jaxops::copy
