// What a caller asks of the scan kernels.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace jaxops::scan {

// The result's type. Integers wrap, so their sign does not matter.
enum class Element { kInt8, kInt16, kInt32, kInt64, kFloat16, kBfloat16, kFloat32, kFloat64 };

// A dense, non-empty array [lines, length, inner], summed along `length`.
struct Problem {
  const void* input;
  void* output;
  void* scratch;
  Element element;
  int element_bytes;
  bool counts;  // The input is bool, and the result kInt32 or kInt64.
  bool exclusive, reverse;
  int64_t lines, length, inner;
};

// The scratch that `run` needs. It is at most what docs/custom_calls.md has the caller provide.
int64_t scratch_needed(const Problem& problem);

// Chooses a kernel and enqueues it. Allocates nothing and does not wait.
cudaError_t run(const Problem& problem, cudaStream_t stream);

}  // namespace jaxops::scan
