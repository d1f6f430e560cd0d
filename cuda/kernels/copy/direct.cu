// Threads take the target's elements in order. That is at the limit where both views have long
// rows of vectors, and right for any copy.
#include "common/elements.cuh"
#include "common/locate.cuh"
#include "kernels/copy/direct.h"

namespace jaxops::copy {

constexpr int kThreads = 128;

struct DirectPlan {
  const char* source;
  char* target;
  Digits<32> elements;  // A piece spans under 2^31 bytes.
};

template <class T, int kPerThread>
__global__ void __launch_bounds__(kThreads) copy_direct(const __grid_constant__ DirectPlan plan) {
  const int first = blockIdx.x * (kThreads * kPerThread) + threadIdx.x;
  int indices[kPerThread];
#pragma unroll
  for (int i = 0; i < kPerThread; ++i)
    indices[i] = min(first + i * kThreads, plan.elements.size - 1);
  Offsets offsets[kPerThread];
  locate(plan.elements, indices, offsets);
  T values[kPerThread];
#pragma unroll
  for (int i = 0; i < kPerThread; ++i)
    values[i] = __ldg(reinterpret_cast<const T*>(plan.source + offsets[i].from));
#pragma unroll
  for (int i = 0; i < kPerThread; ++i) {
    if (first + i * kThreads < plan.elements.size)
      store_streaming(reinterpret_cast<T*>(plan.target + offsets[i].to), values[i]);
  }
}

cudaError_t launch_direct(const Problem& problem, cudaStream_t stream) {
  DirectPlan plan{problem.source, problem.target};
  for (const Axis& axis : problem.axes) {
    if (!plan.elements.push(axis.length, axis.source_stride, axis.target_stride))
      return cudaErrorInvalidValue;
  }
  return with_bits<1, 2, 4, 8, 16>(problem.element_bytes, [&](auto type) {
    using T = typename decltype(type)::type;
    constexpr int kPerThread = 32 / std::max<int>(4, sizeof(T));
    return launch(copy_direct<T, kPerThread>,
                  {ceil_div(plan.elements.size, kThreads * kPerThread), kThreads, 0}, stream, plan);
  });
}

}  // namespace jaxops::copy
