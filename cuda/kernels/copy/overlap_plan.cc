#include "kernels/copy/overlap_plan.h"

#include <algorithm>
#include <cmath>

#include "common/banks.h"
#include "common/remembered.h"

namespace jaxops::copy {
namespace {

OverlapTilePlan grid_of(const std::vector<Dimension>& dimensions, const Box& box) {
  OverlapTilePlan plan{};
  plan.launch = {1, kTileThreads, 0};
  plan.items = box.items();
  plan.chunks = 1;
  plan.rank = dimensions.size();
  plan.stroked = box.stroked;
  plan.strokes = box.strokes;
  plan.group = box.group();
  for (int d = 0; d < plan.rank; ++d) {
    const Box::Extent& extent = box.extents[d];
    TiledDimension& tiled = plan.dimensions[d] = {dimensions[d]};
    tiled.period_tiles = FastDivisor(ceil_div(tiled.periods(), box.periods(d)));
    tiled.phase_tiles = FastDivisor(ceil_div(tiled.step, extent.phases));
    tiled.chunks = FastDivisor(ceil_div(tiled.terms, extent.terms));
    tiled.items = FastDivisor(extent.periods * extent.phases);
    tiled.phases = FastDivisor(extent.phases);
    tiled.start = tiled.first_period();
    tiled.box_periods = box.periods(d);
    tiled.box_terms = extent.terms;
    tiled.box_windows = box.windows(d, tiled);
    plan.launch.blocks *= int64_t{tiled.period_tiles.value()} * tiled.phase_tiles.value();
    plan.chunks *= tiled.chunks.value();
  }
  return plan;
}

// Lays the footprint out in rows of its first `row_rank` runs, `padding` bytes further apart than
// they must be. False if it does not fit.
bool lay_out(OverlapTilePlan& plan, const Footprint& staged, int row_rank, int padding) {
  const int element_bytes = staged.element_bytes;
  StagedBox& box = plan.staged;
  int64_t bytes = element_bytes, span = element_bytes;
  int row_bytes = bytes;
  box.shared_start = sizeof(Corner);
  for (int i = 0; i < staged.rank; ++i) {
    const Footprint::Run& run = staged.runs[i];
    const int64_t stride = std::abs(run.stride);
    int64_t pitch = stride;
    if (i >= row_rank) {
      // Loads run over both ends of a row, and must not meet those of the next.
      pitch = pitch_aligned_as(
          stride, bytes + kVectorBytes - element_bytes + (i == row_rank ? padding : 0));
      if (!box.rows.push(run.count, stride, pitch)) return false;
    }
    bytes += (run.count - 1) * pitch;
    span += (run.count - 1) * stride;
    if (bytes > kMaxSharedBytes || span > kMaxIndex) return false;
    if (i < row_rank) row_bytes = bytes;
    if (run.stride < 0) {
      box.corner += (run.count - 1) * stride;
      box.corner_in_shared += (run.count - 1) * pitch;
    }
    TiledDimension& tiled = plan.dimensions[run.dimension];
    int* const pitches[] = {&tiled.window_pitch, &tiled.phase_pitch, &tiled.term_pitch};
    *pitches[run.index] = run.stride < 0 ? -pitch : pitch;
  }
  box.plan_copy(row_bytes);
  plan.sums_offset =
      box.shared_start + round_up(bytes + kVectorBytes - element_bytes, kVectorBytes);
  plan.launch.shared_bytes =
      plan.sums_offset +
      (plan.chunks > 1 ? plan.items * plan.strokes * sum_bytes(element_bytes) : 0);
  return plan.launch.shared_bytes <= kMaxSharedBytes;
}

Staging staging_of(const OverlapTilePlan& plan, int element_bytes) {
  constexpr int kSampled = 2 * kWarp;
  std::vector<int64_t> reads(kSampled);
  for (int d = 0, below = 1; d < plan.rank; ++d) {
    const TiledDimension& tiled = plan.dimensions[d];
    for (int item = 0; item < kSampled; ++item) {
      const int index = item % plan.items / below % tiled.items.value();
      reads[item] += index / tiled.phases.value() * tiled.window_pitch +
                     index % tiled.phases.value() * tiled.phase_pitch;
    }
    below *= tiled.items.value();
  }
  const StagedBox& box = plan.staged;
  return {1.0 * box.rows.size *
              ceil_div(box.copy.row_bytes + kVectorBytes - element_bytes, kVectorBytes),
          box.rows.count, 1.0 * plan.launch.shared_bytes,
          1.0 * bank_passes(reads, element_bytes) * kWarp / kSampled};
}

void describe_loops(OverlapTilePlan& plan) {
  const TiledDimension& stroked = plan.dimensions[plan.stroked];
  const int periods = stroked.box_periods / plan.strokes, positions = periods * stroked.step;
  plan.stroke = {FastDivisor(periods), positions,
                 static_cast<int>(int64_t{positions} * stroked.stride),
                 periods * stroked.window_pitch, static_cast<unsigned>(stroked.extent)};
  for (int d = 0; d < plan.rank; ++d) {
    const TiledDimension& tiled = plan.dimensions[d];
    if (tiled.box_terms == 1) continue;
    std::copy_backward(plan.sweeps, std::end(plan.sweeps) - 1, std::end(plan.sweeps));
    plan.sweeps[0] = {tiled.term_pitch - tiled.window_pitch, d == plan.stroked};
  }
}

std::optional<OverlapTilePlan> search(const OverlapAdd& p, int element_bytes) {
  const std::optional<Dimensions> dimensions = dimensions_of(p);
  if (!dimensions) return std::nullopt;
  std::optional<OverlapTilePlan> best;
  double least = INFINITY;
  for (const Box& box : choose_boxes(dimensions->all, element_bytes)) {
    const OverlapTilePlan grid = grid_of(dimensions->all, box);
    const Footprint staged(dimensions->all, box, element_bytes);
    // Shorter rows take more loads, but can be padded against bank conflicts.
    for (int row_rank = staged.row_rank; row_rank >= 0; --row_rank) {
      for (int padding = 0; padding < kLineBytes; padding += kVectorBytes) {
        OverlapTilePlan plan = grid;
        if (!lay_out(plan, staged, row_rank, padding)) break;
        const double now = cost(dimensions->all, box, staged, staging_of(plan, element_bytes));
        if (now >= least) continue;
        least = plan.cost = now;
        plan.writes_sectors = result_runs(dimensions->all, box, element_bytes).on_sectors;
        best = plan;
      }
    }
  }
  if (!best) return std::nullopt;
  describe_loops(*best);
  best->covers_result = dimensions->cover_result;
  return best;
}

}  // namespace

const OverlapTilePlan* plan_overlap_tile(const OverlapAdd& p, int element_bytes) {
  if (!p.repeats.empty()) return nullptr;  // They are not in the key.
  std::vector<int64_t> key{element_bytes, p.target_size, p.target_offset};
  for (const Level& l : p.levels) {
    key.insert(key.end(),
               {l.stride, l.windows, l.step, l.length, l.window_stride, l.element_stride});
  }
  const auto& plan = remembered(std::move(key), [&] { return search(p, element_bytes); });
  return plan ? &*plan : nullptr;
}

}  // namespace jaxops::copy
