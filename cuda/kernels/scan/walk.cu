// For short lines of wide, aligned rows: a thread sums down its columns, with several rows in
// flight.
#include "kernels/scan/numbers.cuh"
#include "kernels/scan/plan.h"

namespace jaxops::scan {

template <class In, class T, int N>
__global__ void __launch_bounds__(kWalkThreads) walk(const WalkPlan plan) {
  constexpr int kInFlight = 8;
  const Problem& p = plan.problem;
  const int64_t thread = int64_t{blockIdx.x} * kWalkThreads + threadIdx.x;
  const int64_t line = thread / plan.row_threads;
  if (line >= p.lines) return;
  const int length = p.length;
  const int64_t first = (line * length + (p.reverse ? length - 1 : 0)) * p.inner +
                        (thread - line * plan.row_threads) * N;
  const int64_t step = p.reverse ? -p.inner : p.inner;
  const In* input = static_cast<const In*>(p.input) + first;
  T* output = static_cast<T*>(p.output) + first;

  Total<T> totals[N] = {};
#pragma unroll 1
  for (int left = length; left > 0; left -= kInFlight) {
    Bits<sizeof(In) * N> rows[kInFlight] = {};
#pragma unroll
    for (int r = 0; r < kInFlight; ++r, input += step) {
      if (r < left) rows[r] = bit_cast<Bits<sizeof(In) * N>>(load_pack<N>(input));
    }
#pragma unroll
    for (int r = 0; r < kInFlight; ++r, output += step) {
      const auto row = bit_cast<Pack<In, N>>(rows[r]);
      Pack<T, N> result;
#pragma unroll
      for (int i = 0; i < N; ++i) {
        const Total<T> before = totals[i];
        totals[i] += static_cast<Total<T>>(row.at[i]);
        result.at[i] = static_cast<T>(p.exclusive ? before : totals[i]);
      }
      if (r < left) store_pack(output, result);
    }
  }
}

cudaError_t launch_walk(const WalkPlan& plan, cudaStream_t stream) {
  return with_types(plan.problem, [&](auto input_type, auto result_type) {
    using In = typename decltype(input_type)::type;
    using T = typename decltype(result_type)::type;
    return launch(plan.vectors ? walk<In, T, kVectorBytes / sizeof(T)> : walk<In, T, 1>,
                  plan.launch, stream, plan);
  });
}

}  // namespace jaxops::scan
