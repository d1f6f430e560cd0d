// Stages the input rows of stretch.cu as floats, summed in depth.
#pragma once

#include "kernels/resize/stretch_tile.cuh"

namespace jaxops::resize {

using Quad = Pack<float, kQuadRows>;

template <class T>
constexpr bool kHasNaN = !kIsOpaque<T> && !std::is_integral_v<T>;

template <class T>
__device__ inline Pack<T, kStagedRows> read_vectors(const T (&values)[kStagedRows]) {
  const uint4* const halves = reinterpret_cast<const uint4*>(values);
  return bit_cast<Pack<T, kStagedRows>>(Pack<uint4, 2>{halves[0], halves[1]});
}

// Lists the terms of the staged rows. Rows past the end repeat the last.
template <class T>
__device__ inline void list_terms(const StretchPlan& plan, const StretchTile<T>& tile) {
  const Geometry& g = plan.geometry;
  auto* const listed = reinterpret_cast<Terms*>(shared_memory() + plan.terms_offset);
  const int count = plan.terms.value();
#pragma unroll 1
  for (int i = threadIdx.x; i < (plan.staged_rows + kStagedRows) * count; i += blockDim.x) {
    const auto [batch, tap] = plan.terms.divide(i / kStagedRows);
    const int row =
        min(batch * kStagedRows + i % kStagedRows, g.walk.taps.inputs - 1 - tile.first_input_row);
    Terms& terms = listed[i / kStagedRows];
    terms.weights[i % kStagedRows] = weight_of<float>(g.depth.taps, tile.depth.entry, tap);
    terms.offsets[i % kStagedRows] = row * static_cast<uint32_t>(g.walk.input_stride) +
                                     tap * static_cast<uint32_t>(g.depth.input_stride);
  }
}

template <class T>
__device__ inline void list_staged_columns(const StretchPlan& plan, const StretchTile<T>& tile) {
  const Geometry& g = plan.geometry;
  auto* const listed = reinterpret_cast<StagedColumn*>(shared_memory() + plan.columns_offset);
  const int channels = plan.channels.value();
#pragma unroll 1
  for (int i = threadIdx.x; i < tile.planes * plan.staged_columns.value(); i += blockDim.x) {
    const auto [plane, column] = plan.staged_columns.divide(i);
    const auto [pixel, channel] = plan.channels.divide(column);
    listed[i] = {
        plane * static_cast<uint32_t>(g.plane_axes[0].input_stride) + channel +
            min(tile.first_pixel + pixel, g.across.taps.inputs - 1) * channels,
        shared_address(((plane * channels + channel) * plan.channel_pitch + pixel) * sizeof(Quad))};
  }
}

// kColumns staged columns, each summed for kStagedRows rows.
template <class T, int kColumns>
class StagedSums {
 public:
  __device__ StagedSums(const StretchPlan& plan, const StretchTile<T>& tile, int first, int count)
      : plan_(plan) {
#pragma unroll
    for (int c = 0; c < kColumns; ++c) {
      const auto* const listed =
          reinterpret_cast<const StagedColumn*>(shared_memory() + plan.columns_offset);
      const StagedColumn column = listed[min(first + c * static_cast<int>(blockDim.x), count - 1)];
      source_[c] = pinned(at(reinterpret_cast<const char*>(tile.input), column.source));
      place_[c] = c == 0 || first + c * static_cast<int>(blockDim.x) < count ? column.place : 0;
    }
  }

  // All loads are in flight together. Between them, the threads also ask for the next rows.
  template <int kTerms, class Care>
  __device__ void add(Care careful, const Terms* terms) {
    Pack<T, 1> loaded[kTerms][kColumns][kStagedRows];
#pragma unroll
    for (int t = 0; t < kTerms; ++t) {
      const auto offsets = read_vectors(terms[t].offsets);
#pragma unroll
      for (int i = 0; i < kColumns * kStagedRows; ++i) {
        const int c = i / kStagedRows, r = i % kStagedRows;
        loaded[t][c][r] = load_pack<1>(reinterpret_cast<const T*>(at(source_[c], offsets.at[r])));
      }
    }
    const Terms& ahead = terms[plan_.terms.value() + threadIdx.x / kStagedRows % kTerms];
#pragma unroll
    for (int c = 0; c < kColumns; ++c)
      prefetch(at(source_[c], ahead.offsets[threadIdx.x % kStagedRows]));
#pragma unroll
    for (int t = 0; t < kTerms; ++t) {
      const auto weights = read_vectors(terms[t].weights);
#pragma unroll
      for (int i = 0; i < kColumns * kStagedRows; ++i) {
        const int c = i / kStagedRows, r = i % kStagedRows;
        float& sum = sums_[c][r / kQuadRows].at[r % kQuadRows];
        if constexpr (kIsOpaque<T>) {
          sum = bit_cast<float>(uint32_t{loaded[t][c][r].at[0].word});
        } else {
          float value;
          widen(loaded[t][c][r], &value);
          add_term(careful, sum, weights.at[r], value);
        }
      }
    }
  }

  // False if a sum is NaN, or so large that it could overflow: a zero weight would spread either.
  __device__ bool are_tame() const {
    bool tame = true;
    if constexpr (kHasNaN<T>) {
#pragma unroll
      for (int i = 0; i < kColumns * kStagedRows; ++i)
        tame &=
            fabsf(sums_[i / kStagedRows][i % kStagedRows / kQuadRows].at[i % kQuadRows]) < 0x1p120f;
    }
    return tame;
  }

  __device__ void store() const {
#pragma unroll
    for (int c = 0; c < kColumns; ++c) {
      if (c > 0 && !place_[c]) continue;
      *at_shared<Quad>(place_[c]) = sums_[c][0];
      *at_shared<Quad>(place_[c] + plan_.quad_bytes) = sums_[c][1];
    }
  }

 private:
  // One instruction, where a size that the compiler knows would take two.
  __device__ const char* at(const char* base, uint64_t offset) const {
    const uint32_t size = plan_.geometry.element_bytes;
    return base + offset * size;
  }

  const StretchPlan& plan_;
  const char* source_[kColumns];
  uint32_t place_[kColumns];
  Quad sums_[kColumns][kStagedRows / kQuadRows] = {};
};

// Stages kStagedRows rows, with kTogether terms or two columns in flight. The whole block calls
// this, and learns whether the rows need care.
template <int kTogether, class T>
__device__ inline bool stage_rows(const StretchPlan& plan, const StretchTile<T>& tile, int first) {
  const int terms = plan.terms.value(), columns = tile.planes * plan.staged_columns.value();
  const Terms* const listed = reinterpret_cast<const Terms*>(shared_memory() + plan.terms_offset) +
                              first / kStagedRows * terms;
  bool tame = true;
  int column = threadIdx.x;
  __syncthreads();
  if (terms == 1) {
#pragma unroll 1
    for (; (column & -kWarp) + static_cast<int>(blockDim.x) < columns; column += 2 * blockDim.x) {
      StagedSums<T, 2> sums(plan, tile, column, columns);
      sums.template add<1>(std::false_type{}, listed);
      tame &= sums.are_tame();
      sums.store();
    }
  }
#pragma unroll 1
  for (; column < columns; column += blockDim.x) {
    StagedSums<T, 1> sums(plan, tile, column, columns);
    int t = 0;
#pragma unroll 1
    for (; t + kTogether <= terms; t += kTogether)
      sums.template add<kTogether>(std::false_type{}, listed + t);
#pragma unroll 1
    for (; t < terms; ++t) sums.template add<1>(std::false_type{}, listed + t);
    tame &= sums.are_tame();
    sums.store();
  }
  if constexpr (!kHasNaN<T>) {
    __syncthreads();
    return false;
  }
  if (!__syncthreads_or(!tame)) return false;
#pragma unroll 1
  for (column = threadIdx.x; column < columns; column += blockDim.x) {
    StagedSums<T, 1> sums(plan, tile, column, columns);
#pragma unroll 1
    for (int t = 0; t < terms; ++t) sums.template add<1>(std::true_type{}, listed + t);
    sums.store();
  }
  __syncthreads();
  return true;
}

}  // namespace jaxops::resize
