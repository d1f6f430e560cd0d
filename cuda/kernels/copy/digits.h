// From a linear index to offsets in two layouts.
#pragma once

#include "common/arithmetic.h"

namespace jaxops::copy {

struct Offsets {
  int from;
  int to;
};

template <int kCapacity>
struct Digits {
  struct Digit {
    FastDivisor length;
    Offsets stride;
  };

  int count = 0;
  int size = 1;
  Digit digits[kCapacity]{};  // Lowest first.

  // False if there is no room.
  bool push(int64_t length, int64_t from, int64_t to) {
    if (length == 1) return true;
    if (count == kCapacity) return false;
    digits[count++] = {FastDivisor(length), {static_cast<int>(from), static_cast<int>(to)}};
    size *= length;
    return true;
  }

  // Several indices at once share the loads of each digit.
  template <int N>
  __host__ __device__ void locate(int (&indices)[N], Offsets (&offsets)[N]) const {
#pragma unroll
    for (int i = 0; i < N; ++i) offsets[i] = {0, 0};
    int d = 0;
#pragma unroll 1
    for (; d + 1 < count; ++d) {
      const Digit digit = digits[d];
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const auto [rest, index] = digit.length.divide(indices[i]);
        offsets[i].from += index * digit.stride.from;
        offsets[i].to += index * digit.stride.to;
        indices[i] = rest;
      }
    }
    const Offsets last = digits[d].stride;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      offsets[i].from += indices[i] * last.from;
      offsets[i].to += indices[i] * last.to;
    }
  }

  __host__ __device__ Offsets locate(int index) const {
    int indices[] = {index};
    Offsets offsets[1];
    locate(indices, offsets);
    return offsets[0];
  }
};

}  // namespace jaxops::copy
