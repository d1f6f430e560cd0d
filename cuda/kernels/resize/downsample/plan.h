// Tiles for downsample.cu: a thread owns 16 bytes of input columns and walks down them.
#pragma once

#include "kernels/resize/shared/tiling.h"

namespace jaxops::resize {

// Doubling either costs more in occupancy than it gains, and halving the batch is slower too.
constexpr int kStages = 4;     // Input rows in flight.
constexpr int kBatchRows = 4;  // Finished rows that are reduced across together.

// The registers that hold the sums of one vector.
constexpr int sum_words(int element_bytes) {
  return kVectorBytes / element_bytes * sum_bytes(element_bytes) / 4;
}

// The most threads on a multiprocessor that leave each enough registers. Float64's weights and
// temporaries take as many as four more rows.
constexpr int resident_downsample_threads(int element_bytes, int walk_taps) {
  const int words = (walk_taps + (element_bytes == 8 ? 5 : 1)) * sum_words(element_bytes);
  return words <= 28 ? 1024 : words <= 48 ? 768 : words <= 56 ? 640 : 512;
}

// After each run of a ragged row, and each warp. The second lets lanes load whole sectors, which
// gains float32 2 points of an H100's limit, and costs bytes 5.
constexpr int spare_slots(int element_bytes) { return element_bytes >= 4 ? 2 : 1; }

constexpr int kMaxLayeredWindow = 4;

// One input row of one depth tap.
template <class W, int kTaps>
struct alignas(16) Step {
  W weights[kTaps];       // For the output rows from the first that it feeds.
  int64_t refill_offset;  // In bytes, of the step kStages later; negative if there is none.
  int next_output;        // The first that the next step feeds.
  int place;  // The bytes to this step's stage, plus the low five bits of its own offset.
};

constexpr int step_bytes(int element_bytes, int taps) {
  return round_up(taps * sum_bytes(element_bytes) + 16, 16);
}

// One output of a finished row: an element, or a vector of them for kChannels.
struct Item {
  int place;  // Of its first tap in the batch; negative for none.
  int entry;
  int target;
};

// A block's strip is `planes` times `layers` times `pixels` outputs times `channels`. Layers lie
// along depth: a layered strip holds the input of them all, and reduces it in shared memory. Any
// other has one layer, and reads its depth tap by tap.
struct DownsamplePlan {
  Geometry geometry;
  LaunchShape launch;
  Access access;
  const char* input_end;
  int walk_taps;  // The outputs that one input row feeds.
  int planes;
  bool layered;
  FastDivisor layers, input_layers;
  FastDivisor pixels, channels;
  FastDivisor channel_items, row_items;
  FastDivisor line_pitch;   // Input elements from one layer or plane of the strip to the next.
  FastDivisor run_threads;  // Those that load one contiguous run.
  FastDivisor layer_items;  // Vectors in a row that is reduced in depth.
  bool pixels_apart;        // Each is a run of its own.
  int alignment;            // Elements, of the first that a strip loads.
  int stage_bytes;
  int skew;  // Units between runs of the batch, against bank conflicts.
  FastDivisor batch_run_bytes;
  FastDivisor depth_taps;
  int rows, input_rows;  // That one block writes, and reads at most.
  // Bytes into shared memory; the stream is first.
  int layers_offset, layer_items_offset, batch_offset, items_offset, steps_offset;
  // The digits of a block's index, lowest first.
  FastDivisor channel_tiles, strips, depths, row_tiles;
};

// The choices of a strip.
struct StripShape {
  Walk walk;
  int layers;  // None if the strip is not layered.
  int threads, channels;
  int growth;  // How many outputs a thread can have for each input.
  int skew = 1;
};

// A plan is made in these three steps. The last two are false if not even one output fits.
DownsamplePlan start_downsample_plan(const Problem& problem, Walk walk);
bool tile_strip(DownsamplePlan& plan, const StripShape& shape);
bool tile_rows(DownsamplePlan& plan, int rows);

void offer_downsample(const Problem& problem, const DeviceLimits& device, Offers& offers);

cudaError_t launch_downsample(const DownsamplePlan& plan, cudaStream_t stream);

}  // namespace jaxops::resize
