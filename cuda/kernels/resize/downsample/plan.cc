#include "kernels/resize/downsample/plan.h"

namespace jaxops::resize {
namespace {

constexpr int kMaxSteps = 640;  // Of a block, which lists them in shared memory.

Access access_for(const DownsamplePlan& plan) {
  const Geometry& g = plan.geometry;
  const int vector = kVectorBytes / g.element_bytes;
  // Lone vectors that lie four or more apart would meet on the same banks.
  const bool collide = g.channels <= 2 * vector && g.element_bytes >= 4 && !plan.pixels_apart &&
                       g.across.taps.inputs >= 4LL * g.across.taps.outputs;
  if (g.channels % vector == 0 && !collide) return Access::kChannels;
  return !plan.pixels_apart && g.input_row() % vector == 0 ? Access::kRow : Access::kRagged;
}

void place_in_shared_memory(DownsamplePlan& plan) {
  const int element_bytes = plan.geometry.element_bytes, threads = plan.launch.threads;
  const int vector = kVectorBytes / element_bytes, bytes = sum_bytes(element_bytes);
  const int ends = threads / plan.run_threads.value() + threads / kWarp + 1;
  const int slots =
      threads + (plan.access == Access::kRagged ? spare_slots(element_bytes) * ends : 0);
  plan.stage_bytes = round_up(slots * kVectorBytes, kLineBytes);
  plan.layers_offset = kStages * plan.stage_bytes;
  plan.batch_offset = plan.layers_offset + plan.layered * threads * kBatchRows * vector * bytes;

  const int per_unit = plan.access == Access::kChannels ? vector : 1;
  const int run_bytes = (kBatchRows * kWarp * per_unit + plan.skew) * bytes;
  // One more, since runs start on a multiple of their size.
  const int runs = ceil_div(plan.layer_items.value() * vector / per_unit, kWarp) + 1;
  plan.batch_run_bytes = FastDivisor(run_bytes);
  plan.layer_items_offset = round_up(plan.batch_offset + runs * run_bytes, sizeof(Band));
  plan.items_offset =
      plan.layer_items_offset + plan.layered * plan.layer_items.value() * sizeof(Band);
  plan.steps_offset =
      round_up(plan.items_offset + plan.row_items.value() * sizeof(Item), kVectorBytes);
}

}  // namespace

DownsamplePlan start_downsample_plan(const Problem& problem, Walk walk) {
  DownsamplePlan plan{assign_roles(problem, walk)};
  const Geometry& g = plan.geometry;
  plan.input_end = static_cast<const char*>(g.input) + g.input_size() * g.element_bytes;
  plan.walk_taps = window_for(g.walk.transposed.width);
  return plan;
}

bool tile_strip(DownsamplePlan& plan, const StripShape& shape) {
  const Geometry& g = plan.geometry;
  const Taps &across = g.across.taps, &depth = g.depth.taps;
  const int vector = kVectorBytes / g.element_bytes;
  plan.pixels_apart = shape.channels < g.channels || shape.walk == Walk::kInnermost;
  const int channels = plan.pixels_apart ? round_up(even_part(g.channels, shape.channels),
                                                    std::min(shape.channels, 2 * vector))
                                         : g.channels;
  plan.access = access_for(plan);
  plan.layered = shape.layers > 0;
  const int layers = plan.layered ? even_part(depth.outputs, shape.layers) : 1;
  const int input_layers = plan.layered ? depth.span(layers) : 1;
  if (layers > input_layers || (layers - 1) * g.depth.output_stride >= kMaxIndex / 2) return false;

  const int capacity = shape.threads / input_layers * vector;
  const bool whole_row = across.inputs * channels <= capacity;
  // A strip starts as its rows are aligned: loading from within a sector costs up to a fifth.
  const int64_t multiples = g.input_row() * g.element_bytes | kLineBytes;
  const int64_t alignment = (multiples & -multiples) / g.element_bytes;
  const bool starts_early =
      plan.access != Access::kRagged && !plan.pixels_apart && channels % alignment;
  plan.alignment = starts_early ? alignment : 1;
  const int extra = whole_row ? 0 : plan.alignment - 1;
  const int most_pixels = std::min(across.outputs_within(std::max(0, capacity - extra) / channels),
                                   shape.growth * capacity / channels);
  if (most_pixels == 0) return false;
  const int pixels = even_part(across.outputs, most_pixels);
  const int pitch =
      round_up((whole_row ? across.inputs : across.span(pixels)) * channels + extra, vector);
  if ((pixels - 1) * g.across.output_stride >= kMaxIndex / 2) return false;
  const int per_line = std::max<int>(pitch, ceil_div(pixels * channels, shape.growth));
  plan.planes = even_part(g.planes, capacity / per_line);
  if (!offsets_fit(g, plan.planes - 1)) plan.planes = 1;

  plan.layers = FastDivisor(layers);
  plan.input_layers = FastDivisor(input_layers);
  plan.depths = FastDivisor(ceil_div(depth.outputs, layers));
  plan.depth_taps = FastDivisor(plan.layered ? 1 : depth.width);
  plan.pixels = FastDivisor(pixels);
  plan.channels = FastDivisor(channels);
  plan.line_pitch = FastDivisor(pitch);
  plan.channel_items = FastDivisor(plan.access == Access::kChannels ? channels / vector : channels);
  plan.row_items = FastDivisor(plan.planes * layers * pixels * plan.channel_items.value());
  plan.channel_tiles = FastDivisor(ceil_div(g.channels, channels));
  plan.strips = FastDivisor(ceil_div(across.outputs, pixels));
  plan.run_threads = FastDivisor((plan.pixels_apart ? channels : pitch) / vector);
  const int threads = round_up(ceil_div(plan.planes * input_layers * per_line, vector), kWarp);
  plan.launch.threads = threads;
  plan.layer_items = FastDivisor(plan.layered ? plan.planes * layers * pitch / vector : threads);
  plan.skew = plan.access == Access::kChannels ? 0 : shape.skew;
  place_in_shared_memory(plan);
  return true;
}

bool tile_rows(DownsamplePlan& plan, int rows) {
  const Geometry& g = plan.geometry;
  const Taps& walk = g.walk.taps;
  const int most_rows = std::min(rows, walk.outputs_within(kMaxSteps / plan.depth_taps.value()));
  if (most_rows == 0 || walk.width * plan.depth_taps.value() > kMaxSummedTaps) return false;
  plan.rows = std::min<int64_t>(
      most_rows,
      round_up(even_part(walk.outputs, most_rows), walk.outputs > 2 * kBatchRows ? kBatchRows : 1));
  plan.input_rows = walk.span(plan.rows);
  plan.row_tiles = FastDivisor(ceil_div(walk.outputs, plan.rows));
  plan.launch.blocks = ceil_div(g.planes, plan.planes) * plan.strips.value() *
                       plan.channel_tiles.value() * plan.depths.value() * plan.row_tiles.value();
  const int steps = plan.input_rows * plan.depth_taps.value();
  plan.launch.shared_bytes =
      plan.steps_offset + steps * step_bytes(g.element_bytes, plan.walk_taps);
  return true;
}

}  // namespace jaxops::resize
