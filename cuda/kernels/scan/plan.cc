#include "kernels/scan/plan.h"

#include <algorithm>
#include <numeric>

namespace jaxops::scan {
namespace {

bool rows_on_vectors(const Problem& p) {
  return on_vectors(p.input, p.output) && p.inner * p.element_bytes % kVectorBytes == 0;
}

// Enough to go once round the banks, and then the fewest more that fill whole words: that shifts
// each group's run past the banks of the one before.
int run_rows(int element_bytes, int width) {
  return kLineBytes / element_bytes + 4 / std::gcd(width * element_bytes, 4);
}

TilePlan tile_with(const Problem& p, int threads, int strip_bytes, int radix_bits) {
  const int vector = kVectorBytes / p.element_bytes;
  // Strips widen where there are too few rows to occupy the threads.
  const int64_t useful_groups = ceil_div(p.lines * p.length, run_rows(p.element_bytes, vector));
  const int widest =
      std::max<int64_t>(strip_bytes / p.element_bytes, threads / useful_groups / vector * vector);
  const int width = p.inner <= widest ? p.inner : round_up(even_part(p.inner, widest), vector);

  TilePlan plan{p};
  plan.transfer = width == p.inner && on_vectors(p.input, p.output) ? Transfer::kRun
                  : rows_on_vectors(p)                              ? Transfer::kVectors
                                                                    : Transfer::kElements;
  const int run = run_rows(p.element_bytes, width);
  const int capacity = threads / width * run;
  plan.tiles_per_line = ceil_div(p.length, capacity);
  if (plan.tiles_per_line == 1) {
    // Multiples of 8 lines tend to end on a sector, which spares two blocks from sharing it.
    const int fit = capacity / p.length;
    plan.lines_per_tile = std::min<int64_t>(p.lines, fit < 64 ? fit : fit / 8 * 8);
    plan.rows = plan.lines_per_tile * p.length;
  } else {
    plan.lines_per_tile = 1;
    plan.rows = std::min<int64_t>(
        capacity, round_up(ceil_div(p.length, plan.tiles_per_line), width < kWarp ? kWarp : 1));
  }
  plan.run_rows = FastDivisor(run);
  plan.groups = ceil_div(plan.rows, run);
  plan.width = FastDivisor(width);
  plan.row_units = FastDivisor(plan.transfer == Transfer::kVectors ? width / vector : width);
  plan.segment = FastDivisor(plan.rows / plan.lines_per_tile);
  plan.strips = FastDivisor(ceil_div(p.inner, width));
  plan.lines = FastDivisor(ceil_div(p.lines, plan.lines_per_tile));
  plan.radix_bits = radix_bits;
  for (int64_t nodes = plan.tiles_per_line - 1; nodes; nodes >>= radix_bits)
    plan.nodes_per_column += nodes;

  plan.launch.blocks = int64_t{plan.strips.value()} * plan.lines.value() * plan.tiles_per_line;
  plan.launch.threads = round_up(plan.groups * width, kWarp);
  plan.sums_offset = round_up((plan.rows * width + vector) * p.element_bytes, kVectorBytes);
  plan.launch.shared_bytes =
      plan.sums_offset + (2 * plan.launch.threads + width) * sum_bytes(p.element_bytes);
  return plan;
}

}  // namespace

// A walk adds in one chain, so it is kept to short lines, and it needs many columns to fill a GPU.
bool prefers_walk(const Problem& p) {
  const int64_t row_bytes = p.inner * p.element_bytes;
  return row_bytes >= kLineBytes &&
         (p.length <= 32 || (p.length <= 256 && p.lines * row_bytes >= (2 << 20)));
}

WalkPlan plan_walk(const Problem& p) {
  const bool vectors = rows_on_vectors(p);
  const int64_t row_threads = vectors ? p.inner * p.element_bytes / kVectorBytes : p.inner;
  return {
      p, {ceil_div(p.lines * row_threads, kWalkThreads), kWalkThreads, 0}, vectors, row_threads};
}

// Larger tiles gain 2 or 3 points of an H100's limit where many look back, and lose as much
// elsewhere.
TilePlan plan_tile(const Problem& p) {
  const int radix_bits = p.inner <= 8 ? 5 : 4;
  const TilePlan usual = tile_with(p, 256, kLineBytes, radix_bits);
  if (usual.tiles_per_line <= 24 || p.element_bytes < 4) return usual;
  const bool many_strips = usual.strips.value() >= 8;
  return tile_with(p, kMaxTileThreads, many_strips ? 2 * kLineBytes : kLineBytes, radix_bits);
}

}  // namespace jaxops::scan
