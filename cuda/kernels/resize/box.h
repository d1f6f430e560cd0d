// Which box a block of passes.cu takes, and in what order it resizes the axes.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "kernels/resize/passes_plan.h"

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
  int sheets, chunks, parts, part_groups;
  double instructions, accesses;  // Of all warps.
  double longest;                 // The instructions of the busiest warp.
};

struct Box {
  std::vector<Taps> axes;  // Innermost first. Untouched ones have identity taps.
  int element_bytes, sum_bytes;
  Stage stage;
  int threads, shared_bytes;  // That a block may have.
  Lengths inputs, outputs;
  std::vector<int> order;  // The resized axes.

  int axis_count() const { return axes.size(); }
  int bytes_of(int Taps::* whole) const {
    return stage == (whole == &Taps::inputs ? Stage::kLast : Stage::kFirst) ? sum_bytes
                                                                            : element_bytes;
  }
  int64_t size(const Lengths& lengths) const;
  BoxRows rows(const Lengths& lengths, int Taps::* whole) const;

  // Of the pass that leaves these lengths.
  Share share(int pass, const Lengths& lengths) const;
};

// `conflicts` multiplies the accesses to shared memory.
double box_microseconds(const Box& box, double conflicts, const DeviceLimits& device);

// The few that promise most, best first.
std::vector<Box> choose_boxes(const Problem& problem, const DeviceLimits& device);

}  // namespace jaxops::resize
