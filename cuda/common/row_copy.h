// How a block's threads share the copying of rows between global and shared memory.
#pragma once

#include <algorithm>

#include "common/arithmetic.h"
#include "common/device_limits.h"

namespace jaxops {

// A row lies as far past a multiple of 16 bytes in shared memory as it does in global memory, so
// whole vectors move however it is aligned. Loads therefore run over both ends of a row.
struct RowCopy {
  int rows, row_bytes;
  FastDivisor row_threads;  // Each takes every `row_threads`-th vector of its row.
  bool ragged;              // The rows differ in how far past a vector they start.
};

// Gives a row as many threads as keep the block busy in one round, but `fewest` if it can use them.
// Fewer spend less on finding their rows, but with 8, transposes lost up to 7 points on an H100.
// `strides` is the bitwise or of the distances between rows.
inline RowCopy plan_row_copy(int rows, int row_bytes, int64_t strides, int threads,
                             int fewest = kWarp) {
  const int sectors = ceil_div(row_bytes, kSectorBytes) + (strides % kSectorBytes != 0);
  const int row_threads = 2 * even_part(sectors, std::max(fewest, threads / rows) / 2);
  return {rows, row_bytes, FastDivisor(row_threads), strides % kVectorBytes != 0};
}

// The least distance in shared memory, from `bytes` on, that is aligned as `stride` is.
constexpr int64_t pitch_aligned_as(int64_t stride, int64_t bytes) {
  return bytes + ((stride - bytes) & (kVectorBytes - 1));
}

}  // namespace jaxops
