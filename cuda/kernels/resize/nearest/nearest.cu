// Nearest for ragged, tiny or shrinking rows: a block writes one aligned run of the flattened
// output, whatever rows it crosses. Walking down ragged columns leaves sectors half written, which
// on an H100 costs a tenth or more.
#include "kernels/resize/nearest/plan.h"
#include "kernels/resize/shared/instantiate.cuh"
#include "kernels/resize/shared/taps.cuh"

namespace jaxops::resize {

// With kWholePixels one division serves a store.
template <class T, bool kWholePixels>
__global__ void __launch_bounds__(kNearestThreads)
    nearest(const __grid_constant__ NearestPlan plan) {
  constexpr int N = kNearestStoreBytes / sizeof(T);
  constexpr int kElements = nearest_elements(sizeof(T));
  constexpr int kStores = kElements / N;
  const int64_t first = int64_t{blockIdx.x} * kNearestThreads * kElements;
  const int count = min(plan.size - first, int64_t{kNearestThreads * kElements});
  const int first_row = first / plan.row_length.value();
  const int first_column = first - int64_t{first_row} * plan.row_length.value();

  auto* rows = reinterpret_cast<const T**>(shared_memory());
  // One more than is written, which after the array's last row is its first again.
  const int last_row = plan.row_length.divide(first_column + count - 1).quotient + 1;
#pragma unroll 1
  for (int i = threadIdx.x; i <= last_row; i += kNearestThreads) {
    const T* row = static_cast<const T*>(plan.input);
#pragma unroll 1
    for (int level = 0, rest = first_row + i; level < plan.level_count; ++level) {
      const NearestPlan::Level& axis = plan.levels[level];
      const auto [above, index] = axis.length.divide(rest);
      row += band_of(axis.taps, index).start * axis.input_stride;
      rest = above;
    }
    rows[i] = row;
  }

  const int thread = threadIdx.x;
  const unsigned last_input = plan.across.inputs - 1;
  int row_of[kElements], source[kElements], in_first_row[kStores];
#pragma unroll
  for (int i = 0; i < kElements; ++i) {
    const int store = i / N, e = i % N;
    const int index =
        min((store * kNearestThreads + thread) * N + (kWholePixels ? 0 : e), count - 1);
    const auto [row, column] = plan.row_length.divide(first_column + index);
    row_of[i] = row;
    if constexpr (kWholePixels) {
      in_first_row[store] = plan.row_length.value() - column;
      const int32_t* const starts = element_at(plan.across.starts, column);
      const int32_t* const wrapped = starts - plan.row_length.value();
      source[i] =
          min(static_cast<unsigned>(__ldg((e < in_first_row[store] ? starts : wrapped) + e)),
              last_input);
    } else {
      const auto [pixel, channel] = plan.channels.divide(column);
      const unsigned start = __ldg(element_at(plan.across.starts, pixel));
      source[i] = min(start, last_input) * plan.channels.value() + channel;
    }
  }
  __syncthreads();

  Pack<T, N> values[kStores];
#pragma unroll
  for (int i = 0; i < kElements; ++i) {
    const T* row = rows[row_of[i]];
    if constexpr (kWholePixels) {
      const T* const next = rows[row_of[i] + 1];
      row = i % N < in_first_row[i / N] ? row : next;
    }
    values[i / N].at[i % N] = __ldg(element_at(row, source[i]));
  }
  T* const output = static_cast<T*>(plan.output) + first + thread * N;
  const int remaining = count - thread * N;
#pragma unroll
  for (int i = 0; i < kStores; ++i) {
    const int offset = i * kNearestThreads * N;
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

cudaError_t launch_nearest(const NearestPlan& plan, cudaStream_t stream) {
  return with_bits<1, 2, 4, 8>(plan.element_bytes, [&](auto type) {
    using T = typename decltype(type)::type;
    return launch(plan.whole_pixels ? nearest<T, true> : nearest<T, false>, plan.launch, stream,
                  plan);
  });
}

}  // namespace jaxops::resize
