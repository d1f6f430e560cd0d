#include "kernels/scan/plan.h"

#include <algorithm>
#include <numeric>
#include <optional>

namespace jaxops::scan {
namespace {

// The scratch has room for the sums of tiles this tall.
constexpr int kFewestRows = 256;
// Shorter than the banks, so that a count within a run leaves a byte its top bit.
constexpr int kBoolRun = 96;
// An array this small fills few tiles, so its time is that of one thread's run.
constexpr int64_t kSmallBytes = 1 << 18;
constexpr int kShortRun = 8;

int input_bytes(const Problem& p) { return p.counts ? 1 : p.element_bytes; }

bool rows_on(const Problem& p, int bytes) {
  return on_vectors(p.input, p.output) && p.inner * p.element_bytes % bytes == 0;
}

// Enough rows to go once round the banks.
int usual_run(const Problem& p) { return p.counts ? kBoolRun : kLineBytes / p.element_bytes; }

// With the fewest more rows that fill whole words: that shifts each group's run past the banks of
// the one before.
int run_rows(const Problem& p, int run, int width) {
  return run + 4 / std::gcd(width * input_bytes(p), 4);
}

// Cuts the rows into strips of at most `widest` columns.
void cut_strips(TilePlan& plan, int widest) {
  const Problem& p = plan.problem;
  const int sector = kSectorBytes / p.element_bytes;
  const int alignment = std::gcd<int64_t>(p.inner, kLineBytes / p.element_bytes);
  const int overlap = std::max(0, sector - alignment);
  const int unit = alignment > widest ? sector : std::max(sector, alignment);
  const int64_t starts = p.inner - overlap;
  plan.spacing = round_up(even_part(starts, (widest - overlap) / unit * unit), unit);
  plan.strips = FastDivisor(ceil_div(starts, plan.spacing));
  plan.width = FastDivisor(plan.spacing + overlap);

  const int64_t row_starts = std::gcd<int64_t>(p.inner, plan.spacing);
  const auto transfer = [&](int element_bytes, int bytes) {
    const int elements = bytes / element_bytes;
    const int reach = plan.width.value() + elements - std::gcd<int64_t>(row_starts, elements);
    return Transfer{elements, FastDivisor(ceil_div(reach, elements) * bytes / kVectorBytes)};
  };
  plan.loads = transfer(input_bytes(p), kVectorBytes);
  plan.stores = transfer(p.element_bytes, kSectorBytes);
  // A row is aligned in shared memory as it is in the array. Loads run over both its ends, and must
  // not meet those of the next.
  const int vector = kVectorBytes / input_bytes(p);
  const int reach = plan.width.value() + vector - std::gcd<int64_t>(row_starts, vector);
  plan.pitch = FastDivisor(reach + ((p.inner - reach) & (vector - 1)));
}

// In threads. A tile takes more than `aimed` if its rows need them.
struct TileSize {
  int aimed;
  int for_whole_rows, for_ragged_strips, for_aligned_strips;  // These bound the width.
};

TilePlan tile_with(const Problem& p, int run, int fewest_groups, const TileSize& size,
                   int shared_bytes) {
  TilePlan plan{p};
  plan.on_vectors = on_vectors(p.input, p.output);
  if (p.inner * fewest_groups <= size.for_whole_rows) {
    plan.width = plan.pitch = FastDivisor(plan.spacing = p.inner);
    plan.loads.alignment = kLineBytes / input_bytes(p);
    plan.stores.alignment = kLineBytes / p.element_bytes;
  } else {
    const bool ragged = p.inner * p.element_bytes % kSectorBytes;
    cut_strips(plan, (ragged ? size.for_ragged_strips : size.for_aligned_strips) / fewest_groups);
  }

  const int width = plan.width.value(), longest_run = run_rows(p, run, width);
  const int row_bytes = plan.pitch.value() * input_bytes(p);
  const int group_bytes = longest_run * row_bytes + 2 * width * sum_bytes(p.element_bytes);
  const int groups = std::min(size.aimed / width, (shared_bytes - 1024) / group_bytes);
  const int capacity = std::max(groups, fewest_groups) * longest_run;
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
  plan.groups = ceil_div(plan.rows, longest_run);
  plan.run_rows = FastDivisor(width < kWarp ? longest_run : ceil_div(plan.rows, plan.groups));
  plan.segment = FastDivisor(plan.rows / plan.lines_per_tile);
  plan.lines = FastDivisor(ceil_div(p.lines, plan.lines_per_tile));
  plan.radix_bits = p.inner <= 8 ? 5 : 4;
  for (int64_t nodes = plan.tiles_per_line - 1; nodes; nodes >>= plan.radix_bits)
    plan.nodes_per_column += nodes;

  plan.launch.blocks = int64_t{plan.strips.value()} * plan.lines.value() * plan.tiles_per_line;
  plan.launch.threads = round_up(plan.groups * width, kWarp);
  plan.sums_offset = round_up(plan.rows * row_bytes + kLineBytes + kVectorBytes, kVectorBytes);
  plan.launch.shared_bytes =
      plan.sums_offset + (2 * plan.launch.threads + (plan.tiles_per_line > 1 ? width : 0)) *
                             sum_bytes(p.element_bytes);
  return plan;
}

// Short runs, in strips so narrow that a tile holds whole lines and none looks back.
std::optional<TilePlan> tile_of_small_array(const Problem& p) {
  if (p.lines * p.length * p.inner * p.element_bytes > kSmallBytes) return std::nullopt;
  const int groups = ceil_div(p.length, run_rows(p, kShortRun, 4));
  const int sectors = p.inner * p.element_bytes % kSectorBytes ? 2 : 1;
  const int narrowest = std::min<int64_t>(p.inner, sectors * kSectorBytes / p.element_bytes);
  if (groups * narrowest > kMaxTileThreads) return std::nullopt;
  const int threads = std::max(128, groups * narrowest);
  return tile_with(p, kShortRun, groups, {128, threads, threads, threads}, kMaxSharedBytes);
}

}  // namespace

// A walk adds in one chain, so it is kept to short lines, and it needs many columns to fill a GPU.
// Misaligned rows make its warps share sectors, which pays only where a tile would be tiny.
bool prefers_walk(const Problem& p) {
  const int64_t row_bytes = p.inner * p.element_bytes;
  if (row_bytes < kLineBytes) return false;
  const bool tiny_tile = p.lines * p.length < 48 / std::min(input_bytes(p), 4);
  if (p.length <= 32) return rows_on(p, kVectorBytes) || tiny_tile;
  return rows_on(p, kSectorBytes) && p.length <= 256 && p.lines * row_bytes >= (2 << 20);
}

WalkPlan plan_walk(const Problem& p) {
  const bool vectors = rows_on(p, kVectorBytes);
  const int columns = walked_columns(p.element_bytes, vectors);
  const int64_t row_threads =
      vectors ? p.inner / columns : ceil_div(p.inner, kWarp * columns) * kWarp;
  return {
      p, {ceil_div(p.lines * row_threads, kWalkThreads), kWalkThreads, 0}, vectors, row_threads};
}

// Larger tiles gain 2 or 3 points of an H100's limit where many look back, and lose as much
// elsewhere.
TilePlan plan_tile(const Problem& p, bool roomy) {
  if (const auto small = tile_of_small_array(p)) return *small;
  const int run = usual_run(p);
  const int groups = ceil_div(std::min<int64_t>(p.length, kFewestRows), run_rows(p, run, 4));
  // Three blocks fill an H100's multiprocessor, or two of 8-byte elements.
  const bool long_words = p.element_bytes == 8 && !p.counts;
  const int shared_bytes = !roomy ? kMaxSharedBytes : long_words ? 99 * 1024 : 75 * 1024;
  const int most = roomy ? kMaxTileThreads : 384, ragged = long_words ? most : most - 64;
  const TilePlan usual = tile_with(p, run, groups, {256, most, ragged, 256}, shared_bytes);
  if (usual.tiles_per_line <= 24 || input_bytes(p) < 4) return usual;
  return tile_with(p, run, groups, {most, most, ragged, usual.strips.value() >= 8 ? most : 256},
                   shared_bytes);
}

}  // namespace jaxops::scan
