// A block of stretch.cu: its share of the output, its staged input rows and its held output rows.
#pragma once

#include "common/side.cuh"
#include "kernels/resize/lookup.cuh"
#include "kernels/resize/stretch_plan.h"

namespace jaxops::resize {

using Quad = Pack<float, kQuadRows>;

// An element of a nearest resize. It travels in the bits of a float, and meets no arithmetic.
template <class Word>
struct Moved {
  Word bits;
};
template <class T>
constexpr bool kMovesBits = false;
template <class Word>
constexpr bool kMovesBits<Moved<Word>> = true;
template <class T>
constexpr bool kHasNaN = !kMovesBits<T> && !std::is_integral_v<T>;

template <class T>
struct StretchTile {
  int planes, first_column, columns, first_row, rows;
  int first_pixel, first_input_row, staged_rows;
  Band depth;
  const T* input;
  char* output;

  __device__ explicit StretchTile(const StretchPlan& plan) {
    const Geometry& g = plan.geometry;
    const auto [after_strips, strip] = plan.strips.divide(blockIdx.x);
    const auto [after_depths, depth_index] = plan.depths.divide(after_strips);
    const auto [group, chunk] = plan.chunks.divide(after_depths);
    planes = min(plan.planes, static_cast<int>(g.planes) - group * plan.planes);
    first_column = strip * plan.columns.value();
    columns = min(plan.columns.value(), static_cast<int>(g.output_row()) - first_column);
    first_row = chunk * plan.rows;
    rows = min(plan.rows, g.walk.taps.outputs - first_row);
    depth = band_of(g.depth.taps, depth_index);
    first_pixel = band_of(g.across.taps, plan.channels.divide(first_column).quotient).start;
    first_input_row = band_of(g.walk.taps, first_row).start;
    staged_rows = min(completing_row(plan, rows - 1) + 1, plan.staged_rows);
    const PlaneOffsets origin = plane_offsets(g, group * plan.planes);
    input = static_cast<const T*>(g.input) + origin.input + depth.start * g.depth.input_stride +
            first_input_row * g.walk.input_stride;
    output = reinterpret_cast<char*>(static_cast<T*>(g.output) + origin.output + first_column +
                                     depth_index * g.depth.output_stride +
                                     first_row * g.walk.output_stride);
  }

  // The last staged row that an output row needs.
  __device__ int completing_row(const StretchPlan& plan, int row) const {
    const int start = band_of(plan.geometry.walk.taps, first_row + row).start;
    return max(0, start - first_input_row) + plan.walk_taps - 1;
  }

  __device__ char* output_row(const StretchPlan& plan, int row) const {
    return output + row * plan.geometry.walk.output_stride * sizeof(T);
  }
};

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
    terms.weights[i % kStagedRows] =
        kWidenGain<T> * weight_of<float>(g.depth.taps, tile.depth.entry, tap);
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
        if constexpr (kMovesBits<T>) {
          sum = bit_cast<float>(uint32_t{loaded[t][c][r].at[0].bits});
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

// Stores the held rows, which begin with `first`: whole vectors, and then the ends of each run.
template <class T>
__device__ inline void store_held_rows(const StretchPlan& plan, const StretchTile<T>& tile,
                                       int first) {
  const int rows = min(plan.held_rows.value(), tile.rows - first);
  const int runs = plan.rows_apart ? rows : plan.planes_apart ? tile.planes : 1;
  const int bytes = tile.columns * int{sizeof(T)} * (plan.rows_apart ? 1 : rows) *
                    (plan.planes_apart ? 1 : tile.planes);
  const int pitch = plan.rows_apart ? plan.row_pitch : plan.plane_pitch;
  char* const target = tile.output_row(plan, first);
  const int lead = reinterpret_cast<uintptr_t>(target) % kVectorBytes;
  const char* const held = shared_memory() + plan.held_offset + lead;
  const auto head_of = [&](int run) { return -(lead + run * pitch) & (kVectorBytes - 1); };
  const int lane = threadIdx.x % kWarp, pieces = runs * plan.run_pieces.value();
#pragma unroll 1
  for (int i = threadIdx.x / kWarp; i < pieces; i += blockDim.x / kWarp) {
    constexpr int kWarpBytes = kWarp * kVectorBytes, kVectors = kPieceBytes / kWarpBytes;
    const auto [run, piece] = plan.run_pieces.divide(i);
    const int at = head_of(run) + piece * kPieceBytes + lane * kVectorBytes;
    const auto* const from = reinterpret_cast<const uint4*>(held + run * pitch + at);
    auto* const to = reinterpret_cast<uint4*>(element_at(target, run * plan.run_stride + at));
    uint4 loaded[kVectors];
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      if (at <= bytes - v * kWarpBytes - kVectorBytes) loaded[v] = from[v * kWarp];
    }
#pragma unroll
    for (int v = 0; v < kVectors; ++v) {
      if (at <= bytes - v * kWarpBytes - kVectorBytes) __stcs(to + v * kWarp, loaded[v]);
    }
  }
  if ((lead | pitch | bytes) % kVectorBytes == 0) return;
#pragma unroll 1
  for (int i = blockDim.x - 1 - threadIdx.x; i < 2 * runs; i += blockDim.x) {
    const int run = i / 2, head = head_of(run);
    const int at = i % 2 ? head + (max(0, bytes - head) & -kVectorBytes) : head - kVectorBytes;
    int begin = max(0, -at);
    store_part<sizeof(T)>(target + (int64_t{run} * plan.run_stride + at), held + run * pitch + at,
                          begin, min(bytes - at, kVectorBytes));
  }
}

}  // namespace jaxops::resize
