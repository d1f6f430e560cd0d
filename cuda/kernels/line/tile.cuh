// A piece of a few lines, in shared memory.
#pragma once

#include "common/elements.cuh"
#include "kernels/line/plan.h"

namespace jaxops::line {

struct Tile {
  Range sources, targets;
  int lines, repeats;
  int pixel_bytes;
  const char* input;
  char* output;
  char *source, *target;  // The same two in shared memory.
};

template <class T>
__device__ inline Tile tile_of(const LinePlan& plan, int block) {
  const Problem& p = plan.problem;
  const auto [group, piece] = plan.tiles.divide(block);
  const int64_t line = int64_t{group} * plan.tile_lines;
  const int begin = plan.interior.begin + piece * plan.span;
  const auto staged = [](const Rows& rows, const char* global) {
    return shared_memory() + rows.start + reinterpret_cast<uintptr_t>(global) % kVectorBytes;
  };
  Tile tile;
  tile.targets = {begin, min(begin + plan.span, plan.interior.end)};
  tile.sources = plan.grid.reach(p.sampling.taps, plan.spreads, tile.targets);
  tile.lines = min(p.lines - line, int64_t{plan.tile_lines});
  tile.repeats = tile.lines * plan.channel_repeats;
  tile.pixel_bytes = static_cast<int>(p.channels) * sizeof(T);
  tile.input = static_cast<const char*>(p.input) +
               (line * plan.sources + tile.sources.begin) * tile.pixel_bytes;
  tile.output = static_cast<char*>(p.output) + (line * plan.targets + begin) * tile.pixel_bytes;
  tile.source = staged(plan.source_rows, tile.input);
  tile.target = staged(plan.target_rows, tile.output);
  return tile;
}

template <class T>
__device__ inline Sum<T> read(const char* shared) {
  Sum<T> value;
  widen(*reinterpret_cast<const Pack<T, 1>*>(shared), &value);
  return value;
}

// Calls visit(target, offset of its channel) for every `held`-th of a thread's targets, which are
// `abreast` apart. Those in between run past the end of a short tile, into room left for them.
template <class T, class Visit>
__device__ inline void for_targets(const LinePlan& plan, const Tile& tile, int held, Visit visit) {
#pragma unroll 1
  for (int lane = threadIdx.x; lane < plan.abreast * plan.across.value(); lane += kThreads) {
    const auto [first, channel] = plan.across.divide(lane);
#pragma unroll 1
    for (int i = first; i < tile.targets.end - tile.targets.begin; i += held * plan.abreast)
      visit(i, channel * static_cast<int>(sizeof(T)));
  }
}

// Where a thread's repeats lie. Those that the tile lacks do its last one again.
template <int kRepeats>
__device__ inline Pack<int, kRepeats> repeat_offsets(const Tile& tile, const Rows& rows) {
  Pack<int, kRepeats> offsets{};
#pragma unroll
  for (int r = 1; r < kRepeats; ++r) offsets.at[r] = min(r, tile.repeats - 1) * rows.repeat_stride;
  return offsets;
}

// Calls visit(line, thread, threads) for the lines that this thread's team of warps moves.
template <class Visit>
__device__ inline void for_lines(const LinePlan& plan, const Tile& tile, Visit visit) {
  const int threads = kWarp << plan.warps_per_line_log2;
#pragma unroll 1
  for (int line = threadIdx.x / kWarp >> plan.warps_per_line_log2; line < tile.lines;
       line += kThreads / kWarp >> plan.warps_per_line_log2)
    visit(line, static_cast<int>(threadIdx.x) & (threads - 1), threads);
}

// The bytes of a row that fill aligned vectors.
__device__ inline Range whole_vectors(const char* row, int bytes) {
  const int head = min(static_cast<int>(-reinterpret_cast<uintptr_t>(row) % kVectorBytes), bytes);
  return {head, head + ((bytes - head) & -kVectorBytes)};
}

// The offset of a thread's element among those on either side of the vectors. It may lie past the
// row.
template <class T>
__device__ inline int odd_element(Range vectors, int thread) {
  const int at = thread * sizeof(T);
  return at < vectors.begin ? at : at + vectors.end - vectors.begin;
}

// Starts the copies. They run over the ends of rows, but stay within the buffer.
template <class T>
__device__ inline void request_sources(const LinePlan& plan, const Tile& tile) {
  const int bytes = (tile.sources.end - tile.sources.begin) * tile.pixel_bytes;
  const int64_t line_bytes = int64_t{plan.sources} * tile.pixel_bytes;
  const char* const buffer = static_cast<const char*>(plan.problem.input);
  for_lines(plan, tile, [&](int line, int thread, int threads) {
    const char* const global = tile.input + line * line_bytes;
    char* const shared = tile.source + line * plan.source_rows.pitch;
    Range vectors{-static_cast<int>(reinterpret_cast<uintptr_t>(global) % kVectorBytes), bytes};
    const int64_t offset = global - buffer;
    if (offset + vectors.begin < 0 ||
        offset + bytes + kVectorBytes > plan.problem.lines * line_bytes) {
      vectors = whole_vectors(global, bytes);
      if (const int at = odd_element<T>(vectors, thread); at < bytes)
        *reinterpret_cast<T*>(shared + at) = *reinterpret_cast<const T*>(global + at);
    }
#pragma unroll 1
    for (int at = vectors.begin + thread * kVectorBytes; at < vectors.end;
         at += threads * kVectorBytes)
      copy_async<false>(reinterpret_cast<uint4*>(shared + at), global + at);
  });
  commit_copies();
}

template <class T>
__device__ inline void store_targets(const LinePlan& plan, const Tile& tile) {
  const int bytes = (tile.targets.end - tile.targets.begin) * tile.pixel_bytes;
  for_lines(plan, tile, [&](int line, int thread, int threads) {
    char* const global = tile.output + line * (int64_t{plan.targets} * tile.pixel_bytes);
    const char* const shared = tile.target + line * plan.target_rows.pitch;
    const Range vectors = whole_vectors(global, bytes);
#pragma unroll 1
    for (int at = vectors.begin + thread * kVectorBytes; at < vectors.end;
         at += threads * kVectorBytes)
      __stcs(reinterpret_cast<uint4*>(global + at), *reinterpret_cast<const uint4*>(shared + at));
    if (const int at = odd_element<T>(vectors, thread); at < bytes)
      *reinterpret_cast<T*>(global + at) = *reinterpret_cast<const T*>(shared + at);
  });
}

}  // namespace jaxops::line
