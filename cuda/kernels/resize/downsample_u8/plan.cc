#include "kernels/resize/downsample_u8/plan.h"

#include <climits>

namespace jaxops::resize {
namespace {

using Plan = DownsampleU8Plan;

bool can_run(const Geometry& g) {
  const auto shrinks = [](const Axis& axis) { return axis.taps.outputs < axis.taps.inputs; };
  return g.element == Element::kUint8 && indices_fit(g) && !g.depth.taps.starts &&
         shrinks(g.walk) && shrinks(g.across) && g.walk.transposed.width <= Plan::kGroupRows + 1;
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
    const int extra = plan.ragged || whole_row ? 0 : alignment - 1;
    return std::min(across.outputs_within((columns - extra) / g.channels - padding), columns);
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
  plan.row_tiles = FastDivisor(ceil_div(walk.taps.outputs, plan.rows));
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

// Gives each block enough planes to finish in that many waves of blocks; with no waves, one.
void tile_planes(Plan& plan, int waves, const DeviceLimits& device) {
  const Geometry& g = plan.geometry;
  const int64_t tiles = int64_t{plan.strips.value()} * plan.row_tiles.value();
  const int64_t blocks = int64_t{waves} * resident_blocks(plan.launch, Plan::kMaxThreads, device) *
                         device.multiprocessors;
  plan.planes = g.plane_axis_count == 1 && blocks >= tiles ? ceil_div(g.planes, blocks / tiles) : 1;
  plan.launch.blocks = tiles * ceil_div(g.planes, plan.planes);
}

Work work_of(const Plan& plan) {
  const Geometry& g = plan.geometry;
  const double planes = 1.0 * g.planes / ceil_div(g.planes, plan.planes);
  const double groups = plan.rows / Plan::kGroupRows,
               steps = ceil_div(plan.input_rows, Plan::kStepRows);
  const int outputs = plan.pixels.value() * g.channels;
  Work work{plan.launch, Plan::kMaxThreads};
  work.loaded_runs = planes * plan.input_rows;
  work.loaded_bytes = work.loaded_runs * g.across.taps.span(plan.pixels.value()) * g.channels;
  work.stored_runs = planes * plan.rows;
  work.table_entries =
      (plan.input_rows + plan.pixels.value() * plan.across_taps / 4.0) / plan.launch.threads;
  work.steps = work.round_trips = planes * steps;
  work.barriers = 2 * planes * groups;
  work.step_taps = planes * groups * kWarp;
  work.sums = planes * groups * round_up(2 * outputs, kWarp) / plan.launch.threads;
  work.sum_taps = work.accesses = 4 * work.sums * plan.across_taps;
  return work;
}

}  // namespace

void offer_downsample_u8(const Problem& problem, const DeviceLimits& device, Offers& offers) {
  const Geometry g = assign_roles(problem, Walk::kNatural);
  if (!can_run(g)) return;
  Plan plan = untiled(g);
  for (const int warps : {1, 2, 3, 4, 5, 6, 7, 8, 16}) {
    if (!tile_strip(plan, warps)) continue;
    const int64_t columns = int64_t{plan.strips.value()} * warps * Plan::kWarpColumns;
    if (columns > 2 * g.input_row()) continue;  // Mostly halo.
    for (const int groups : {1, 2, 4, 7, 10, 14, 28}) {
      if (!tile_rows(plan, groups, device)) break;
      for (const int waves : {0, 1, 3, 4}) {
        tile_planes(plan, waves, device);
        if (plan.launch.blocks > INT_MAX) continue;
        const Launcher launcher = [=](const Problem& p, cudaStream_t stream) {
          Plan tiled = untiled(assign_roles(p, Walk::kNatural));
          tile_strip(tiled, warps);
          tile_rows(tiled, groups, device);
          tile_planes(tiled, waves, device);
          return launch_downsample_u8(tiled, stream);
        };
        offers.push_back({"downsample_u8",
                          name_of(plan.ragged ? Access::kRagged : Access::kRow),
                          {warps, groups, waves},
                          work_of(plan),
                          ready(launcher)});
      }
    }
  }
}

}  // namespace jaxops::resize
