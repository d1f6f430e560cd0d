// How far a tile extends along each axis.
#pragma once

#include <vector>

#include "kernels/copy/problem.h"

namespace jaxops::copy {

using Extents = std::vector<int64_t>;

// One of a copy's two buffers.
struct Layout {
  Layout(const Problem& problem, int64_t Axis::* stride, int64_t bridged_bytes);

  // How a tile lies in the buffer: the first `row_rank` axes of `order` make up a row.
  struct Rows {
    size_t row_rank;
    int64_t row_bytes, count;
  };
  Rows rows(const Extents& extents) const;

  int element_bytes;
  int64_t bridged_bytes;  // A row runs on over gaps up to this long.
  std::vector<int64_t> strides;
  std::vector<int> order;  // The axes that move, by ascending stride.
};

struct Layouts {
  explicit Layouts(const Problem& problem);
  Layout from, to;
};

// For about `capacity` bytes of shared memory.
Extents choose_extents(const Problem& problem, const Layouts& layouts, int64_t capacity);

}  // namespace jaxops::copy
