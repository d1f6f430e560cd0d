// Nearest for ragged rows: a block writes one aligned run of the flattened output, whatever rows it
// crosses. Walking down columns leaves sectors half written, which on an H100 costs a tenth or
// more.
#include "kernels/resize/dispatch.cuh"
#include "kernels/resize/flat_plan.h"
#include "kernels/resize/lookup.cuh"

namespace jaxops::resize {

template <class T>
__global__ void __launch_bounds__(kFlatThreads)
    nearest_flat(const __grid_constant__ FlatPlan plan) {
  constexpr int N = kFlatStoreBytes / sizeof(T);
  constexpr int kElements = flat_elements(sizeof(T));
  constexpr int kStores = kElements / N;
  const int64_t first = int64_t{blockIdx.x} * kFlatThreads * kElements;
  const int count = min(plan.size - first, int64_t{kFlatThreads * kElements});
  const int first_row = first / plan.row_length.value();
  const int first_column = first - int64_t{first_row} * plan.row_length.value();

  auto* rows = reinterpret_cast<const T**>(shared_memory());
  const int last_row = plan.row_length.divide(first_column + count - 1).quotient;
#pragma unroll 1
  for (int i = threadIdx.x; i <= last_row; i += kFlatThreads) {
    const T* row = static_cast<const T*>(plan.input);
#pragma unroll 1
    for (int level = 0, rest = first_row + i; level < plan.level_count; ++level) {
      const FlatPlan::Level& axis = plan.levels[level];
      const auto [above, index] = axis.length.divide(rest);
      row += band_of(axis.taps, index).start * axis.input_stride;
      rest = above;
    }
    rows[i] = row;
  }

  const int thread = threadIdx.x;
  int row_of[kElements], source[kElements];
#pragma unroll
  for (int i = 0; i < kElements; ++i) {
    const int index = min((i / N * kFlatThreads + thread) * N + i % N, count - 1);
    const auto [row, column] = plan.row_length.divide(first_column + index);
    const auto [pixel, channel] = plan.channels.divide(column);
    const unsigned start = __ldg(element_at(plan.across.starts, pixel));
    row_of[i] = row;
    source[i] = min(start, plan.across.inputs - 1u) * plan.channels.value() + channel;
  }
  __syncthreads();

  Pack<T, N> values[kStores];
#pragma unroll
  for (int i = 0; i < kElements; ++i)
    values[i / N].at[i % N] = __ldg(element_at(rows[row_of[i]], source[i]));
  T* const output = static_cast<T*>(plan.output) + first + thread * N;
  const int remaining = count - thread * N;
#pragma unroll
  for (int i = 0; i < kStores; ++i) {
    const int offset = i * kFlatThreads * N;
    if (offset + N <= remaining) {
      store_pack(output + offset, values[i]);
    } else {
#pragma unroll
      for (int e = 0; e < N - 1; ++e) {
        if (offset + e < remaining) output[offset + e] = values[i].at[e];
      }
    }
  }
}

cudaError_t launch_flat(const FlatPlan& plan, cudaStream_t stream) {
  return with_bits<1, 2, 4, 8>(plan.element_bytes, [&](auto type) {
    return launch(nearest_flat<typename decltype(type)::type>, plan.launch, stream, plan);
  });
}

}  // namespace jaxops::resize
