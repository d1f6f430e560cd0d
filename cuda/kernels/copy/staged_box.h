// A box of a strided view, staged in shared memory as contiguous rows.
#pragma once

#include "common/digits.h"
#include "common/row_copy.h"

namespace jaxops::copy {

constexpr int kTileThreads = 256;
constexpr int kMaxTileAxes = 14;  // Each at least doubles a tile.

struct StagedBox {
  Digits<kMaxTileAxes> rows;  // From the buffer to shared memory.
  RowCopy copy;
  int corner, corner_in_shared;  // From the box's lowest address to its first element.
  int shared_start;              // Bytes into shared memory.

  // Once `rows` is complete.
  void plan_copy(int row_bytes) {
    int strides = 0;
    for (int d = 0; d < rows.count; ++d) strides |= rows.digits[d].stride.from;
    copy = plan_row_copy(rows.size, row_bytes, strides, kTileThreads);
  }
};

}  // namespace jaxops::copy
