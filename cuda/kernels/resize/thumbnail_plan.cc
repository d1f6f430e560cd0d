#include "kernels/resize/thumbnail_plan.h"

#include <climits>
#include <cmath>

namespace jaxops::resize {
namespace {

using Plan = ThumbnailPlan;

// False if not even one output fits.
bool tile_strip(Plan& plan, int warps) {
  const Geometry& g = plan.geometry;
  const Taps& across = g.across.taps;
  const int columns = warps * Plan::kWarpColumns;
  const int padding = plan.across_taps - across.width;
  const bool whole_row = (across.inputs + padding) * g.channels <= columns;
  const int lead = plan.ragged || whole_row ? 0 : plan.alignment - 1;
  const int most_pixels = across.outputs_within((columns - lead) / g.channels - padding);
  if (most_pixels == 0) return false;
  plan.pixels = FastDivisor(even_part(across.outputs, std::min(most_pixels, columns)));
  plan.strips = FastDivisor(ceil_div(across.outputs, plan.pixels.value()));
  plan.launch.threads = warps * kWarp;
  plan.finished_offset = warps * Plan::kStages * Plan::kStepRows * Plan::stage_pitch(plan.ragged);
  plan.across_offset = plan.finished_offset + columns * Plan::kGroupRows * sizeof(float);
  plan.down_offset = plan.across_offset + plan.pixels.value() * plan.across_taps * sizeof(float);
  return true;
}

void tile_rows(Plan& plan, int most_groups) {
  const Geometry& g = plan.geometry;
  const Taps& walk = g.walk.taps;
  const int groups = even_part(ceil_div(walk.outputs, Plan::kGroupRows), most_groups);
  plan.rows = groups * Plan::kGroupRows;
  plan.input_rows = walk.span(plan.rows);
  plan.chunks = FastDivisor(ceil_div(walk.outputs, plan.rows));
  const int steps = ceil_div(plan.input_rows, Plan::kStepRows);
  plan.steps_offset = plan.down_offset + (steps + groups - 1) * Plan::kVisitVectors * kVectorBytes;
  plan.bands_offset = plan.steps_offset + steps * 2 * sizeof(int);
  plan.launch.shared_bytes = plan.bands_offset + plan.pixels.value() * sizeof(int);
}

}  // namespace

std::optional<ThumbnailPlan> plan_thumbnail(const Geometry& g, const DeviceLimits& device) {
  if (g.element != Element::kUint8 || !fits_tiled_kernels(g) || g.depth.taps.starts ||
      !g.walk.taps.starts || !g.across.taps.starts || g.walk.transposed.width > Plan::kGroupRows + 1)
    return std::nullopt;
  Plan plan{g};
  plan.ragged = g.input_row() % kVectorBytes != 0;
  plan.alignment = KNOB(a, 32);
  // Ragged rows are read by words, which are on different banks if the lanes' rows are an odd
  // number of words apart.
  const int64_t stride = g.walk.input_stride;
  const int shift = plan.lane_row_shift = stride % 2 ? 2 : stride % 4 ? 1 : 0;
  for (int i = 0; i < 4; ++i) plan.lane_rows[i] = i % (1 << shift) + (i >> shift << (shift + 2));
  plan.channels = FastDivisor(g.channels);
  plan.across_taps = round_up(g.across.taps.width, kTapGroup);
  if (!tile_strip(plan, KNOB(w, 8))) return std::nullopt;
  tile_rows(plan, KNOB(g, 7));
  if (plan.launch.shared_bytes > device.shared_bytes) return std::nullopt;
  const int64_t tiles = int64_t{plan.strips.value()} * plan.chunks.value();
  const int resident = std::min(Plan::kMaxThreads / plan.launch.threads, (device.shared_bytes + 1024) / (plan.launch.shared_bytes + 1024));
  const int64_t slots = KNOB(n, 1) * resident * device.multiprocessors;
  plan.planes = g.plane_axis_count == 1 && slots >= tiles ? ceil_div(g.planes, slots / tiles) : 1;
  plan.planes = KNOB(p, plan.planes);
  plan.launch.blocks = tiles * ceil_div(g.planes, plan.planes);
  return plan;
}

}  // namespace jaxops::resize
