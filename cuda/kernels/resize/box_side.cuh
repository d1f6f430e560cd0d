// Moves a box between a buffer and shared memory, in whole vectors.
#pragma once

#include "common/row_copy.cuh"
#include "kernels/resize/passes_plan.h"

namespace jaxops::resize {

__device__ inline ListedRow* listed_rows(const BoxSide& side) {
  return at_shared<ListedRow>(shared_address(side.list_offset));
}

// Two tiles can round an output differently, so a tile that moved back leaves out what it shares.
// The first warps are busy elsewhere. A barrier must follow.
__device__ inline void list_rows(const BoxSide& side, int overlapping) {
#pragma unroll 1
  for (int row = blockDim.x - 1 - threadIdx.x; row < side.rows.size; row += blockDim.x) {
    ListedRow listed{0, 0};
    bool own = true;
#pragma unroll 1
    for (int d = 0, rest = row; d < side.rows.count; ++d) {
      const auto& digit = side.rows.digits[d];
      const auto [above, index] = digit.length.divide(rest);
      listed.in_buffer += index * digit.stride.from;
      listed.in_shared += index * digit.stride.to;
      if (overlapping >> (d + 1) & 1) own &= index >= side.overlaps[d + 1];
      rest = above;
    }
    if (!own) listed.in_buffer = -1;
    listed_rows(side)[row] = listed;
  }
}

// Calls visit(row, bytes into it) for each thread's first vector of each row, counting from the
// sector in which the row starts.
template <class Visit>
__device__ inline void for_rows(const BoxSide& side, const char* corner, Visit visit) {
  const int lead = reinterpret_cast<uintptr_t>(corner) % kSectorBytes;
  const int count = side.rows.size * side.row_threads.value();
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    const auto [index, thread] = side.row_threads.divide(i);
    const ListedRow row = listed_rows(side)[index];
    visit(row, thread * kVectorBytes - ((row.in_buffer + lead) & (kSectorBytes - 1)));
  }
}

// Starts the copies. They run over the ends of rows, but stay within the buffer.
__device__ inline void request_box(const BoxSide& side, const char* source, const char* end) {
  const uint32_t shared = shared_address(reinterpret_cast<uintptr_t>(source) % kVectorBytes);
  const int turn = side.row_threads.value() * kVectorBytes, bytes = side.row_bytes;
  const auto request = [&](auto at_the_end) {
    for_rows(side, source, [&](ListedRow row, int at) {
      if (at <= -kVectorBytes) at += turn;
#pragma unroll 1
      for (; at < bytes; at += turn) {
        uint4* const target = at_shared<uint4>(shared + row.in_shared + at);
        const char* const vector = source + (row.in_buffer + at);
        if constexpr (decltype(at_the_end)::value) {
          copy_part_async(target, vector, min(end - vector, ptrdiff_t{kVectorBytes}));
        } else {
          copy_async(target, vector);
        }
      }
    });
  };
  if (end - source >= side.reach + kVectorBytes) return request(std::false_type{});
  request(std::true_type{});
}

// Whole vectors go first, and then the ends of each row.
__device__ inline void store_box(const BoxSide& side, int overlapping, uint32_t shared,
                                 char* target) {
  const int left_out = overlapping & 1 ? side.overlaps[0] : 0;
  const int turn = side.row_threads.value() * kVectorBytes, bytes = side.row_bytes - left_out;
  shared += left_out;
  target = pinned(target + left_out);
  for_rows(side, target, [&](ListedRow row, int at) {
    if (at < 0) at += turn;
    if (row.in_buffer < 0) return;
#pragma unroll 1
    for (; at <= bytes - kVectorBytes; at += turn)
      store_streaming(reinterpret_cast<uint4*>(element_at(target, row.in_buffer + at)),
                      *at_shared<uint4>(shared + row.in_shared + at));
  });
  if (!side.ragged) return;
#pragma unroll 1
  for (int i = blockDim.x - 1 - threadIdx.x; i < 2 * side.rows.size; i += blockDim.x) {
    const ListedRow row = listed_rows(side)[i / 2];
    if (row.in_buffer < 0) continue;
    char* const start = target + row.in_buffer;
    const int head = -reinterpret_cast<uintptr_t>(start) % kVectorBytes;
    const int at = i % 2 ? head + (max(0, bytes - head) & -kVectorBytes) : head - kVectorBytes;
    int begin = max(0, -at);
    store_part<1>(start + at, shared + row.in_shared + at, begin, min(bytes - at, kVectorBytes));
  }
}

}  // namespace jaxops::resize
