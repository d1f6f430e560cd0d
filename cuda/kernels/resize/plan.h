// Which kernel runs a problem, and in what tiles. Plans depend on shapes alone.
#pragma once

#include <optional>

#include "common/device_limits.h"
#include "kernels/resize/geometry.h"

namespace jaxops::resize {

// How the rows on a kernel's larger side are accessed.
enum class Access {
  kChannels,  // In vectors that lie within one pixel.
  kRow,       // In vectors that cross pixels.
  kRagged,    // Piecemeal, because the rows are not aligned.
};

// The most taps that a thread keeps in registers along one axis.
constexpr int kMaxWindow = 4;

constexpr int sum_bytes(int element_bytes) { return element_bytes == 8 ? 8 : 4; }

constexpr int staged_band_bytes(int element_bytes, int taps) {
  const int weight = sum_bytes(element_bytes);
  return taps == 1 ? 2 * weight : round_up(taps * weight + 4, 16);
}

// ---- Expand: a thread owns a few output columns and walks down them.

constexpr int kMaxExpandThreads = 256;

// Outside kChannels each column has weights of its own, and registers bound their number.
constexpr int expand_columns(int element_bytes, int across_taps, Access access) {
  const int vector = kVectorBytes / element_bytes;
  if (access == Access::kRagged) return std::min(vector, 4);
  if (access == Access::kChannels) return std::min(vector, 8);
  return std::min(vector, 16 / across_taps);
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
  bool adjacent_taps;  // The offsets are 0, 1, 2 and so on, and need no arithmetic.
  FastDivisor row_length, channels;
  FastDivisor abreast, depths, chunks;  // The digits of a block's index, lowest first.
};

std::optional<ExpandPlan> plan_expand(const Geometry& g, const DeviceLimits& device);

// ---- Flat: a nearest resize of ragged rows.

#ifndef FLAT_ELEMENTS
#define FLAT_ELEMENTS 8
#endif
#ifndef FLAT_BYTES
#define FLAT_BYTES 4
#endif
#ifndef FLAT_THREADS
#define FLAT_THREADS 128
#endif
constexpr int kFlatThreads = FLAT_THREADS;
constexpr int kFlatElements = FLAT_ELEMENTS;  // Of one thread.

constexpr int flat_elements_per_store(int element_bytes) {
  return std::min(kFlatElements, std::max(1, FLAT_BYTES / element_bytes));
}

struct FlatPlan {
  // An axis before the row, resized or not.
  struct Level {
    Taps taps;
    FastDivisor length;
    int64_t input_stride;
  };

  const void* input;
  void* output;
  int element_bytes;
  LaunchShape launch;
  int64_t size;
  Taps across;
  FastDivisor row_length, channels;
  int level_count;
  Level levels[2 * kMaxAxes - 1];  // Innermost first.
};

std::optional<FlatPlan> plan_flat(const Geometry& g);

// ---- Shrink: a thread owns 16 bytes of input columns and walks down them.

constexpr int kMaxShrinkThreads = 512;
constexpr int kStages = 4;    // Input rows in flight.
constexpr int kBatchRows = 4;  // Finished rows that are reduced across together.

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
  FastDivisor channel_items, row_items;  // Of the reduction across: a vector or an element each.
  FastDivisor plane_pitch;               // Input elements from one plane of the strip to the next.
  FastDivisor depth_taps;
  int rows, input_rows;                  // That one block writes, and reads at most.
  int batch_offset, items_offset, steps_offset;        // Bytes into shared memory; the ring comes first.
  FastDivisor channel_tiles, strips, depths, chunks;  // A block's index, lowest digit first.
};

std::optional<ShrinkPlan> plan_shrink(const Geometry& g, const DeviceLimits& device);

// Expand wins where it can run, unless most of the traffic is input that is all needed.
bool prefers_shrink(const Geometry& g);

}  // namespace jaxops::resize
