// Moves a box between a buffer and shared memory, in whole vectors.
#pragma once

#include "common/side.cuh"
#include "kernels/resize/passes_plan.h"

namespace jaxops::resize {

// Starts the copies. They run over the ends of rows, but stay within the buffer.
__device__ inline void request_box(const BoxSide& side, const char* source, const char* end) {
  const int lead = reinterpret_cast<uintptr_t>(source) % kSectorBytes;
  const int last = min(end - source, ptrdiff_t{INT_MAX}) - kVectorBytes;
  const int turn = side.row_threads.value() * kVectorBytes;
#pragma unroll 1
  for (int i = threadIdx.x; i < side.rows.size * side.row_threads.value(); i += blockDim.x) {
    const auto [row, thread] = side.row_threads.divide(i);
    const Offsets start = locate(side.rows, row);
    int at = thread * kVectorBytes - ((start.from + lead) & (kSectorBytes - 1));
    if (at <= -kVectorBytes) at += turn;
    const uint32_t shared = shared_address(lead % kVectorBytes + start.to);
    const char* const global = source + start.from;
    const int whole_until = min(side.row_bytes - 1, last - start.from);
#pragma unroll 1
    for (; at <= whole_until; at += turn) copy_async<false>(at_shared<uint4>(shared + at), global + at);
    if (at < side.row_bytes)
      copy_part_async(at_shared<uint4>(shared + at), global + at, end - (global + at));
  }
  commit_copies();
}

// False for a row that the tile before this one stores.
__device__ inline bool locate_own(const BoxSide& side, int overlapping, int row, Offsets& start) {
  start = locate(side.rows, row);
  if (overlapping <= 1) return true;
  bool own = true;
#pragma unroll 1
  for (int d = 0; d < side.rows.count; ++d) {
    const auto [rest, index] = side.rows.digits[d].length.divide(row);
    own &= !(overlapping >> (d + 1) & 1) || index >= side.overlaps[d + 1];
    row = rest;
  }
  return own;
}

// Two tiles can round an output differently, so only the first stores what they share. Whole
// vectors go first, and then the ends of each row.
__device__ inline void store_box(const BoxSide& side, int overlapping, uint32_t shared,
                                 char* target) {
  const int shared_bytes = overlapping & 1 ? side.overlaps[0] : 0;
  const int bytes = side.row_bytes - shared_bytes;
  shared += shared_bytes;
  target += shared_bytes;
  const int lead = reinterpret_cast<uintptr_t>(target) % kSectorBytes;
  const int turn = side.row_threads.value() * kVectorBytes;
  Offsets start;
#pragma unroll 1
  for (int i = threadIdx.x; i < side.rows.size * side.row_threads.value(); i += blockDim.x) {
    const auto [row, thread] = side.row_threads.divide(i);
    if (!locate_own(side, overlapping, row, start)) continue;
    int at = thread * kVectorBytes - ((start.from + lead) & (kSectorBytes - 1));
    if (at < 0) at += turn;
    char* const global = target + start.from;
#pragma unroll 1
    for (; at <= bytes - kVectorBytes; at += turn)
      __stcs(reinterpret_cast<uint4*>(global + at), *at_shared<uint4>(shared + start.to + at));
  }
  if (!side.ragged) return;
#pragma unroll 1
  for (int i = blockDim.x - 1 - threadIdx.x; i < 2 * side.rows.size; i += blockDim.x) {
    if (!locate_own(side, overlapping, i / 2, start)) continue;
    const int head = -(start.from + lead) & (kVectorBytes - 1);
    const int at = i % 2 ? head + (max(0, bytes - head) & -kVectorBytes) : head - kVectorBytes;
    int begin = max(0, -at);
    store_part<1>(target + start.from + at, at_shared<char>(shared + start.to + at), begin,
                  min(bytes - at, kVectorBytes));
  }
}

}  // namespace jaxops::resize
