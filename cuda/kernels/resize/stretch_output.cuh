#pragma once

#include "common/row_copy.cuh"
#include "kernels/resize/stretch_tile.cuh"

namespace jaxops::resize {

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
      if (at <= bytes - v * kWarpBytes - kVectorBytes) store_streaming(to + v * kWarp, loaded[v]);
    }
  }
  if ((lead | pitch | bytes) % kVectorBytes == 0) return;
#pragma unroll 1
  for (int i = blockDim.x - 1 - threadIdx.x; i < 2 * runs; i += blockDim.x) {
    const int run = i / 2, head = head_of(run);
    const int at = i % 2 ? head + (max(0, bytes - head) & -kVectorBytes) : head - kVectorBytes;
    int begin = max(0, -at);
    store_part<sizeof(T)>(target + (int64_t{run} * plan.run_stride + at),
                          shared_address(plan.held_offset + lead + run * pitch + at), begin,
                          min(bytes - at, kVectorBytes));
  }
}

}  // namespace jaxops::resize
