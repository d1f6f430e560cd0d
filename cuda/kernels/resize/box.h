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

struct Box {
  std::vector<Taps> axes;  // Innermost first. Untouched ones have identity taps.
  int element_bytes, sum_bytes;
  Lengths inputs, outputs;
  std::vector<int> order;  // The resized axes.
  double share;            // Of the memory limit, as estimated.

  BoxRows rows(const Lengths& lengths, int Taps::* whole) const;
};

std::optional<Box> choose_box(const Problem& problem);

}  // namespace jaxops::resize
