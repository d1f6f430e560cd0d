// Tiles for expand.cu: a thread owns a few output columns and walks down them.
#pragma once

#include <optional>

#include "kernels/resize/shared/tiling.h"

namespace jaxops::resize {

constexpr int kExpandThreads = 128;

// Outside kChannels each column has weights of its own, and registers bound their number.
constexpr int expand_columns(int element_bytes, int across_taps, Access access) {
  const int vector = kVectorBytes / element_bytes;
  if (access == Access::kRagged || across_taps > 4) return std::min(vector, 4);
  if (access == Access::kChannels) return std::min(vector, 8);
  return std::min(vector, 16 / across_taps);
}

// One output row's taps, staged in shared memory for the threads that walk past it.
template <class W, int kTaps>
struct alignas(16) StagedBand {
  W weights[kTaps];
  int start;
};

constexpr int staged_band_bytes(int element_bytes, int taps) {
  return round_up(taps * sum_bytes(element_bytes) + 4, 16);
}

struct ExpandPlan {
  Geometry geometry;
  LaunchShape launch;
  Access access;
  int across_taps, walk_taps;
  int columns;  // Of all planes, side by side.
  int rows;     // That one block writes.
  int prefetch_rows;
  int64_t prefetch_offset;
  int tap_offsets[kMaxWindow];  // Across. Taps that the table lacks repeat its last.
  bool adjacent_taps;           // The offsets are 0, 1, 2 and so on, and need no arithmetic.
  FastDivisor row_length, channels;
  FastDivisor abreast, depths, chunks;  // The digits of a block's index, lowest first.
};

std::optional<ExpandPlan> plan_expand(const Geometry& g, const DeviceLimits& device);

cudaError_t launch_expand(const ExpandPlan& plan, cudaStream_t stream);

}  // namespace jaxops::resize
