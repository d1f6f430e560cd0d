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
};

}  // namespace jaxops
