// How the work of a crop, or of its gradient, is shared among blocks and threads.
#pragma once

#include <optional>

#include "common/arithmetic.h"
#include "kernels/crop/problem.h"

namespace jaxops::crop {

// The elements that a thread takes from a pixel: as a vector, where the channels are a multiple of
// it, or else one by one.
constexpr int vector_of(int element_bytes) {
  return element_bytes <= 2 ? 8 : kVectorBytes / element_bytes;
}
constexpr int single_channels(int element_bytes) { return element_bytes == 8 ? 1 : 4; }

// Threads count through [box][planes][run of rows][place in a row].
struct GatherPlan : CropProblem {
  static constexpr int kThreads = 256;

  bool has_vectors;
  int word_bytes, words;  // That a thread of `pick` takes from a row.
  int thread_channels, run_rows;
  FastDivisor planes, runs, places;
  FastDivisor parts;       // Of a pixel: its threads, or its words.
  int first_box, threads;  // Of one launch.

  int64_t threads_per_box() const {
    return int64_t{planes.value()} * runs.value() * places.value();
  }
};

GatherPlan plan_gather(const CropProblem& problem);

// Blocks count through [box][plane][tile down][tile across]. A tile is 16 columns for each warp.
struct BytesPlan : CropProblem {
  static constexpr int kMaxWarps = 4;
  static constexpr int kGroupRows = 8, kPieceRows = 32, kMaxRows = kWarp * kGroupRows;
  static constexpr int kChunkBytes = 192;  // Of a row of the image.

  // With room to start on a sector, and an odd number of vectors, for the banks.
  static constexpr int kPitch = kChunkBytes + kSectorBytes + kVectorBytes;
  static constexpr int kEntriesOffset = kVectorBytes;

  bool aligned, stores_vectors;  // Whether rows start on words, and crops' rows on four elements.
  int tile_rows;
  FastDivisor planes, tiles_down, tiles_across;
  // Later tiles have a block for each piece, so that all multiprocessors finish together.
  int whole_tiles;
  FastDivisor pieces;
  int down_pitch, across_pitch;  // The vectors of a row of each table.
  // In shared memory. Each warp has its stages, and then its table.
  int down_offset, warps_offset, warp_bytes;
  LaunchShape launch;
};

std::optional<BytesPlan> plan_bytes(const CropProblem& problem, const DeviceLimits& device);

// Blocks count through [box][plane][run of tiles down][tile across].
struct SeparablePlan : CropProblem {
  static constexpr int kGroup = 4;  // Outputs that a thread sums together, along either axis.
  static constexpr int kRows = 32, kRowGroups = kRows / kGroup, kThreads = kRowGroups * kWarp;
  static constexpr int kChunkColumns = 128;  // In elements.
  // Shared memory, in vectors of kGroup floats.
  static constexpr int kColumnsPitch = kChunkColumns + 1, kTableSize = 640;
  static constexpr int kDownOffset = kRowGroups * kColumnsPitch;
  static constexpr int kSpansOffset = kDownOffset + kThreads,
                       kTableOffset = kSpansOffset + kWarp / 2;
  static constexpr int kResultsOffset = kTableOffset + kTableSize;

  int tile_pixels, run_rows, results_pitch;
  FastDivisor tile_channels, planes, runs, tiles_across;
  LaunchShape launch;
};

std::optional<SeparablePlan> plan_separable(const CropProblem& problem, const DeviceLimits& device);

// The gradient's threads sum this many rows of an image together, which are a group.
constexpr int kGroupRows = 4;

// The outputs that have a column, or a row of a group, among their taps, and the weights of the
// first few.
template <class Weight, int kMost>
struct Feeds {
  static constexpr int kStored = kMost;
  int first, count;
  Weight weights[kStored];
};

template <class W>
struct alignas(kVectorBytes) GroupWeights {
  W at[kGroupRows];
};

template <class W>
using ColumnFeeds = Feeds<W, 6>;
template <class W>
using GroupFeeds = Feeds<GroupWeights<W>, 15>;

// Blocks count through [image][tile down][tile across][group of channels]. A tile's threads lie in
// layers, each of which has a few groups of rows.
struct GradientPlan : GradientProblem {
  static constexpr int kThreads = 256, kMostLayers = 8, kMostLayerGroups = 4;
  // A box costs a search for each row and column of a tile, so a square one is the cheapest.
  static constexpr int kMostColumns = 64;

  bool has_vectors;
  FastDivisor lanes, columns;  // Of a tile: the threads of a pixel, and pixels.
  FastDivisor layer_threads;
  int layer_groups;
  FastDivisor groups;  // Of a tile.
  FastDivisor tiles_down, tiles_across, channel_groups;
  int batch;  // Boxes whose feeds are in shared memory at once.
  LaunchShape launch;
};

// A bit for each box of a batch: whether a group or a column feeds it, and more outputs than are
// stored.
struct alignas(8) Touching {
  unsigned at_all, widely;
};

// The rest of the gradient's shared memory.
struct alignas(kVectorBytes) BoxList {
  int boxes[GradientPlan::kThreads + kWarp];
  int found[GradientPlan::kThreads / kWarp];
  Touching groups[GradientPlan::kMostLayers * GradientPlan::kMostLayerGroups];
  Touching columns[GradientPlan::kMostColumns];
};

GradientPlan plan_gradient(const GradientProblem& problem, const DeviceLimits& device);

cudaError_t launch_gather(GatherPlan plan, cudaStream_t stream);
cudaError_t launch_bytes(const BytesPlan& plan, cudaStream_t stream);
cudaError_t launch_separable(const SeparablePlan& plan, cudaStream_t stream);

}  // namespace jaxops::crop
