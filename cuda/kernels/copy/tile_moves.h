// How a tile lies in shared memory, and which thread moves which of its elements there.
#pragma once

#include <vector>

#include "kernels/copy/tile_shape.h"

namespace jaxops::copy {

// Part of a tile's axis: `length` indices, `spacing` apart, but none beyond `last`.
struct Factor {
  int axis;
  int64_t length, spacing, last;
};

struct Work {
  std::vector<Factor> items, steps;
};

// One side of a tile in shared memory.
struct Placement {
  std::vector<int64_t> strides;
  int64_t bytes;
  double cost;
};

struct Moves {
  Work work;
  Placement from, to;
};

// With few bank conflicts. At least `slack` bytes part the source's rows.
Moves choose_moves(const Layouts& layouts, const Extents& extents, int slack);

int64_t size_of(const std::vector<Factor>& factors);

// Of the first `count` indices, the lowest factor first. Indices past the last start over.
std::vector<int64_t> offsets_of(const std::vector<Factor>& factors,
                                const std::vector<int64_t>& strides, int64_t count);

}  // namespace jaxops::copy
