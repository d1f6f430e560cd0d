// A block's share of the arrays, and its way to and from shared memory.
#pragma once

#include "common/row_copy.cuh"
#include "kernels/scan/plan.h"

namespace jaxops::scan {

// It lies at the start of shared memory. A few threads work it out for all, and no phase of the
// kernel then holds it in registers.
struct Tile {
  int64_t line;
  int64_t first_row, first_column;  // In memory's order.
  int64_t origin;                   // In a result, in bytes.
  int index;                        // Along the line, in the direction of the scan.
  int rows, columns;
  int to_line_end;  // The rows from its first to the last of that line, but at most 2^30.
  Neighbours neighbours;
  // Each operand's first element: in its array, and as an offset into shared memory.
  const char* sources[kMaxInputs + 1];
  int corners[kMaxInputs + 1];
  int staged_rows[kMaxInputs + 1];

  // `planned`, cut to this tile's part of an operand.
  __device__ RowCopy copy(const TilePlan& plan, int index, RowCopy planned,
                          int element_bytes) const {
    const bool is_one_run = plan.staged[index].is_one_run;
    const int whole_row = plan.problem.operands[index].inner.count;
    planned.rows = is_one_run ? 1 : staged_rows[index];
    planned.row_bytes = (is_one_run ? staged_rows[index] * whole_row : columns) * element_bytes;
    return planned;
  }
};

static_assert(2 * sizeof(Tile) <= kTileHeaderBytes);

// Tiles that look back are numbered in the order in which their blocks start, so that a block never
// waits for one that the GPU has no room to start.
__device__ inline int tile_number(const TilePlan& plan) {
  if (plan.tiles_per_line == 1) return blockIdx.x;
  int ticket = 0;
  if (threadIdx.x == 0) ticket = atomicAdd(static_cast<int*>(plan.problem.scratch), 1) + 1;
  return from_lane(ticket, 0);
}

// The first warp calls this, for the block's own tile and for one that a later block will load.
// Each of its first threads places one operand of one of them.
__device__ inline void place_tiles(const TilePlan& plan, Tile* tiles) {
  const Problem& p = plan.problem;
  const int i = threadIdx.x / 2, is_later = threadIdx.x % 2;
  const int number = tile_number(plan);
  const int ahead =
      min(is_later * plan.prefetch_distance, static_cast<int>(gridDim.x) - 1 - number);
  const auto [rest, strip] = plan.strips.divide(number + ahead);
  const auto [index, line_group] = plan.lines.divide(rest);
  const int64_t line = int64_t{line_group} * plan.lines_per_tile;
  const int64_t passed = int64_t{index} * plan.rows;
  const int lines = min(p.lines - line, int64_t{plan.lines_per_tile});
  const int64_t extent = lines * p.length;
  const int rows = min(extent - passed, int64_t{plan.rows});
  const int64_t first_row = p.reverse ? extent - passed - rows : passed;
  const int64_t first_column = int64_t{strip} * plan.spacing;

  if (i >= p.operand_count()) return;
  Tile& tile = tiles[is_later];
  const Operand& operand = p.operands[i];
  const Staging& staged = plan.staged[i];
  const int64_t offset = staged.lines(line) * staged.line_stride +
                         (staged.is_per_line ? 0 : first_row + operand.shift) * staged.row_stride +
                         (staged.is_one_run ? 0 : first_column * operand.element_bytes);
  tile.staged_rows[i] = !staged.is_per_line ? rows : staged.changes_line ? lines : 1;
  tile.sources[i] = static_cast<const char*>(operand.data) + offset;
  tile.corners[i] = staged.start + ((staged.skew + offset) & (kVectorBytes - 1));
  if (i > 0) return;
  tile.line = line;
  tile.first_row = first_row;
  tile.first_column = first_column;
  tile.origin = ((line * p.length + first_row) * p.inner + first_column) * p.element_bytes;
  tile.index = index;
  tile.rows = rows;
  tile.columns = min(p.inner - first_column, int64_t{plan.width.value()});
  tile.to_line_end = min(p.length - 1 - passed, int64_t{1} << 30);
  tile.neighbours = {plan.leaves_sectors && strip > 0,
                     plan.leaves_sectors && strip + 1 < plan.strips.value()};
}

// Stages an operand that is broadcast, or not aligned, in words of up to 4 bytes. A thread keeps to
// one column of words at a time.
__device__ inline void gather(const TilePlan& plan, const Tile& tile, int index) {
  constexpr int kInFlight = 4;
  const Operand& operand = plan.problem.operands[index];
  const Staging& staged = plan.staged[index];
  const int corner = tile.corners[index], bytes = operand.element_bytes, word_bytes = min(bytes, 4);
  const int row_step = max(1, staged.row_words.divide(blockDim.x).quotient);
  const auto [first_row, first_word] = staged.row_words.divide(threadIdx.x);
  const int rows = tile.staged_rows[index];
  if (first_row >= min(row_step, rows)) return;
  // A shifted row stays within its line.
  const int64_t rows_before = staged.is_per_line ? 0 : tile.first_row;
  const int lowest = rows_before > 0 ? -1 : 0;
  const int highest = min(operand.length - 1 - rows_before, int64_t{INT32_MAX});
  const int row_bytes = (staged.sharing.divide(tile.columns - 1).quotient + 1) * bytes;
#pragma unroll 1
  for (int at = first_word * word_bytes; at < row_bytes; at += blockDim.x * word_bytes) {
    const int64_t column = staged.inner(
        tile.first_column + staged.element_bytes.divide(at).quotient * staged.sharing.value());
    const char* source = static_cast<const char*>(operand.data) + column * bytes +
                         (at & (bytes - 1)) + rows_before * staged.row_stride;
    if (!staged.changes_line) source += staged.lines(tile.line) * staged.line_stride;
#pragma unroll 1
    for (int first = first_row; first < rows; first += kInFlight * row_step) {
      uint32_t words[kInFlight];
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const auto [lines_passed, row] = staged.length.divide(min(first + i * row_step, rows - 1));
        const char* word =
            source + max(lowest, min(row + operand.shift, highest)) * staged.row_stride;
        if (staged.changes_line)
          word += staged.lines(tile.line + lines_passed) * staged.line_stride;
        words[i] = bytes == 1   ? __ldg(reinterpret_cast<const uint8_t*>(word))
                   : bytes == 2 ? __ldg(reinterpret_cast<const uint16_t*>(word))
                                : __ldg(reinterpret_cast<const uint32_t*>(word));
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int row = first + i * row_step;
        char* const word = shared_memory() + corner + row * staged.pitch + at;
        if (row < rows && bytes == 1) *reinterpret_cast<uint8_t*>(word) = words[i];
        if (row < rows && bytes == 2) *reinterpret_cast<uint16_t*>(word) = words[i];
        if (row < rows && bytes > 2) *reinterpret_cast<uint32_t*>(word) = words[i];
      }
    }
  }
}

// Starts the copies.
__device__ inline void load_operands(const TilePlan& plan, const Tile& tile) {
  const Problem& p = plan.problem;
#pragma unroll 1
  for (int i = 0; i < p.operand_count(); ++i) {
    const Operand& operand = p.operands[i];
    const Staging& staged = plan.staged[i];
    if (staged.is_gathered) {
      gather(plan, tile, i);
    } else {
      load_rows(tile.copy(plan, i, staged.copy, operand.element_bytes),
                StridedRows{staged.row_stride, staged.pitch}, tile.sources[i],
                shared_address(tile.corners[i]),
                {static_cast<const char*>(operand.data), staged.end});
    }
  }
}

// Brings a later block's tile into L2. Its loads then finish sooner and closer together, so that
// shared memory is held for less long, by that block and by those that wait for it.
__device__ inline void prefetch_operands(const TilePlan& plan, const Tile& tile) {
#pragma unroll 1
  for (int i = 0; i < plan.problem.operand_count(); ++i) {
    const Staging& staged = plan.staged[i];
    if (staged.is_gathered) continue;
    const RowCopy rows = tile.copy(plan, i, {}, plan.problem.operands[i].element_bytes);
    const char* const begin = static_cast<const char*>(plan.problem.operands[i].data);
    const int count = rows.rows * staged.row_prefetches.value();
#pragma unroll 1
    for (int n = threadIdx.x; n < count; n += blockDim.x) {
      const auto [row, piece] = staged.row_prefetches.divide(n);
      const char* const address =
          tile.sources[i] + row * staged.row_stride + min(piece * kLineBytes, rows.row_bytes - 1);
      if (address >= begin && address < staged.end) prefetch(address);
    }
  }
}

// Each result has overwritten the input of its index.
template <int kElementBytes>
__device__ inline void store_results(const TilePlan& plan, const Tile& tile, int results) {
  const Problem& p = plan.problem;
#pragma unroll 1
  for (int i = 0; i < results; ++i) {
    store_rows<kElementBytes>(tile.copy(plan, 0, plan.stores, kElementBytes),
                              StridedRows{p.inner * kElementBytes, plan.staged[0].pitch},
                              static_cast<char*>(p.results[i]) + tile.origin,
                              shared_address(tile.corners[i]), tile.neighbours);
  }
}

}  // namespace jaxops::scan
