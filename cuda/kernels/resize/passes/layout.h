// Where a box and its intermediates lie in shared memory, and in what order lanes take the lines.
#pragma once

#include "kernels/resize/passes/box.h"

namespace jaxops::resize {

struct Placement {
  Lengths strides;  // Bytes.
  int bytes;
};

// The inputs that the four lanes of a quad read at once.
using QuadInputs = std::array<int, 4>;

struct Layout {
  std::array<Placement, kMaxPasses + 1> arrays;  // The input, and the result of each pass.
  std::array<int, kMaxPasses>
      neighbour_axes;                    // The axis along which a pass's lines are neighbours.
  std::array<int, kMaxPasses> readings;  // An index into the pass's ways to read.

  // The passes go back and forth between two regions.
  int region_bytes(int region) const {
    return round_up(region ? arrays[1].bytes : std::max(arrays[0].bytes, arrays[2].bytes),
                    kVectorBytes);
  }
};

// The axes of a pass's lines, fastest first.
std::vector<int> line_axes(const Box& box, int pass, int neighbour_axis);

// The layout with the fewest bank conflicts, whose padding keeps within `room` bytes.
Layout lay_out(const Box& box, const std::vector<std::vector<QuadInputs>>& readings, int room);

}  // namespace jaxops::resize
