// What a caller asks of the copy kernels.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <vector>

namespace jaxops::copy {

// The bound on 32-bit indices. It leaves room for the threads of a last, partly idle block.
constexpr int64_t kMaxIndex = INT32_MAX - (1 << 20);

// Strides count bytes.
struct Axis {
  int64_t length;
  int64_t source_stride;
  int64_t target_stride;  // Positive.
};

// Between two non-empty views that share no byte. The target does not overlap itself.
struct Problem {
  const char* source;  // The views' first elements.
  char* target;
  const char* source_begin;  // The source's buffer, any of which may be read.
  const char* source_end;
  int element_bytes;
  std::vector<Axis> axes;
};

// Chooses kernels and enqueues them. Allocates no GPU memory and does not wait.
cudaError_t run(Problem problem, cudaStream_t stream);

}  // namespace jaxops::copy
