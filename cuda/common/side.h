// Tiles that a block stages in shared memory.
#pragma once

#include "common/digits.h"

namespace jaxops {

constexpr int kTileThreads = 256;
constexpr int kMaxSharedBytes = 64 * 1024;  // What a block can have on every supported GPU.
constexpr int kMaxTileAxes = 14;            // Each at least doubles a tile.

// A tile in one buffer: contiguous rows. Each lies in shared memory as far past a multiple of 16
// bytes as it does in the buffer, so whole vectors move however the view is aligned.
struct Side {
  Digits<kMaxTileAxes> rows;  // From the buffer to shared memory.
  FastDivisor row_vectors;    // That a row can touch.
  int row_bytes;
  int corner, corner_in_shared;  // From the tile's lowest address to its first element.
  int shared_start;              // Bytes into shared memory.
};

}  // namespace jaxops
