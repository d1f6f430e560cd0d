// The digits of a linear index, each with a stride in two layouts.
#pragma once

#include "common/arithmetic.h"

namespace jaxops {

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

  // Of one index. The highest digit takes whatever is left.
  __host__ __device__ Offsets operator()(int index) const {
    Offsets offsets{0, 0};
    const Digit* digit = digits;
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (; digit + 1 < digits + count; ++digit) {
      const auto [rest, place] = digit->length.divide(index);
      offsets.from += place * digit->stride.from;
      offsets.to += place * digit->stride.to;
      index = rest;
    }
    return {offsets.from + index * digit->stride.from, offsets.to + index * digit->stride.to};
  }
};

}  // namespace jaxops
