// Tiles for downsample_u8.cu: a warp owns 128 bytes of input columns and walks down them.
#pragma once

#include "kernels/resize/shared/tiling.h"

namespace jaxops::resize {

// A block holds the sums of two groups. A visit adds one step to both. A step that feeds later
// groups too is visited again once the first is finished, so step + group numbers the visits.
struct alignas(8) StepVisits {
  int last_group;  // The first of the two groups at the step's last visit.
  int next_group;  // The same at the next step's first.
};

struct DownsampleU8Plan {
  static constexpr int kMaxThreads = 512;
  static constexpr int kStepRows = 16;  // Input rows in one product.
  static constexpr int kGroupRows = 8;  // Output rows that are finished together.
  static constexpr int kStages = 2;     // Steps in flight.
  static constexpr int kWarpColumns = kLineBytes;
  static constexpr int kColumnBytes = kGroupRows * sizeof(float);  // Of a finished group.
  static constexpr int kVisitVectors = 2 * kWarp;  // The weights from a step to two groups.

  // One more sector completes a misaligned row.
  static constexpr int stage_pitch(bool ragged) { return kWarpColumns + ragged * kSectorBytes; }

  Geometry geometry;
  LaunchShape launch;
  bool ragged;
  int alignment;  // Bytes, of the first that a strip of aligned rows loads.
  // Of a step, lane i of a quad reads the rows lane_rows[...] + (i << lane_row_shift).
  int lane_row_shift, lane_rows[4];
  int planes;                    // That a block takes in turn, with the same weights.
  FastDivisor channels, pixels;  // Outputs of a strip.
  int across_taps;               // Padded to whole groups of taps.
  int rows, input_rows;          // That one block writes, and reads at most.
  // Bytes into shared memory; the stages are first.
  int finished_offset, down_offset, across_offset, steps_offset, bands_offset;
  FastDivisor strips, row_tiles;  // The digits of a block's index, lowest first; then the planes.
};

void offer_downsample_u8(const Problem& problem, const DeviceLimits& device, Offers& offers);

cudaError_t launch_downsample_u8(const DownsampleU8Plan& plan, cudaStream_t stream);

}  // namespace jaxops::resize
