// For few taps across rows whose pixels are not whole vectors. A thread walks down a few columns as
// in expand.cu, but between two stages in shared memory: input rows come in as floats, summed along
// depth, and output rows go out in whole vectors, however they are aligned.
#include "kernels/resize/shared/instantiate.cuh"
#include "kernels/resize/stretch_input.cuh"
#include "kernels/resize/stretch_output.cuh"

namespace jaxops::resize {

template <class T, class Care>
__device__ inline void take(Care careful, float& sum, float weight, float value) {
  if constexpr (kIsOpaque<T>) {
    sum = value;
  } else {
    add_term(careful, sum, weight, value);
  }
}

// Calls visit(careful), with care only where it is needed.
template <class T, class Visit>
__device__ inline void with_care(bool needed, Visit visit) {
  if constexpr (kHasNaN<T>) {
    if (needed) return visit(std::true_type{});
  }
  visit(std::false_type{});
}

template <class T, int kWalk>
__device__ inline void list_output_rows(const StretchPlan& plan, const StretchTile<T>& tile) {
  const Taps& walk = plan.geometry.walk.taps;
  auto* const listed = reinterpret_cast<OutputRow<kWalk>*>(shared_memory() + plan.outputs_offset);
#pragma unroll 1
  for (int row = blockDim.x - 1 - threadIdx.x; row < tile.rows; row += blockDim.x) {
    const auto weights =
        first_weights<float, kWalk>(walk, band_of(walk, tile.first_row + row).entry);
    OutputRow<kWalk> entry;
#pragma unroll
    for (int k = 0; k < kWalk; ++k) entry.weights[k] = weights.at[k];
    const int held = plan.held_rows.divide(row).remainder;
    entry.place = held * plan.row_pitch +
                  reinterpret_cast<uintptr_t>(tile.output_row(plan, row - held)) % kVectorBytes;
    const bool last = row + 1 == tile.rows;
    entry.next = min(last ? kStoreFirst : tile.completing_row(plan, row + 1), kStoreFirst - 1) +
                 (last || held + 1 == plan.held_rows.value() ? kStoreFirst : 0);
    listed[row] = entry;
  }
}

template <class T, int kAcross, int kWalk>
__global__ void __launch_bounds__(kMaxStretchThreads, kAcross == 4   ? 2
                                                      : kAcross == 2 ? 3
                                                                     : 4)
    stretch(const __grid_constant__ StretchPlan plan) {
  constexpr int N = kStretchColumns;
  const StretchTile<T> tile(plan);
  list_terms(plan, tile);
  list_staged_columns(plan, tile);
  list_output_rows<T, kWalk>(plan, tile);

  // Neighbouring threads take neighbouring columns, which keeps them on different banks.
  const Taps& across = plan.geometry.across.taps;
  Weights<float, kAcross> weights[N];
  int source[N], target[N];
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const auto [plane, column] = plan.columns.divide(
        min(threadIdx.x + i * blockDim.x, plan.planes * plan.columns.value() - 1u));
    const auto [pixel, channel] =
        plan.channels.divide(tile.first_column + min(column, tile.columns - 1));
    const Band band = band_of(across, pixel);
    weights[i] = first_weights<float, kAcross>(across, band.entry);
    // The clamp matters only to a table that breaks its own description.
    const int tap = max(0, min(band.start - tile.first_pixel, plan.staged_pixels - kAcross));
    source[i] =
        ((plane * plan.channels.value() + channel) * plan.channel_pitch + tap) * sizeof(Quad);
    target[i] =
        pinned(shared_address(plan.held_offset + plane * plan.plane_pitch + column * sizeof(T)));
  }

  float window[kWalk - 1 + kQuadRows][N] = {};
  const auto* output_row =
      reinterpret_cast<const OutputRow<kWalk>*>(shared_memory() + plan.outputs_offset);
  int next = plan.walk_taps - 1, stored = 0;
  bool needs_care = false;
#pragma unroll 1
  for (int row = 0; row < tile.staged_rows; row += kQuadRows) {
    if (row % kStagedRows == 0) needs_care |= stage_rows<kAcross>(plan, tile, row);
    const char* const quads = shared_memory() + (row % kStagedRows ? plan.quad_bytes : 0);
    with_care<T>(needs_care, [&](auto careful) {
#pragma unroll
      for (int i = 0; i < N; ++i) {
        float sums[kQuadRows] = {};
#pragma unroll
        for (int k = 0; k < kAcross; ++k) {
          const Quad quad = reinterpret_cast<const Quad*>(quads + source[i])[k];
#pragma unroll
          for (int r = 0; r < kQuadRows; ++r)
            take<T>(careful, sums[r], weights[i].at[k], quad.at[r]);
        }
#pragma unroll
        for (int r = 0; r < kQuadRows; ++r) window[kWalk - 1 + r][i] = sums[r];
      }
    });
    const auto make_rows = [&](auto careful) {
#pragma unroll
      for (int r = 0; r < kQuadRows; ++r) {
#pragma unroll 1
        while (next <= row + r) {
          const OutputRow<kWalk> entry = *output_row++;
#pragma unroll
          for (int i = 0; i < N; ++i) {
            float sum = 0;
#pragma unroll
            for (int k = 0; k < kWalk; ++k)
              take<T>(careful, sum, entry.weights[k], window[r + k][i]);
            T& result = *at_shared<T>(target[i] + entry.place);
            if constexpr (kIsOpaque<T>) {
              result.word = bit_cast<uint32_t>(sum);
            } else {
              result = round_to<T, 1>(&sum).at[0];
            }
          }
          next = entry.next;
        }
      }
    };
#pragma unroll 1
    for (;; next -= kStoreFirst) {
      with_care<T>(needs_care, make_rows);
      if (next < kStoreFirst) break;
      __syncthreads();
      store_held_rows(plan, tile, stored);
      stored += plan.held_rows.value();
      if (stored >= tile.rows) return;
      __syncthreads();
    }
#pragma unroll
    for (int k = 0; k + 1 < kWalk; ++k) {
#pragma unroll
      for (int i = 0; i < N; ++i) window[k][i] = window[k + kQuadRows][i];
    }
  }
}

cudaError_t launch_stretch(const StretchPlan& plan, cudaStream_t stream) {
  const Geometry& g = plan.geometry;
  if (g.element == Element::kBits) {
    return with_bits<1, 2>(g.element_bytes, [&](auto type) {
      return launch(stretch<Opaque<typename decltype(type)::type>, 1, 1>, plan.launch, stream,
                    plan);
    });
  }
  return with_number(g.element, [&](auto type) {
    using T = typename decltype(type)::type;
    if constexpr (sizeof(T) == 8) {
      return cudaErrorInvalidValue;
    } else {
      return with_constant<2, 4>(plan.across_taps, [&](auto taps) {
        constexpr int kTaps = decltype(taps)::value;
        return launch(plan.walk_taps == 1 ? stretch<T, kTaps, 1> : stretch<T, kTaps, kTaps>,
                      plan.launch, stream, plan);
      });
    }
  });
}

}  // namespace jaxops::resize
