#include "kernels/scan/plan.h"

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

namespace jaxops::scan {
namespace {

// Shorter than the banks, so that a count within a run leaves a byte its top bit.
constexpr int kBoolRun = 96;
// An array this small fills few tiles, so its time is that of one thread's run.
constexpr int64_t kSmallBytes = 1 << 18;
constexpr int kShortRun = 8;
constexpr int kUsualThreads = 256;
// What a block can have if two, or three, are to share an H100's multiprocessor.
constexpr int kHalfShared = 113 * 1024, kThirdShared = 75 * 1024;
// How far ahead tiles are prefetched, for each multiprocessor. On an H100, half as far gains less,
// and twice as far loses up to 5 points of the limit on rows of a few tiles.
constexpr int kPrefetchBytes = 32 * 1024;

int input_bytes(const Problem& p) { return p.operands[0].element_bytes; }

bool is_on(const void* address, int bytes) {
  return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

// An operand that is broadcast over the lines is cheap to stage only within one line, and so is an
// initial state. That is worth a smaller tile, down to a point.
bool keeps_lines_apart(const Problem& p) {
  const auto repeats_lines = [&](const Operand& operand) {
    return operand.length == p.length && operand.lines.count < p.lines;
  };
  return p.length * p.inner * p.element_bytes >= 4096 &&
         (p.initial || std::any_of(p.operands, p.operands + p.operand_count(), repeats_lines));
}

// Enough rows to go once round the banks, unless other runs fill shared memory better.
int usual_run(const Problem& p) {
  if (p.counts()) return kBoolRun;
  const int run = kLineBytes / p.element_bytes;
  const int whole_inputs =
      std::count_if(p.operands, p.operands + p.op.inputs, [&](const Operand& operand) {
        return operand.length == p.length && operand.inner.count == p.inner;
      });
  if (whole_inputs > 1) return whole_inputs > 2 ? run / 2 : run;
  // A state of over a word leaves registers for fewer threads. Narrow types need them all for their
  // instructions, and a cheap operator gains nothing where no tile waits for another.
  const bool is_quick =
      p.op.state_bytes == p.element_bytes && p.length * p.inner <= kUsualThreads * run;
  return p.op.state_bytes > 4 && p.element_bytes >= 4 && !is_quick ? 2 * run : run;
}

// With the fewest more rows that fill whole words: that shifts each group's run past the banks of
// the one before.
int run_rows(const Problem& p, int run, int width) {
  return run + 4 / std::gcd(width * input_bytes(p), 4);
}

// Cuts the rows into strips of at most `widest` columns, two sectors, or one bundle.
void cut_strips(TilePlan& plan, int widest) {
  const Problem& p = plan.problem;
  const int sector = kSectorBytes / p.element_bytes;
  const int alignment = std::gcd<int64_t>(p.inner, kLineBytes / p.element_bytes);
  const int overlap = std::max(0, sector - alignment);
  const int unit = std::max({sector, alignment > widest ? 1 : alignment, 1 << p.bundle_bits});
  const int64_t starts = p.inner - overlap;
  plan.spacing = round_up(even_part(starts, std::max(1, (widest - overlap) / unit) * unit), unit);
  plan.strips = FastDivisor(ceil_div(starts, plan.spacing));
  plan.width = FastDivisor(plan.spacing + overlap);
  plan.leaves_sectors = is_on(p.results[0], kSectorBytes) && is_on(p.results[1], kSectorBytes);
}

// A strip's row is aligned in shared memory as it is in the array. Loads run over both its ends,
// and must not meet those of the next.
int pitch_of(const TilePlan& plan, int element_bytes) {
  const int width = plan.width.value();
  if (plan.strips.value() == 1) return width * element_bytes;
  const int64_t inner = plan.problem.inner;
  const int64_t edges = std::gcd(std::gcd<int64_t>(inner, plan.spacing), width) * element_bytes;
  return pitch_aligned_as(inner * element_bytes,
                          width * element_bytes + kVectorBytes - std::gcd(edges, kVectorBytes));
}

// The kernel copies one run of memory as one row.
RowCopy copy_of(const TilePlan& plan, const Staging& staged, int rows, int element_bytes) {
  const int threads = plan.launch.threads;
  if (staged.is_one_run) return {1, 0, FastDivisor(threads), false};
  // Narrow types have few instructions to spare for finding their rows.
  return plan_row_copy(rows, plan.width.value() * element_bytes,
                       plan.problem.inner * element_bytes | plan.spacing * element_bytes, threads,
                       plan.problem.counts() || element_bytes < 4 ? 8 : kWarp);
}

IndexMap map_of(const Broadcast& broadcast, int64_t indices) {
  if (broadcast.count == indices || broadcast.count == 1) return {broadcast.count == indices};
  return {false, FastDivisor(broadcast.repeats), FastDivisor(broadcast.count)};
}

// All that follows from the tile's width.
Staging staging_of(const TilePlan& plan, int index) {
  const Problem& p = plan.problem;
  const Operand& operand = p.operands[index];
  const int width = plan.width.value();
  const int sharing =
      operand.inner.count == 1 ? width : std::gcd<int64_t>(operand.inner.repeats, plan.spacing);
  const int columns = ceil_div(width, sharing);
  Staging staged{};
  staged.pitch =
      sharing > 1 ? columns * operand.element_bytes : pitch_of(plan, operand.element_bytes);
  staged.length = FastDivisor(std::min<int64_t>(operand.length, 1 << 30));
  staged.is_per_line = operand.length < p.length;
  staged.is_one_run = columns == operand.inner.count && (columns == 1 || plan.strips.value() == 1);
  staged.sharing = FastDivisor(sharing);
  staged.element_bytes = FastDivisor(operand.element_bytes);
  staged.row_words = FastDivisor(columns * ceil_div(operand.element_bytes, 4));
  staged.row_stride = operand.inner.count * operand.element_bytes;
  staged.line_stride = operand.length * staged.row_stride;
  staged.lines = map_of(operand.lines, p.lines);
  staged.inner = map_of(operand.inner, p.inner);
  // A result overwrites its input, which is therefore staged with the result's alignment.
  const void* const result = index < p.op.results ? p.results[index] : nullptr;
  staged.skew = reinterpret_cast<uintptr_t>(result) % kVectorBytes;
  staged.is_gathered =
      !(staged.is_one_run || staged.inner.is_identity) || !on_vectors(operand.data, result);
  staged.end = static_cast<const char*>(operand.data) + operand.lines.count * staged.line_stride;
  return staged;
}

// All that follows from the tile's rows. Returns the bytes that are staged.
int stage_rows(const TilePlan& plan, const Operand& operand, Staging& staged) {
  const Problem& p = plan.problem;
  staged.changes_line = plan.lines_per_tile > 1 && operand.lines.count > 1;
  staged.is_gathered |= plan.lines_per_tile > 1 && !staged.lines.is_identity;
  if (staged.is_per_line && !staged.changes_line) {
    staged.is_gathered = true;
    return std::exchange(staged.pitch, 0);
  }
  const int step = p.reverse ? -staged.pitch : staged.pitch;
  staged.line_step = staged.is_per_line ? step : 0;
  for (int n = 0; n <= kLongestBatch; ++n) staged.steps[n] = staged.is_per_line ? 0 : n * step;
  const int rows = staged.is_per_line ? plan.lines_per_tile : plan.rows;
  staged.copy = copy_of(plan, staged, rows, operand.element_bytes);
  staged.copy.row_bytes =
      staged.is_one_run ? rows * staged.pitch : plan.width.value() * operand.element_bytes;
  staged.row_prefetches =
      FastDivisor(ceil_div(staged.copy.row_bytes, kLineBytes) + staged.copy.ragged);
  return rows * staged.pitch;
}

void lay_out_shared_memory(TilePlan& plan) {
  const Problem& p = plan.problem;
  int used = kTileHeaderBytes;
  for (int i = 0; i < p.operand_count(); ++i) {
    plan.staged[i].start = used;
    const int bytes = stage_rows(plan, p.operands[i], plan.staged[i]);
    used += round_up(bytes + 2 * kVectorBytes, kLineBytes);
  }
  int spans = 1;  // The total's.
  for (int level = plan.groups.value(); level > 1 || spans == 1;
       level = ceil_div(level, kTreeRadix))
    spans += level;
  plan.tree_start = used;
  const int tree_bytes = plan.has_carries() ? spans * plan.width.value() * p.op.span_bytes : 0;
  // Counts keep each thread's carry there afterwards.
  plan.launch.shared_bytes =
      used + std::max(tree_bytes, p.counts() * plan.launch.threads * p.element_bytes);
}

struct TileSize {
  int threads;                                 // A tile takes more if its fewest rows need them.
  int whole_row, ragged_strip, aligned_strip;  // The most columns.
};

TilePlan tile_with(const Problem& p, int run, int fewest_groups, const TileSize& size,
                   int shared_bytes) {
  TilePlan plan{p};
  const bool ragged = p.inner * p.element_bytes % kSectorBytes;
  if (p.inner <= size.whole_row || p.inner * p.element_bytes <= 2 * kSectorBytes) {
    plan.width = FastDivisor(plan.spacing = p.inner);
  } else {
    cut_strips(plan, ragged ? size.ragged_strip : size.aligned_strip);
  }

  const int width = plan.width.value(), longest_run = run_rows(p, run, width);
  // A tree has under 8 / 7 of a span for each thread, and up to three more for each column.
  int group_bytes = width * p.op.span_bytes * 8 / 7;
  int spare = shared_bytes - kTileHeaderBytes - 3 * width * p.op.span_bytes;
  for (int i = 0; i < p.operand_count(); ++i) {
    const Staging& staged = plan.staged[i] = staging_of(plan, i);
    spare -= kLineBytes + 2 * kVectorBytes + staged.is_per_line * staged.pitch;
    if (!staged.is_per_line || p.operands[i].lines.count > 1)
      group_bytes += ceil_div(longest_run * staged.pitch, staged.is_per_line ? p.length : 1);
  }
  plan.count_pitch = FastDivisor(plan.staged[0].pitch);
  plan.row_bundles = FastDivisor(width >> p.bundle_bits);
  const int fitting = std::min(size.threads / width, spare / group_bytes);
  const int capacity = std::max(fitting, fewest_groups) * longest_run;
  plan.tiles_per_line = ceil_div(p.length, capacity);
  if (plan.tiles_per_line == 1) {
    // Multiples of 8 lines tend to end on a sector, which spares two blocks from sharing it.
    const int fit = keeps_lines_apart(p) ? 1 : capacity / p.length;
    plan.lines_per_tile = std::min<int64_t>(p.lines, fit < 64 ? fit : fit / 8 * 8);
    plan.rows = plan.lines_per_tile * p.length;
  } else {
    plan.lines_per_tile = 1;
    plan.rows = std::min<int64_t>(
        capacity, round_up(ceil_div(p.length, plan.tiles_per_line), width < kWarp ? kWarp : 1));
  }
  const int groups = ceil_div(plan.rows, longest_run);
  plan.groups = FastDivisor(groups);
  plan.run_rows = FastDivisor(width < kWarp ? longest_run : ceil_div(plan.rows, groups));
  plan.restarts = plan.lines_per_tile > 1 || p.resets;
  plan.length = FastDivisor(std::min<int64_t>(p.length, 1 << 30));
  for (int row = 0; row < kLongestBatch; row += plan.length.value()) plan.line_ends |= 1 << row;
  plan.lines = FastDivisor(ceil_div(p.lines, plan.lines_per_tile));
  plan.radix_bits = p.inner <= 8 ? 5 : 4;
  for (int64_t nodes = plan.tiles_per_line - 1; nodes; nodes >>= plan.radix_bits)
    plan.nodes_per_column += nodes;
  plan.node_bytes = p.op.node_bytes + (p.resets ? std::min(p.op.node_bytes, 8) : 0);
  plan.node_row_bytes = p.inner * plan.node_bytes;

  plan.launch.blocks = int64_t{plan.strips.value()} * plan.lines.value() * plan.tiles_per_line;
  plan.launch.threads = width > kMaxTileThreads ? kUsualThreads : round_up(groups * width, kWarp);
  plan.stores = copy_of(plan, plan.staged[0], plan.rows, p.element_bytes);
  lay_out_shared_memory(plan);
  return plan;
}

// Narrows the tile until it fits, as far as that can go.
TilePlan tile_within(const Problem& p, int run, int fewest_groups, TileSize size,
                     int shared_bytes) {
  for (;;) {
    const TilePlan plan = tile_with(p, run, fewest_groups, size, shared_bytes);
    const int narrower = std::min(size.whole_row, plan.width.value()) * 15 / 16;
    if (plan.launch.shared_bytes <= shared_bytes || narrower == 0) return plan;
    size.whole_row = narrower;
    size.ragged_strip = std::min(size.ragged_strip, narrower);
    size.aligned_strip = std::min(size.aligned_strip, narrower);
  }
}

// Short runs, in strips so narrow that a tile holds whole lines and none looks back.
std::optional<TilePlan> tile_of_small_array(const Problem& p) {
  if (p.lines * p.length * p.inner * p.element_bytes > kSmallBytes) return std::nullopt;
  const int groups = ceil_div(p.length, run_rows(p, kShortRun, 4));
  const int sectors = p.inner * p.element_bytes % kSectorBytes ? 2 : 1;
  const int narrowest = std::min<int64_t>(p.inner, sectors * kSectorBytes / p.element_bytes);
  const int threads = std::max(128, groups * narrowest);
  if (threads > kMaxTileThreads) return std::nullopt;
  const int widest = threads / groups;
  const TilePlan plan =
      tile_with(p, kShortRun, groups, {128, widest, widest, widest}, kMaxSharedBytes);
  if (plan.launch.shared_bytes > kMaxSharedBytes || plan.launch.threads > kMaxTileThreads)
    return std::nullopt;
  return plan;
}

}  // namespace

TilePlan plan_tile(const Problem& p, bool roomy) {
  if (const auto small = tile_of_small_array(p)) return *small;
  const int run = usual_run(p);
  // Strips of ragged rows overlap, so they should be wide, even if they are then short or large.
  const int64_t row_bytes = p.inner * p.element_bytes;
  const bool is_ragged = row_bytes % kSectorBytes && row_bytes > 2 * kLineBytes;
  const int room = is_ragged && p.operand_count() > 1 ? kHalfShared : kThirdShared;
  const int shared_bytes = roomy ? room : kMaxSharedBytes;

  // Too few rows for a run, so a thread takes several columns.
  const int64_t all_rows = keeps_lines_apart(p) ? p.length : p.lines * p.length;
  if (2 * all_rows <= run) {
    const int runs = kUsualThreads * (run / all_rows);
    return tile_within(p, run, 1, {kUsualThreads, runs, runs, runs}, shared_bytes);
  }

  const auto groups_for = [&](int rows) -> int {
    return ceil_div(std::min<int64_t>(p.length, rows), run_rows(p, run, 4));
  };
  // The scratch has room for the nodes of tiles this tall.
  const bool is_plain_sum = p.operand_count() == 1 && p.is_sum;
  const int fewest_groups = groups_for(is_plain_sum ? 256 : 128);
  const int groups = is_ragged || p.op.inputs > 2 ? fewest_groups : groups_for(256);
  const int most = roomy ? kMaxTileThreads : 384;
  TileSize size{kUsualThreads, most / groups, (most - 64) / groups, kUsualThreads / groups};
  const TilePlan usual = tile_within(p, run, fewest_groups, size, shared_bytes);
  if (!roomy) return usual;

  // Where many tiles look back, two kinds of shape gain by larger ones, on an H100.
  size.threads = most;
  // With few groups, each thread has many nodes to fetch in turn: up to 9 points.
  if (usual.tiles_per_line > 64 && usual.groups.value() < 4)
    return tile_within(p, run, fewest_groups, size, kHalfShared);
  // Wide rows of one word are read in longer pieces: 2 points.
  const bool is_one_word = p.operand_count() == 1 && input_bytes(p) == 4 && p.op.state_bytes == 4;
  if (usual.tiles_per_line <= 24 || usual.strips.value() < 8 || !is_one_word) return usual;
  size.aligned_strip = most / groups;
  return tile_within(p, run, fewest_groups, size, shared_bytes);
}

int prefetch_distance(const TilePlan& plan, const DeviceLimits& device) {
  int tile_bytes = 0;
  for (int i = 0; i < plan.problem.operand_count(); ++i) {
    const Staging& staged = plan.staged[i];
    if (!staged.is_gathered) tile_bytes += staged.copy.rows * staged.copy.row_bytes;
  }
  const int tiles = tile_bytes ? device.multiprocessors * kPrefetchBytes / tile_bytes : 0;
  return tiles < plan.launch.blocks ? tiles : 0;
}

}  // namespace jaxops::scan
