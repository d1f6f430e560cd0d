// For short lines of wide rows: a thread sums down its columns, with several rows in flight.
#include "kernels/scan/numbers.cuh"
#include "kernels/scan/plan.h"

namespace jaxops::scan {

template <class In, class T, bool kVectors>
__global__ void __launch_bounds__(kWalkThreads) walk(const WalkPlan plan) {
  constexpr int kColumns = walked_columns(sizeof(T), kVectors);
  constexpr int N = kVectors ? kColumns : 1, kAccesses = kColumns / N;
  constexpr int kInFlight = kVectors ? 8 : 4;
  const Problem& p = plan.problem;
  const int64_t thread = int64_t{blockIdx.x} * kWalkThreads + threadIdx.x;
  const int64_t line = thread / plan.row_threads;
  if (line >= p.lines) return;
  const int length = p.length, lane = kVectors ? 0 : threadIdx.x % kWarp;
  const int64_t column = (thread - line * plan.row_threads - lane) * kColumns + lane;
  const int columns_left = min(p.inner - column, int64_t{kWarp * kColumns});
  const auto exists = [&](int access) { return kVectors || access * kWarp < columns_left; };
  const int64_t first = (line * length + (p.reverse ? length - 1 : 0)) * p.inner + column;
  const int64_t step = p.reverse ? -p.inner : p.inner;
  const In* input = static_cast<const In*>(p.input) + first;
  T* output = static_cast<T*>(p.output) + first;

  Total<T> totals[kAccesses][N] = {};
#pragma unroll 1
  for (int left = length; left > 0; left -= kInFlight) {
    Bits<sizeof(In) * N> rows[kInFlight][kAccesses] = {};
#pragma unroll
    for (int r = 0; r < kInFlight; ++r, input += step) {
#pragma unroll
      for (int a = 0; a < kAccesses; ++a) {
        if (r < left && exists(a))
          rows[r][a] = bit_cast<Bits<sizeof(In) * N>>(load_pack<N>(input + a * kWarp));
      }
    }
#pragma unroll
    for (int r = 0; r < kInFlight; ++r, output += step) {
      if (!kVectors && r >= left) break;
#pragma unroll
      for (int a = 0; a < kAccesses; ++a) {
        const auto row = bit_cast<Pack<In, N>>(rows[r][a]);
        Pack<T, N> result;
#pragma unroll
        for (int i = 0; i < N; ++i) {
          const Total<T> before = totals[a][i];
          totals[a][i] += static_cast<Total<T>>(row.at[i]);
          result.at[i] = static_cast<T>(p.exclusive ? before : totals[a][i]);
        }
        if (r < left && exists(a)) store_pack(output + a * kWarp, result);
      }
    }
  }
}

cudaError_t launch_walk(const WalkPlan& plan, cudaStream_t stream) {
  return with_types(plan.problem, [&](auto input_type, auto result_type) {
    using In = typename decltype(input_type)::type;
    using T = typename decltype(result_type)::type;
    return launch(plan.vectors ? walk<In, T, true> : walk<In, T, false>, plan.launch, stream, plan);
  });
}

}  // namespace jaxops::scan
