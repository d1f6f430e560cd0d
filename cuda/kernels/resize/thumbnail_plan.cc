// Tries a few hundred tiles and takes the cheapest. The costs' coefficients are fitted to a sweep
// of all tiles over 49 shapes on an H100.
#include "kernels/resize/thumbnail_plan.h"

#include <climits>
#include <cmath>
#include <tuple>

#include "common/remembered.h"

namespace jaxops::resize {
namespace {

using Plan = ThumbnailPlan;

bool can_run(const Geometry& g) {
  const auto shrinks = [](const Axis& axis) { return axis.taps.outputs < axis.taps.inputs; };
  return g.element == Element::kUint8 && g.stage == Stage::kOnly && fits_tiled_kernels(g) &&
         !g.depth.taps.starts && shrinks(g.walk) && shrinks(g.across) &&
         g.walk.transposed.width <= Plan::kGroupRows + 1;
}

Plan untiled(const Geometry& g) {
  Plan plan{g};
  plan.ragged = g.input_row() % kVectorBytes != 0;
  plan.channels = FastDivisor(g.channels);
  plan.across_taps = round_up(g.across.taps.width, kTapGroup);
  // Ragged rows are read by words, which are on different banks if the lanes' rows are an odd
  // number of words apart.
  const int64_t stride = g.walk.input_stride;
  const int shift = plan.lane_row_shift = stride % 2 ? 2 : stride % 4 ? 1 : 0;
  for (int i = 0; i < 4; ++i) plan.lane_rows[i] = i % (1 << shift) + (i >> shift << (shift + 2));
  return plan;
}

// False if not even one output fits.
bool tile_strip(Plan& plan, int warps) {
  const Geometry& g = plan.geometry;
  const Taps& across = g.across.taps;
  const int columns = warps * Plan::kWarpColumns;
  const int padding = plan.across_taps - across.width;
  const bool whole_row = (across.inputs + padding) * g.channels <= columns;
  const auto most_pixels = [&](int alignment) {
    const int lead = plan.ragged || whole_row ? 0 : alignment - 1;
    return std::min(across.outputs_within((columns - lead) / g.channels - padding), columns);
  };
  if (most_pixels(kSectorBytes) == 0) return false;
  const auto strips = [&](int alignment) {
    return ceil_div(across.outputs, most_pixels(alignment));
  };
  // A strip fewer is worth more than starting on sectors.
  plan.alignment = strips(kVectorBytes) < strips(kSectorBytes) ? kVectorBytes : kSectorBytes;
  plan.pixels = FastDivisor(even_part(across.outputs, most_pixels(plan.alignment)));
  plan.strips = FastDivisor(ceil_div(across.outputs, plan.pixels.value()));
  plan.launch.threads = warps * kWarp;
  plan.finished_offset = warps * Plan::kStages * Plan::kStepRows * Plan::stage_pitch(plan.ragged);
  plan.across_offset = plan.finished_offset + columns * Plan::kColumnBytes;
  plan.down_offset = plan.across_offset + plan.pixels.value() * plan.across_taps * sizeof(float);
  return true;
}

// False if the weights outgrow shared memory, or the offsets 32 bits.
bool tile_rows(Plan& plan, int most_groups, const DeviceLimits& device) {
  const Axis& walk = plan.geometry.walk;
  const int groups = even_part(ceil_div(walk.taps.outputs, Plan::kGroupRows), most_groups);
  plan.rows = groups * Plan::kGroupRows;
  plan.input_rows = walk.taps.span(plan.rows);
  plan.chunks = FastDivisor(ceil_div(walk.taps.outputs, plan.rows));
  const int64_t steps = ceil_div(plan.input_rows, Plan::kStepRows);
  const int64_t down_bytes = (steps + groups - 1) * Plan::kVisitVectors * kVectorBytes;
  if (down_bytes > device.shared_bytes ||
      walk.input_stride >= kMaxIndex / ((steps + 1) * Plan::kStepRows + plan.rows))
    return false;
  plan.steps_offset = plan.down_offset + down_bytes;
  plan.bands_offset = plan.steps_offset + steps * sizeof(StepVisits);
  plan.launch.shared_bytes = plan.bands_offset + plan.pixels.value() * sizeof(int);
  return plan.launch.shared_bytes <= device.shared_bytes;
}

int resident_blocks(const Plan& plan, const DeviceLimits& device) {
  constexpr int kReservedBytes = 1024;
  return std::min(
      Plan::kMaxThreads / plan.launch.threads,
      (device.shared_bytes + kReservedBytes) / (plan.launch.shared_bytes + kReservedBytes));
}

// Gives each block enough planes to finish in that many waves of blocks; with no waves, one.
void tile_planes(Plan& plan, int waves, const DeviceLimits& device) {
  const Geometry& g = plan.geometry;
  const int64_t tiles = int64_t{plan.strips.value()} * plan.chunks.value();
  const int64_t blocks = int64_t{waves} * resident_blocks(plan, device) * device.multiprocessors;
  plan.planes = g.plane_axis_count == 1 && blocks >= tiles ? ceil_div(g.planes, blocks / tiles) : 1;
  plan.launch.blocks = tiles * ceil_div(g.planes, plan.planes);
}

// In proportion to the time.
double cost(const Plan& plan, const DeviceLimits& device) {
  const Geometry& g = plan.geometry;
  const double warps = plan.launch.threads / kWarp, groups = plan.rows / Plan::kGroupRows;
  const double steps = ceil_div(plan.input_rows, Plan::kStepRows);
  const double turns_across = ceil_div(plan.pixels.value() * g.channels, kWarp / 2);
  const double plane = warps * ((plan.ragged ? 1.86 : 1) * steps + 2.46 * groups) +
                       0.0795 * groups * turns_across * (plan.across_taps + 3.6);
  const double block = plan.planes * plane + 6.36 * warps + 0.17 * (steps + groups);

  const double blocks = ceil_div(plan.launch.blocks, device.multiprocessors);
  const double resident = std::min<double>(blocks, resident_blocks(plan, device));
  const double idle = std::ceil(blocks / resident) * resident - blocks;  // In the last wave.
  // Few warps hide less latency, and many in one block wait longer at its barriers.
  const double work = (blocks + 0.16 * idle) * block *
                      std::sqrt(Plan::kMaxThreads / kWarp / (resident * warps)) * (1 + warps / 45);
  const double bytes = 1.0 * g.planes * plan.chunks.value() * plan.input_rows *
                       plan.strips.value() * g.across.taps.span(plan.pixels.value()) * g.channels;
  return std::hypot(work, bytes / device.multiprocessors / 820);
}

struct Choice {
  int warps, groups, waves;
};

std::optional<Choice> cheapest(Plan plan, const DeviceLimits& device) {
  std::optional<Choice> best;
  double best_cost = 0;
  for (const int warps : {1, 2, 3, 4, 5, 6, 7, 8, 16}) {
    if (!tile_strip(plan, warps)) continue;
    const int64_t columns = int64_t{plan.strips.value()} * warps * Plan::kWarpColumns;
    if (columns > 2 * plan.geometry.input_row()) continue;  // Mostly halo.
    for (const int groups : {1, 2, 4, 7, 10, 14, 28}) {
      if (!tile_rows(plan, groups, device)) break;
      for (const int waves : {0, 1, 3, 4}) {
        tile_planes(plan, waves, device);
        const double estimate = cost(plan, device);
        if (plan.launch.blocks <= INT_MAX && (!best || estimate < best_cost)) {
          best = {warps, groups, waves};
          best_cost = estimate;
        }
      }
    }
  }
  return best;
}

}  // namespace

std::optional<ThumbnailPlan> plan_thumbnail(const Geometry& g, const DeviceLimits& device) {
  if (!can_run(g)) return std::nullopt;
  Plan plan = untiled(g);
  const auto of = [](const Taps& t) {
    return std::tuple(t.inputs, t.outputs, t.width, t.step, t.period.value(), t.lead);
  };
  const auto key =
      std::tuple(g.channels, g.planes, g.plane_axis_count, g.walk.input_stride, of(g.across.taps),
                 of(g.walk.taps), device.multiprocessors, device.shared_bytes);
  const std::optional<Choice> choice = remembered(key, [&] { return cheapest(plan, device); });
  if (!choice) return std::nullopt;
  tile_strip(plan, choice->warps);
  tile_rows(plan, choice->groups, device);
  tile_planes(plan, choice->waves, device);
  return plan;
}

}  // namespace jaxops::resize
