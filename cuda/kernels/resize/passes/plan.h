// Tiles for passes.cu: a box of outputs, and the box of inputs that it needs.
#pragma once

#include "common/digits.h"
#include "common/row_copy.h"
#include "kernels/resize/shared/tiling.h"

namespace jaxops::resize {

// A box of three resized axes would be mostly halo.
constexpr int kMaxPasses = 2;
// The channels, and each resized axis with the untouched ones before it.
constexpr int kMaxBoxAxes = 2 * kMaxPasses + 1;
constexpr int kMaxBoxThreads = 512, kResidentBoxThreads = 1024;
constexpr int kMostRegionBytes = 1 << 16;  // Two offsets share a word.

// A line runs along the axis of a pass. A warp makes a group of outputs for a few fragments of
// lines, and on tensor cores takes their inputs a step at a time: the m, n and k of a product.
constexpr int kFragmentLines = 16, kGroupOutputs = 8, kStepInputs = 8;

// Bounded by registers.
constexpr int most_fragments(int element_bytes) { return element_bytes == 8 ? 2 : 4; }

// One digit of a block's index. The last tile along an axis moves back until it fits.
struct BoxAxis {
  Taps taps;
  FastDivisor tiles;
  int outputs, inputs;                  // Of a box.
  int overlap_bit;                      // Its place in BoxCopy::overlaps, as a mask.
  int64_t input_stride, output_stride;  // Bytes, of the input and the staged result.
};

// Where a block's box lies.
struct alignas(16) BoxPlace {
  const char* input;
  char* output;
  int overlapping;  // The overlap bits of the axes along which it moved back.
  struct {
    int output, input;
  } starts[kMaxBoxAxes];
};

// A box in one buffer, as contiguous rows.
struct BoxCopy {
  Digits<kMaxBoxAxes> rows;  // From the buffer to shared memory.
  RowCopy copy;
  int list_offset;  // Of the rows' Offsets, in bytes of shared memory.
  // What a tile that moved back shares with the one before it: bytes of a row, then each digit.
  int overlaps[kMaxBoxAxes];
};

// Resizes one axis within shared memory. A warp's item is a part of the outputs of some fragments.
struct Pass {
  int axis;
  int fragments, items;
  FastDivisor parts;
  int part_outputs;
  Digits<kMaxBoxAxes> lines;
  Offsets stride;  // Along the axis.
  int skew;        // How much earlier each pair of a group starts, against bank conflicts.
  int pair_taps;   // The inputs that two neighbouring outputs read, with the skew.
  // On tensor cores a group reads a window of inputs. The lanes of a quad start `lane_spacing`
  // apart, at `last_lane` at most, and each reads two inputs a step, `advance` apart.
  int steps;      // None without tensor cores.
  bool in_pairs;  // Two groups share their one step.
  int last_window, lane_spacing, last_lane, advance;
  FastDivisor tap_groups;
  int weight_pitch;  // Bytes from one output's weights to the next's.
  int starts_offset, weights_offset,
      result_offset;  // Bytes into shared memory; the input is first.
};

struct PassesPlan {
  const char* input;
  const char* input_end;
  char* output;
  LaunchShape launch;
  Epilogue epilogue;
  int axis_count, pass_count;
  int place_offset;  // Bytes into shared memory.
  BoxCopy from, to;
  Pass passes[kMaxPasses];
  BoxAxis axes[kMaxBoxAxes];  // Innermost first.
};

void offer_passes(const Problem& problem, const DeviceLimits& device, Offers& offers);

// The plan lacks its addresses, which come from the problem.
cudaError_t launch_passes(PassesPlan plan, const Problem& problem, cudaStream_t stream);

}  // namespace jaxops::resize
