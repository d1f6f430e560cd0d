// Moves a tile between a buffer and shared memory, in whole vectors.
#pragma once

#include <climits>

#include "common/elements.cuh"
#include "common/locate.cuh"
#include "common/side.h"

namespace jaxops {

// Calls visit(offset from the tile's lowest address, shared address, offset from the row's start)
// for the vectors of each row, from the last multiple of kAlignment before it.
template <int kAlignment, class Visit>
__device__ inline void for_vectors(const Side& side, const void* corner, Visit visit) {
  const int count = side.rows.size * side.row_vectors.value();
  const int lead = reinterpret_cast<uintptr_t>(corner) % kAlignment;
  char* const shared = shared_memory() + side.shared_start + lead % kVectorBytes;
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += kTileThreads) {
    const auto [row, vector] = side.row_vectors.divide(i);
    const Offsets start = locate(side.rows, row);
    const int in_row = vector * kVectorBytes - ((start.from + lead) & (kAlignment - 1));
    if (in_row < side.row_bytes) visit(start.from + in_row, shared + start.to + in_row, in_row);
  }
}

// Bytes `first` up to `end` of a vector, in pieces that grow and then shrink.
template <int kBytes>
__device__ inline void store_part(char* target, const char* shared, int& first, int end) {
  if constexpr (kBytes < kVectorBytes) {
    const auto store = [&] {
      using Word = Bits<kBytes>;
      __stcs(reinterpret_cast<Word*>(target + first),
             *reinterpret_cast<const Word*>(shared + first));
      first += kBytes;
    };
    if (first & kBytes && first + kBytes <= end) store();
    store_part<2 * kBytes>(target, shared, first, end);
    if (first + kBytes <= end) store();
  }
}

// Where the first element lies of a tile whose lowest address is `corner`.
__device__ inline char* in_shared(const Side& side, const void* corner) {
  return shared_memory() + side.shared_start + reinterpret_cast<uintptr_t>(corner) % kVectorBytes +
         side.corner_in_shared;
}

// Starts the copies. They run over the ends of rows, but stay within the buffer.
__device__ inline void request_tile(const Side& side, const char* source, const char* buffer_begin,
                                    const char* buffer_end) {
  const int lowest = max(buffer_begin - source, ptrdiff_t{-kVectorBytes});
  const int end = min(buffer_end - source, ptrdiff_t{INT_MAX});
  for_vectors<kVectorBytes>(side, source, [&](int offset, char* shared, int) {
    if (offset >= lowest && offset <= end - kVectorBytes) {
      copy_async<false>(reinterpret_cast<uint4*>(shared), source + offset);
      return;
    }
#pragma unroll 1
    for (int i = max(offset, lowest); i < min(offset + kVectorBytes, end); ++i)
      shared[i - offset] = source[i];
  });
  commit_copies();
}

// Leaves out each row's first or last sector where it has only part of it, and another tile all.
template <class T>
__device__ inline void store_tile(const Side& side, char* target, bool follows = false,
                                  bool is_followed = false) {
  for_vectors<kSectorBytes>(side, target, [&](int offset, const char* shared, int in_row) {
    const int sector = in_row - ((reinterpret_cast<uintptr_t>(target) + offset) & kVectorBytes);
    if ((follows && sector < 0) || (is_followed && sector + kSectorBytes > side.row_bytes)) return;
    const int left = side.row_bytes - in_row;
    if (in_row >= 0 && left >= kVectorBytes) {
      __stcs(reinterpret_cast<uint4*>(target + offset), *reinterpret_cast<const uint4*>(shared));
    } else {
      int first = max(0, -in_row);
      store_part<sizeof(T)>(target + offset, shared, first, min(left, kVectorBytes));
    }
  });
}

}  // namespace jaxops
