// Where a box and its intermediates lie in shared memory, and in what order lanes take the lines.
#pragma once

#include <optional>

#include "kernels/resize/box.h"

namespace jaxops::resize {

struct Placement {
  Lengths strides;  // Bytes.
  int bytes;
};

// The inputs that the four lanes of a quad read at once.
using QuadInputs = std::array<int, 4>;

struct Layout {
  std::array<Placement, kMaxAxes + 1> arrays;  // The input, and the result of each pass.
  std::array<int, kMaxAxes> leads;     // The axis along which a pass's lines are neighbours.
  std::array<int, kMaxAxes> readings;  // An index into the pass's ways to read.
  double conflicts;                    // Passes through shared memory for each access.

  // The passes go back and forth between two regions.
  int region_bytes(int region) const {
    return round_up(std::max(arrays[region].bytes, arrays[region + 2].bytes), kVectorBytes);
  }
};

// The axes of a pass's lines, fastest first.
std::vector<int> line_axes(const Box& box, int pass, int lead);

// The layout with the fewest bank conflicts; null if none fits `room` bytes.
std::optional<Layout> lay_out(const Box& box, const std::vector<std::vector<QuadInputs>>& readings,
                              int room);

}  // namespace jaxops::resize
