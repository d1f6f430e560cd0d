// What a caller asks of the kernel that sums a view into zeros. docs/custom_calls.md defines it.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <vector>

#include "kernels/copy/problem.h"

namespace jaxops::copy {

constexpr int kMaxSummingLevels = 3;

enum class Number { kFloat16, kBfloat16, kFloat32, kFloat64 };

// One digit of a position in the result. Strides count elements.
struct Level {
  int64_t stride;
  int64_t windows, step, length;
  int64_t window_stride, element_stride;  // In the source.

  bool sums() const { return step ? windows > 1 : windows > length; }
  int64_t places() const { return step ? (windows - 1) * step + length : length; }
};

struct OverlapAdd {
  const void* source;
  void* target;
  Number number;
  bool widens;  // The result is float32, though the source has 16 bits.
  int64_t source_size, target_size;
  int64_t source_offset, target_offset;
  std::vector<Level> levels;  // Outermost first.
  std::vector<Axis> repeats;  // Strides count elements, and a target's may be zero.
};

// Enqueues the kernel. Allocates no GPU memory and does not wait.
cudaError_t run(OverlapAdd problem, cudaStream_t stream);

}  // namespace jaxops::copy
