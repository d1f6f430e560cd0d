// What a caller asks of the resize kernels.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "kernels/resize/shared/epilogue.h"
#include "kernels/resize/shared/taps.h"

namespace jaxops::resize {

constexpr int kMaxAxes = 3;

// An H100's memory, on which all estimates of time rest.
constexpr double kBytesPerMicrosecond = 3.04e6;

// Where narrow elements take two calls, the first writes float32 and the last reads it.
enum class Stage { kOnly, kFirst, kLast };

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
  Stage stage = Stage::kOnly;
};

}  // namespace jaxops::resize
