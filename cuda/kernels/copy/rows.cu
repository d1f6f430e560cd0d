// For a crop, whose rows are misaligned: a thread fills whole vectors of the target, each from one
// row or two. On an H100 a tile reaches only 92% of the limit there.
#include "common/elements.cuh"
#include "common/locate.cuh"
#include "kernels/copy/rows.h"

namespace jaxops::copy {

constexpr int kThreads = 128;
constexpr int kPerThread = 2;

struct RowsPlan {
  const char* source;
  void* target;
  int size;
  FastDivisor row_length;
  Digits<32> rows;
};

template <class T>
__global__ void __launch_bounds__(kThreads) copy_rows(const __grid_constant__ RowsPlan plan) {
  constexpr int N = kVectorBytes / sizeof(T);
  const int first = (blockIdx.x * (kThreads * kPerThread) + threadIdx.x) * N;
  int rows[2 * kPerThread], columns[kPerThread];
#pragma unroll
  for (int v = 0; v < kPerThread; ++v) {
    const auto [row, column] = plan.row_length.divide(min(first + v * kThreads * N, plan.size - 1));
    columns[v] = column;
    rows[2 * v] = row;
    rows[2 * v + 1] = min(row + 1, plan.rows.size - 1);
  }
  Offsets starts[2 * kPerThread];
  locate(plan.rows, rows, starts);

  Pack<T, N> packs[kPerThread];
#pragma unroll
  for (int v = 0; v < kPerThread; ++v) {
    const int left = plan.row_length.value() - columns[v];
    const T* const here = reinterpret_cast<const T*>(plan.source + starts[2 * v].from) + columns[v];
    const T* const next = reinterpret_cast<const T*>(plan.source + starts[2 * v + 1].from) - left;
#pragma unroll
    for (int i = 0; i < N; ++i) packs[v].at[i] = __ldg((i < left ? here : next) + i);
  }
#pragma unroll
  for (int v = 0; v < kPerThread; ++v) {
    const int index = first + v * kThreads * N;
    T* const target = static_cast<T*>(plan.target) + index;
    if (index + N <= plan.size) {
      store_pack(target, packs[v]);
      continue;
    }
#pragma unroll
    for (int i = 0; i < N - 1; ++i) {
      if (index + i < plan.size) target[i] = packs[v].at[i];
    }
  }
}

bool joins_rows(const Problem& p) {
  int64_t bytes = p.element_bytes;
  for (const Axis& axis : p.axes) {
    if (axis.target_stride != bytes) return false;
    bytes *= axis.length;
  }
  // Single bytes would take too many loads.
  return p.element_bytes > 1 && p.element_bytes < kVectorBytes && !p.axes.empty() &&
         p.axes[0].source_stride == p.element_bytes &&
         p.axes[0].length * p.element_bytes >= kLineBytes && on_vectors(nullptr, p.target);
}

cudaError_t launch_rows(const Problem& p, cudaStream_t stream) {
  RowsPlan plan{p.source, p.target, 0, FastDivisor(p.axes[0].length)};
  for (size_t a = 1; a < p.axes.size(); ++a) {
    if (!plan.rows.push(p.axes[a].length, p.axes[a].source_stride, 0)) return cudaErrorInvalidValue;
  }
  plan.size = plan.rows.size * p.axes[0].length;
  const int64_t blocks =
      ceil_div(plan.size * p.element_bytes, kThreads * kPerThread * kVectorBytes);
  return with_bits<2, 4, 8>(p.element_bytes, [&](auto type) {
    return launch(copy_rows<typename decltype(type)::type>, {blocks, kThreads, 0}, stream, plan);
  });
}

}  // namespace jaxops::copy
