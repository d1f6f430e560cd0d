// Sums the products of two staged operands across each bundle, for an operator with kSumsBundles.
#pragma once

#include "kernels/scan/numbers.cuh"
#include "kernels/scan/tile.cuh"

namespace jaxops::scan {

// The whole block calls this, once the result has overwritten the first input. A thread takes one
// row of a bundle at a time.
template <class Op>
__device__ inline void store_bundle_sums(const TilePlan& plan, const Tile& tile) {
  using T = typename Op::Result;
  constexpr int kLast = Op::kInputs - 1;
  const Problem& p = plan.problem;
  const int bundle = 1 << p.bundle_bits, bundle_bytes = bundle * sizeof(T);
  // Where strips overlap, the later one sums, so that each sum has one writer.
  const bool is_last_strip = tile.first_column + tile.columns == p.inner;
  const int columns = is_last_strip ? tile.columns : plan.spacing;
  // Each lane starts in a bank of its own.
  const int start = threadIdx.x * bundle_bytes / kLineBytes * (sizeof(T) == 2 ? 2 : 1) % bundle;
  const int count = tile.rows * plan.row_bundles.value();
#pragma unroll 1
  for (int n = threadIdx.x; n < count; n += blockDim.x) {
    const auto [row, in_row] = plan.row_bundles.divide(n);
    if (in_row * bundle >= columns) continue;
    const auto staged = [&, row = row, in_row = in_row](int operand) {
      const int offset = row * plan.staged[operand].pitch + in_row * bundle_bytes;
      return reinterpret_cast<const T*>(shared_memory() + tile.corners[operand] + offset);
    };
    const T *const results = staged(0), *const factors = staged(kLast);
    Wide<T> sum = 0;
#pragma unroll 4
    for (int i = 0; i < bundle; ++i)
      sum = sum + Wide<T>(results[i ^ start]) * Wide<T>(factors[i ^ start]);
    const int64_t first = tile.origin / sizeof(T) + row * p.inner;
    static_cast<Wide<T>*>(p.sums)[(first >> p.bundle_bits) + in_row] = sum;
  }
}

}  // namespace jaxops::scan
