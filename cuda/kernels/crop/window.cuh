// A weighted sum over a window of pixels, straight from global memory.
#pragma once

#include "kernels/crop/band.cuh"
#include "kernels/crop/plan.h"
#include "kernels/crop/store.cuh"

namespace jaxops::crop {

// The channels of a pixel that one thread sums: a vector, or else up to four single elements, which
// share the cost of the weights.
template <class T, bool kIsVector>
struct Channels {
  using Stored = T;
  static constexpr int kCount = kIsVector ? vector_of(sizeof(T)) : single_channels(sizeof(T));
  using Loaded = Pack<std::conditional_t<kIsVector, T, Sum<T>>, kCount>;

  int count;  // That exist.

  __device__ Channels(const Problem& problem, int first) : count(problem.channels - first) {}

  // Zeros unless it is wanted. A zero weight is no tap: multiplying by it would spread NaN.
  __device__ Loaded load_if(bool wanted, const T* address, const Pixels& pixels) const {
    if constexpr (kIsVector) {
      Bits<sizeof(Loaded)> bits{};
      if (wanted) bits = bit_cast<decltype(bits)>(load_pack<kCount>(address));
      return bit_cast<Loaded>(bits);
    } else {
      Loaded values;
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        Bits<sizeof(T)> bits{};
        if (wanted && (i == 0 || i < count))
          bits = bit_cast<decltype(bits)>(load_pack<1>(address + i * pixels.channel_stride));
        widen(bit_cast<Pack<T, 1>>(bits), values.at + i);
      }
      return values;
    }
  }

  static __device__ void add(Sum<T>* sums, Sum<T> weight, const Loaded& loaded) {
    Sum<T> values[kCount];
    widen(loaded, values);
#pragma unroll
    for (int i = 0; i < kCount; ++i) sums[i] = fma(weight, values[i], sums[i]);
  }

  // Those of a pixel in each of the first `rows` rows from `origin` down.
  template <int kRows>
  __device__ void store(const Problem& problem, const Pixels& pixels, int64_t origin,
                        const Sum<T> (&sums)[kRows][kCount], int rows = kRows) const {
    constexpr int kWidth = kIsVector ? kCount : 1;
    with_target<T>(problem, result_at(problem, origin), [&](auto target) {
#pragma unroll
      for (int row = 0; row < kRows; ++row) {
        if (row > 0 && row >= rows) break;
        auto channel = target;
#pragma unroll
        for (int i = 0; i < kCount; i += kWidth) {
          if (i == 0 || i < count)
            channel.template store<kWidth>(row * uint32_t(pixels.row_stride), sums[row] + i);
          channel.origin += pixels.channel_stride * problem.epilogue.element_bytes;
        }
      }
    });
  }
};

// Adds the window to `sums`. An axis has `taps`, and weights as a Band has.
template <class T, bool kIsVector, class Weights>
__device__ inline void add_window(Sum<T>* sums, Channels<T, kIsVector> channels, const T* source,
                                  const Pixels& pixels, const Weights& rows,
                                  const Weights& columns) {
  using W = Sum<T>;
  constexpr int kColumns = 4, kRows = 32, V = Channels<T, kIsVector>::kCount;
  W lost[V] = {};  // Kahan's compensation: a window can be a whole image.
#pragma unroll 1
  for (int x = columns.taps.first; x < columns.taps.end; x += kColumns) {
    const auto four = columns.template weights<kColumns>(x);
    const W* const across = four.at;
    if (across[0] == 0 && across[1] == 0 && across[2] == 0 && across[3] == 0) continue;
#pragma unroll 1
    for (int y = rows.taps.first; y < rows.taps.end;) {
      W part[V];
#pragma unroll
      for (int i = 0; i < V; ++i) part[i] = lost[i];
#pragma unroll 1
      for (const int end = min(y + kRows, rows.taps.end); y < end; ++y) {
        const W down = rows.weight(y);
        if (down == 0) continue;
        const T* const row = source + int64_t{y} * pixels.row_stride + x * pixels.column_stride;
        typename Channels<T, kIsVector>::Loaded packs[kColumns];
#pragma unroll
        for (int k = 0; k < kColumns; ++k)
          packs[k] = channels.load_if(across[k] != 0, row + k * pixels.column_stride, pixels);
#pragma unroll
        for (int k = 0; k < kColumns; ++k) channels.add(part, down * across[k], packs[k]);
      }
#pragma unroll
      for (int i = 0; i < V; ++i) {
        const W total = sums[i] + part[i];
        lost[i] = std::abs(total) < INFINITY ? part[i] - (total - sums[i]) : 0;
        sums[i] = total;
      }
    }
  }
}

}  // namespace jaxops::crop
