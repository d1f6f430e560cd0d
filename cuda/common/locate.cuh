// From a linear index to its offsets.
#pragma once

#include "common/digits.h"

namespace jaxops {

// Several indices at once share the loads of each digit.
template <int kCapacity, int N>
__device__ inline void locate(const Digits<kCapacity>& map, int (&indices)[N],
                              Offsets (&offsets)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) offsets[i] = {0, 0};
  int d = 0;
#pragma unroll 1
  for (; d + 1 < map.count; ++d) {
    const auto digit = map.digits[d];
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const auto [rest, index] = digit.length.divide(indices[i]);
      offsets[i].from += index * digit.stride.from;
      offsets[i].to += index * digit.stride.to;
      indices[i] = rest;
    }
  }
  const Offsets last = map.digits[d].stride;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    offsets[i].from += indices[i] * last.from;
    offsets[i].to += indices[i] * last.to;
  }
}

}  // namespace jaxops
