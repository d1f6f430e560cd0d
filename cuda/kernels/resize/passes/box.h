// The box that a block of passes.cu takes, and the order in which it resizes the axes.
#pragma once

#include <array>
#include <vector>

#include "kernels/resize/passes/plan.h"

namespace jaxops::resize {

using Lengths = std::array<int, kMaxBoxAxes>;

// A box in one of the two buffers: rows that end with axis `row_axis`.
struct BoxRows {
  int row_axis;
  int64_t row_bytes, count;
};

// How the warps share one pass.
struct Share {
  int lines, taps;
  int steps, pair_taps;  // No steps without tensor cores.
  bool in_pairs;
  int fragments, chunks, parts, part_groups;
  double instructions, accesses;  // Of all warps.
  double longest;                 // The instructions of the busiest warp.
};

struct Box {
  std::vector<Taps> axes;  // Innermost first. Untouched ones have identity taps.
  int element_bytes, sum_bytes, staged_bytes;
  int threads, shared_bytes;  // That a block may have.
  Lengths inputs, outputs;
  std::vector<int> order;  // The resized axes, as the passes take them.

  int axis_count() const { return axes.size(); }
  int bytes_of(int Taps::* whole) const {
    return whole == &Taps::inputs ? element_bytes : staged_bytes;
  }
  int64_t size(const Lengths& lengths) const;
  BoxRows rows(const Lengths& lengths, int Taps::* whole) const;

  // Of the pass that leaves these lengths.
  Share share(int pass, const Lengths& lengths) const;

  Work work() const;
};

// The box must be within the limits that tiles.cc checks.
PassesPlan plan_box(const Box& box);

}  // namespace jaxops::resize
