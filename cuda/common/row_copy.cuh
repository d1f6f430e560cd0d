// Copies rows of any length and alignment between global and shared memory, in whole vectors.
//
// `row_at(row)` gives a row's offsets in bytes: `.from` in global memory and `.to` in shared.
#pragma once

#include <climits>

#include "common/elements.cuh"
#include "common/row_copy.h"

namespace jaxops {

// Where the first row lies in shared memory, in a region that starts on a vector.
__device__ inline uint32_t aligned_as(const void* global, uint32_t region) {
  return region + reinterpret_cast<uintptr_t>(global) % kVectorBytes;
}

// For evenly spaced rows.
struct StridedRows {
  struct Row {
    int64_t from;
    int to;
  };
  int64_t stride;
  int pitch;

  __device__ Row operator()(int row) const { return {row * stride, row * pitch}; }
};

// Calls visit(row's offsets, bytes into the row) for a thread's first vector in each of its rows.
template <class RowAt, class Visit>
__device__ inline void for_first_vectors(const RowCopy& copy, const char* global,
                                         const RowAt& row_at, Visit visit) {
  const int count = copy.rows * copy.row_threads.value();
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += blockDim.x) {
    const auto [index, thread] = copy.row_threads.divide(i);
    const auto row = row_at(index);
    // Starting on a sector, no two requests share one.
    const int misalignment = reinterpret_cast<uintptr_t>(global + row.from) & (kSectorBytes - 1);
    visit(row, thread * kVectorBytes - misalignment);
  }
}

struct Buffer {
  const char *begin, *end;
};

// Starts the copies and commits them. They read nothing outside `buffer`.
template <class RowAt>
__device__ inline void load_rows(const RowCopy& copy, const RowAt& row_at, const char* global,
                                 uint32_t shared, const Buffer& buffer) {
  const int turn = copy.row_threads.value() * kVectorBytes;
  for_first_vectors(copy, global, row_at, [&](auto row, int at) {
    const char* const start = global + row.from;
    if (at <= -kVectorBytes) at += turn;
    const char* source = start + at;
    uint32_t target = shared + row.to + at;
    const uint32_t end = shared + row.to + copy.row_bytes;
    if (source >= buffer.begin && start + copy.row_bytes + kVectorBytes <= buffer.end) {
#pragma unroll 1
      for (; target < end; target += turn, source += turn)
        copy_async(at_shared<uint4>(target), source);
      return;
    }
#pragma unroll 1
    for (; target < end; target += turn, source += turn) {
      if (source >= buffer.begin && source + kVectorBytes <= buffer.end) {
        copy_async(at_shared<uint4>(target), source);
        continue;
      }
#pragma unroll 1
      for (int i = 0; i < kVectorBytes; ++i) {
        if (source + i >= buffer.begin && source + i < buffer.end)
          *at_shared<char>(target + i) = source[i];
      }
    }
  });
  commit_copies();
}

// Bytes `first` up to `end` of a vector, in pieces that grow from kBytes and then shrink.
template <int kBytes>
__device__ inline void store_part(char* target, uint32_t shared, int& first, int end) {
  if constexpr (kBytes < kVectorBytes) {
    using Word = Bits<kBytes>;
    const auto store = [&] {
      store_streaming(reinterpret_cast<Word*>(target + first), *at_shared<Word>(shared + first));
      first += kBytes;
    };
    if (first & kBytes && first + kBytes <= end) store();
    store_part<2 * kBytes>(target, shared, first, end);
    if (first + kBytes <= end) store();
  }
}

// Where tiles overlap along their rows, a sector that one has only part of is left to the other.
struct Neighbours {
  bool before = false, after = false;
};

// Whole vectors go first, and then the ends of each row, in pieces of kUnitBytes or more.
template <int kUnitBytes, class RowAt>
__device__ inline void store_rows(const RowCopy& copy, const RowAt& row_at, char* global,
                                  uint32_t shared, Neighbours neighbours = {}) {
  const int turn = copy.row_threads.value() * kVectorBytes;
  const auto in_sector = [](const char* address) {
    return static_cast<int>(reinterpret_cast<uintptr_t>(address) % kSectorBytes);
  };
  for_first_vectors(copy, global, row_at, [&](auto row, int at) {
    char* const start = global + row.from;
    const int begin = neighbours.before ? -in_sector(start) & (kSectorBytes - 1) : 0;
    const int end = copy.row_bytes - (neighbours.after ? in_sector(start + copy.row_bytes) : 0);
    if (at < begin) at += turn;
    char* target = start + at;
#pragma unroll 1
    for (; at <= end - kVectorBytes; at += turn, target += turn)
      store_streaming(reinterpret_cast<uint4*>(target), *at_shared<uint4>(shared + row.to + at));
  });
  if (!copy.ragged && (in_sector(global) | copy.row_bytes) % kVectorBytes == 0) return;

  // The last threads take the ends, since they are the likeliest to have had no vector.
#pragma unroll 1
  for (int i = blockDim.x - 1 - threadIdx.x; i < 2 * copy.rows; i += blockDim.x) {
    const bool is_tail = i % 2;
    if (is_tail ? neighbours.after : neighbours.before) continue;
    const auto row = row_at(i / 2);
    char* const start = global + row.from;
    const int head = -in_sector(start) & (kVectorBytes - 1);
    const int at =
        is_tail ? head + (max(0, copy.row_bytes - head) & -kVectorBytes) : head - kVectorBytes;
    int first = max(0, -at);
    store_part<kUnitBytes>(start + at, shared + row.to + at, first,
                           min(copy.row_bytes - at, kVectorBytes));
  }
}

}  // namespace jaxops
