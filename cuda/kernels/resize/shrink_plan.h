// Tiles for shrink.cu: a thread owns 16 bytes of input columns and walks down them.
#pragma once

#include <optional>

#include "kernels/resize/tiling.h"

namespace jaxops::resize {

constexpr int kMaxShrinkThreads = 512;
// Doubling either costs more in occupancy than it gains, and halving the batch is slower too.
constexpr int kStages = 4;     // Input rows in flight.
constexpr int kBatchRows = 4;  // Finished rows that are reduced across together.

// Blocks of kMaxShrinkThreads whose registers a multiprocessor must hold.
constexpr int resident_shrink_blocks(int element_bytes, int walk_taps) {
  return (element_bytes == 2 && walk_taps <= 4) || (element_bytes == 4 && walk_taps <= 6) ? 2 : 1;
}

// A misaligned vector is cut from two aligned ones.
constexpr int copies_per_row(Access access) { return access == Access::kRagged ? 2 : 1; }

// One input row of one depth tap.
template <class W, int kTaps>
struct alignas(16) Step {
  W weights[kTaps];       // For the output rows from `first_output` on.
  int64_t refill_offset;  // In bytes, of the step kStages later; negative if there is none.
  int first_output;
  int misalignment;  // The low bits of this step's own offset.
};

constexpr int step_bytes(int element_bytes, int taps) {
  return round_up(taps * sum_bytes(element_bytes) + 16, 16);
}

// One output of a finished row: an element, or a vector of them for kChannels.
struct Item {
  int position;  // Of its first tap in the strip; negative for none.
  int entry;
  int target;
};

// A block's strip is `planes` times `pixels` outputs times `channels`.
struct ShrinkPlan {
  Geometry geometry;
  LaunchShape launch;
  Access access;
  const void* input_end;
  int walk_taps;  // The outputs that one input row feeds.
  int planes;
  FastDivisor pixels, channels;
  FastDivisor channel_items, row_items;
  FastDivisor plane_pitch;  // Input elements from one plane of the strip to the next.
  FastDivisor depth_taps;
  int rows, input_rows;                          // That one block writes, and reads at most.
  int batch_offset, items_offset, steps_offset;  // Bytes into shared memory; the stream is first.
  FastDivisor channel_tiles, strips, depths,
      chunks;  // The digits of a block's index, lowest first.
};

std::optional<ShrinkPlan> plan_shrink(const Geometry& g, const DeviceLimits& device);

cudaError_t launch_shrink(const ShrinkPlan& plan, cudaStream_t stream);

}  // namespace jaxops::resize
