// Plans for tile_up and tile_down, which take rows of any length and alignment.
//
// A block owns a box of the result, and walks through it along one axis, a slice at a time. For an
// image a slice is usually a piece of a row, or whole rows of several images. A thread owns a few
// columns, each of which is one place in every slice. The other resized axes lie within a slice,
// and each takes a pass. Input and result go through shared memory, in chunks of slices.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "common/digits.h"
#include "common/row_copy.h"
#include "kernels/resize/shared/tiling.h"

namespace jaxops::resize {

// The channels, and each resized axis with the untouched ones before it.
constexpr int kMaxTileAxes = 2 * kMaxAxes + 1;
constexpr int kMaxTileThreads = 384;

// A pass works on a column of several slices at once, as one vector of sums: a group. A thread has
// as many columns.
constexpr int group_slices(int element_bytes) { return kVectorBytes / sum_bytes(element_bytes); }

// Of the largest size, on a multiprocessor. Wider windows need more registers.
constexpr int resident_tile_blocks(int window) { return window <= 4 ? 2 : 1; }

// What a thread does with one slice on the walk's longer side.
template <class W, int kWindow>
struct alignas(16) TileStep {
  W weights[kWindow];  // Between it and the slices in the window.
  int next;            // The slice on the shorter side at which the next step is due.
};

constexpr int tile_step_bytes(int element_bytes, int window) {
  return round_up(window * sum_bytes(element_bytes) + sizeof(int), 16);
}

// One output column of a pass. The offsets are bytes of shared memory.
struct alignas(8) Column {
  uint16_t source, target;  // Of its first tap, and of its result.
  int entry;                // Of its weights.
};

// One digit of a block's index. The last tile along an axis moves back until it fits, so that all
// boxes have one shape. Both tiles then write the same bits to what they share.
struct TileAxis {
  Taps taps;
  FastDivisor tiles;
  int outputs, inputs;                  // Of a box.
  int64_t input_stride, output_stride;  // Bytes, of the input and the staged result.
  Taps transposed;
};

// The slices that a thread keeps in registers. There are kernels for a few sizes only.
inline int tile_window(bool down, const TileAxis& walk, const Taps& last_pass) {
  const int taps = down ? walk.transposed.width : walk.taps.width;
  if (taps > 4) return kMaxWindow;
  if (down) return taps > 2 ? 4 : 2;
  return taps == 1 ? 1 : std::max(taps, last_pass.width) > 2 ? 4 : 2;
}

// The input's or the result's side of a box.
struct Chunks {
  Digits<kMaxTileAxes> rows;  // A chunk's contiguous rows, from the buffer to shared memory.
  RowCopy copy, last_copy;
  int count, slices;
  int64_t stride;  // To the next chunk.
  int64_t rewind;  // From the last chunk to the first of the next walk.
  int pitch;       // From slice to slice in shared memory.
  int start, bytes;
};

// Sends groups that lie a power of two apart to different banks. A mask of 0 changes nothing.
struct Swizzle {
  int shift, mask;

  __host__ __device__ uint32_t operator()(uint32_t address) const {
    return address ^ (address >> shift & mask);
  }
};

struct TilePass {
  int axis;
  Taps taps;
  int inputs;                    // Along the axis.
  Digits<kMaxTileAxes> columns;  // To the source, less the position along the axis, and the target.
  FastDivisor inner, outputs;    // Columns to the next position along the axis, and positions.
  int tap_stride;
  Swizzle swizzle;  // Of its source.
  int list_start;   // Of its Columns.
};

struct TilePlan {
  const char *input, *input_end;
  char* output;
  Element element;
  int element_bytes;
  Epilogue epilogue;
  LaunchShape launch;
  bool down;
  int window;  // Slices in registers.
  int walk;
  TileAxis walked;  // A copy of that axis, which a kernel reads with no index.
  int walks;        // Each goes through the next images of the batch, with the same set-up.
  Chunks from, to;
  bool has_first_pass;
  TilePass first_pass, last_pass;
  Digits<kMaxTileAxes> walked_columns;  // For tile_down: `from` is in the input's chunk.
  // Bytes into shared memory: the groups that the walk finishes, and those between the passes.
  int walked_start, between_start, steps_start;
  int axis_count;
  TileAxis axes[kMaxTileAxes];  // Innermost first.
};

using Lengths = std::array<int, kMaxTileAxes>;

// All the choices that make a plan.
struct Tile {
  bool down;
  int walk;
  int first_pass, last_pass;  // Axes. The first is negative where there is only one pass.
  Lengths outputs;            // Of a box, in one walk.
  int walks;
  int input_slices, output_slices;  // Of a chunk.
  Swizzle first_swizzle, last_swizzle;
};

// The problem's axes, with one output and its inputs each. The last is the batch. Empty if an axis
// is too long.
std::vector<TileAxis> tile_axes(const Problem& problem);

// The inputs of a box with this many outputs.
int box_inputs(const Taps& taps, int outputs);

// A walk past the last axis is along the batch. Null if offsets or blocks outgrow their types.
std::optional<TilePlan> plan_tile(const Problem& problem, const Tile& tile);

void offer_separable_tile(const Problem& problem, const DeviceLimits& device, Offers& offers);

cudaError_t launch_tile_up(const TilePlan& plan, cudaStream_t stream);
cudaError_t launch_tile_down(const TilePlan& plan, cudaStream_t stream);

}  // namespace jaxops::resize
