// What a caller asks of the resize kernels.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "kernels/resize/shared/epilogue.h"
#include "kernels/resize/shared/taps.h"

namespace jaxops::resize {

constexpr int kMaxAxes = 3;

struct ResizedAxis {
  int64_t before;  // The product of the untouched axes between the previous resized axis and this.
  Taps taps;
  Taps transposed;  // Unused for kBits.
};

// A dense, non-empty array [before, axis, before, axis, ..., inner].
struct Problem {
  const void* input;
  void* output;
  Element element;
  int element_bytes;
  int axis_count;
  ResizedAxis axes[kMaxAxes];
  int64_t inner;
  Epilogue epilogue;

  // The bytes, up to a vector's, that divide the addresses of all the arrays.
  int alignment() const {
    const uintptr_t multiples = reinterpret_cast<uintptr_t>(input) |
                                reinterpret_cast<uintptr_t>(output) | epilogue.to_addend |
                                kVectorBytes;
    return multiples & -multiples;
  }
};

}  // namespace jaxops::resize
