#include "kernels/resize/expand_plan.h"

#include <climits>

namespace jaxops::resize {
namespace {

Access access_for(const Geometry& g, int across_taps) {
  const auto divides = [&](int64_t length, Access access) {
    return length % expand_columns(g.element_bytes, across_taps, access) == 0;
  };
  if (g.element != Element::kBits && divides(g.channels, Access::kChannels))
    return Access::kChannels;
  return divides(g.output_row(), Access::kRow) ? Access::kRow : Access::kRagged;
}

bool has_short_ragged_rows(const ExpandPlan& plan) {
  const Geometry& g = plan.geometry;
  return plan.access == Access::kRagged && g.output_row() * g.element_bytes < kLineBytes;
}

// Short walks keep the GPU's stores close together, and long ones spread a thread's set-up. On an
// H100 a nearest upsample reaches 96% of the limit with 4 rows and 82% with 32, while a float16
// cubic one reaches 25% with 4 and 69% with 64.
int rows_per_block(const ExpandPlan& plan) {
  const Geometry& g = plan.geometry;
  const bool narrow = g.element_bytes <= 2;
  if (g.element == Element::kBits) return g.element_bytes == 1 ? 8 : 4;
  if (has_short_ragged_rows(plan)) return 4;
  if (g.walk.taps.inputs >= 1.5 * g.walk.taps.outputs) return narrow ? 8 : 2;
  int rows = plan.walk_taps == 1 ? 8 : 16;
  if (narrow && plan.access == Access::kRow) rows *= 2;
  if (plan.across_taps > (narrow ? 2 : 4)) rows *= plan.across_taps / 2;
  if (g.element_bytes == 1 || g.depth.taps.width > 1) rows *= 2;
  return rows;
}

void tile(ExpandPlan& plan, int rows) {
  const Geometry& g = plan.geometry;
  const int per_thread = expand_columns(g.element_bytes, plan.across_taps, plan.access);
  const int threads =
      std::min<int64_t>(kExpandThreads, round_up(ceil_div(plan.columns, per_thread), kWarp));
  const int64_t column_blocks = ceil_div(plan.columns, threads * per_thread);
  const int64_t abreast = even_part(column_blocks, ceil_div(g.output_row(), threads * per_thread));
  plan.rows = even_part(g.walk.taps.outputs, rows);
  plan.abreast = FastDivisor(abreast);
  plan.depths = FastDivisor(g.depth.taps.outputs);
  plan.chunks = FastDivisor(ceil_div(g.walk.taps.outputs, plan.rows));
  plan.launch = {round_up(column_blocks, abreast) * plan.depths.value() * plan.chunks.value(),
                 threads, plan.rows * staged_band_bytes(g.element_bytes, plan.walk_taps)};
}

}  // namespace

std::optional<ExpandPlan> plan_expand(const Geometry& g, const DeviceLimits& device) {
  const int taps = std::max(g.across.taps.width, g.walk.taps.width);
  // Wide windows pay only where both axes grow, so that each input row is used many times.
  const auto grows = [](const Axis& axis) { return axis.taps.inputs <= axis.taps.outputs; };
  const bool reuses_rows = g.walk.taps.width > 1 && grows(g.walk) && grows(g.across);
  const int most_taps = reuses_rows ? widest_window(g.element_bytes) : 4;
  if (g.stage != Stage::kOnly || !fits_tiled_kernels(g) || taps > most_taps ||
      g.planes * g.output_row() >= kMaxIndex)
    return std::nullopt;
  ExpandPlan plan{g};
  plan.across_taps = g.element == Element::kBits ? 1 : window_for(std::max(taps, 2));
  plan.walk_taps = g.walk.taps.width == 1 ? 1 : plan.across_taps;
  plan.access = access_for(g, plan.across_taps);
  if (plan.access == Access::kRagged) {
    const int warp_columns = kWarp * expand_columns(g.element_bytes, plan.across_taps, plan.access);
    if (g.element == Element::kBits || !offsets_fit(g, ceil_div(warp_columns, g.output_row())))
      return std::nullopt;
  }
  plan.columns = g.planes * g.output_row();
  plan.row_length = FastDivisor(g.output_row());
  plan.channels = FastDivisor(g.channels);
  plan.prefetch_rows = g.walk.skips_inputs() || has_short_ragged_rows(plan) ? 0 : 8;
  plan.prefetch_offset = plan.prefetch_rows * g.walk.input_stride;
  plan.adjacent_taps = g.channels == 1 && g.across.taps.width == plan.across_taps;
  for (int k = 0; k < kMaxWindow; ++k)
    plan.tap_offsets[k] = std::min(k, g.across.taps.width - 1) * g.channels;

  const int64_t enough_threads = int64_t{device.multiprocessors} * 512;
  for (int rows = rows_per_block(plan);; rows /= 2) {
    tile(plan, rows);
    if (rows <= 4 || plan.launch.blocks * plan.launch.threads >= enough_threads) break;
  }
  if (plan.launch.blocks > INT_MAX) return std::nullopt;
  return plan;
}

}  // namespace jaxops::resize
