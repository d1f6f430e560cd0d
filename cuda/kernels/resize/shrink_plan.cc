// Tries a few dozen tiles and takes the cheapest. The costs' coefficients are fitted to a sweep of
// all tiles over benchmarks/workloads.toml on an H100.
#include "kernels/resize/shrink_plan.h"

#include <climits>
#include <cmath>
#include <tuple>

#include "common/remembered.h"

namespace jaxops::resize {
namespace {

constexpr int kMaxSteps = 640;

Access access_for(const Geometry& g, int64_t channels) {
  const int vector = kVectorBytes / g.element_bytes;
  if (g.channels % vector == 0) return Access::kChannels;
  return channels == g.channels && g.input_row() % vector == 0 ? Access::kRow : Access::kRagged;
}

// Fills in the strip for at most `threads` threads. False if not even one output fits.
bool tile_strip(ShrinkPlan& plan, int threads, int64_t most_channels) {
  const Geometry& g = plan.geometry;
  const Taps& across = g.across.taps;
  const int vector = kVectorBytes / g.element_bytes;
  const int channels = std::min(g.channels, round_up(even_part(g.channels, most_channels), vector));
  plan.access = access_for(g, channels);

  const int capacity = threads * vector;
  const bool whole_row = across.inputs * channels <= capacity;
  const int lead = plan.access == Access::kRow && !whole_row ? vector - 1 : 0;
  // Outputs are held to the same capacity, which binds only where the rows grow.
  const int most_pixels =
      std::min(across.outputs_within((capacity - lead) / channels), capacity / channels);
  if (most_pixels == 0) return false;
  const int pixels = even_part(across.outputs, most_pixels);
  const int pitch =
      round_up((whole_row ? across.inputs : across.span(pixels)) * channels + lead, vector);
  const int per_plane = std::max(pitch, pixels * channels);
  plan.planes = even_part(g.planes, capacity / per_plane);
  if (!offsets_fit(g, plan.planes - 1)) plan.planes = 1;

  plan.pixels = FastDivisor(pixels);
  plan.channels = FastDivisor(channels);
  plan.plane_pitch = FastDivisor(pitch);
  plan.channel_items = FastDivisor(plan.access == Access::kChannels ? channels / vector : channels);
  plan.row_items = FastDivisor(plan.planes * pixels * plan.channel_items.value());
  plan.channel_tiles = FastDivisor(ceil_div(g.channels, channels));
  plan.strips = FastDivisor(ceil_div(across.outputs, pixels));
  plan.launch.threads = round_up(ceil_div(plan.planes * per_plane, vector), kWarp);

  const int sums = plan.launch.threads * vector;
  plan.batch_offset = plan.launch.threads * kStages * copies_per_row(plan.access) * kVectorBytes;
  plan.items_offset =
      plan.batch_offset + (kBatchRows * sums + sums / kWarp) * sum_bytes(g.element_bytes);
  plan.steps_offset =
      round_up(plan.items_offset + plan.row_items.value() * sizeof(Item), kVectorBytes);
  return true;
}

void tile_rows(ShrinkPlan& plan, int most_rows) {
  const Geometry& g = plan.geometry;
  const Taps& walk = g.walk.taps;
  plan.rows =
      std::min<int64_t>(most_rows, round_up(even_part(walk.outputs, most_rows), kBatchRows));
  plan.input_rows = walk.span(plan.rows);
  plan.chunks = FastDivisor(ceil_div(walk.outputs, plan.rows));
  plan.launch.blocks = ceil_div(g.planes, plan.planes) * plan.strips.value() *
                       plan.channel_tiles.value() * plan.depths.value() * plan.chunks.value();
  const int steps = plan.input_rows * g.depth.taps.width;
  plan.launch.shared_bytes =
      plan.steps_offset + (steps + 1) * step_bytes(g.element_bytes, plan.walk_taps);
}

// In proportion to the time.
double cost(const ShrinkPlan& plan, const DeviceLimits& device) {
  const Geometry& g = plan.geometry;
  const int threads = plan.launch.threads;
  const double launched =
      static_cast<double>(plan.launch.blocks) * threads / device.multiprocessors;
  const int steps = plan.input_rows * g.depth.taps.width;
  constexpr int kReservedBytes = 1024;
  const double resident =
      threads *
      std::min(
          resident_shrink_blocks(g.element_bytes, plan.walk_taps) * kMaxShrinkThreads / threads,
          (device.shared_bytes + kReservedBytes) / (plan.launch.shared_bytes + kReservedBytes));

  double cost = launched * (steps + 0.2);  // Halos and idle threads are in this already.
  const double waves = std::max(1.0, launched / resident);
  cost *= 1 + (0.16 + 0.03 * (std::ceil(waves) - waves)) / waves;  // The last is partly empty.
  cost *= std::max(1.0, 700 / std::min(launched, resident));       // Too few loads are in flight.
  cost *= (1 + 58 / resident) * (1 + threads / 1600.0) * (1 + steps / 30000.0);
  if (plan.access == Access::kRagged) cost *= 1.13;
  // Short pieces waste the sectors at their ends.
  if (plan.channel_tiles.value() > 1) {
    cost *= 1 + 24.0 / (plan.channels.value() * g.element_bytes);
  } else if (plan.strips.value() > 1) {
    cost *= 1 + 14.0 / threads;
  }
  return cost;
}

struct Choice {
  int threads, channels, rows;
};

std::optional<Choice> cheapest(ShrinkPlan plan, int most_rows, const DeviceLimits& device) {
  const Geometry& g = plan.geometry;
  std::optional<Choice> best;
  double best_cost = 0;
  for (const int pixel_bytes : {4096, 512, 256, 128, 64, 16}) {
    if (pixel_bytes < 4096 && pixel_bytes >= g.channels * g.element_bytes) continue;
    for (const int threads : {64, 128, 192, 256, 384, kMaxShrinkThreads}) {
      const int channels = pixel_bytes / g.element_bytes;
      if (!tile_strip(plan, threads, channels)) continue;
      for (const int rows : {4, 8, 16, 24, 32, 48, 64, 128}) {
        tile_rows(plan, std::min(rows, most_rows));
        if (plan.launch.shared_bytes > device.shared_bytes) break;
        const double estimate = cost(plan, device);
        if (plan.launch.blocks <= INT_MAX && (!best || estimate < best_cost)) {
          best = {threads, channels, std::min(rows, most_rows)};
          best_cost = estimate;
        }
        if (rows >= most_rows) break;
      }
    }
  }
  return best;
}

std::optional<Choice> remembered_cheapest(const ShrinkPlan& plan, int most_rows,
                                          const DeviceLimits& device) {
  const Geometry& g = plan.geometry;
  const auto of = [](const Taps& t) {
    return std::tuple(t.inputs, t.outputs, t.width, t.step, t.period.value(), t.lead);
  };
  const PlaneAxis& outermost = g.plane_axes[std::max(0, g.plane_axis_count - 1)];
  const auto key = std::tuple(g.channels, g.planes, of(g.across.taps), of(g.walk.taps),
                              of(g.depth.taps), g.element_bytes, plan.walk_taps, g.plane_axis_count,
                              outermost.size, outermost.input_stride, outermost.output_stride,
                              device.multiprocessors, device.shared_bytes);
  return remembered(key, [&] { return cheapest(plan, most_rows, device); });
}

}  // namespace

std::optional<ShrinkPlan> plan_shrink(const Geometry& g, const DeviceLimits& device) {
  if (g.element == Element::kBits || !fits_tiled_kernels(g) ||
      g.walk.transposed.width > widest_window(g.element_bytes))
    return std::nullopt;
  const int most_rows = g.walk.taps.outputs_within(kMaxSteps / g.depth.taps.width);
  if (most_rows == 0) return std::nullopt;

  ShrinkPlan plan{g};
  plan.input_end = static_cast<const char*>(g.input) + g.input_size() * g.element_bytes;
  plan.walk_taps = window_for(g.walk.transposed.width);
  plan.depth_taps = FastDivisor(g.depth.taps.width);
  plan.depths = FastDivisor(g.depth.taps.outputs);
  const std::optional<Choice> choice = remembered_cheapest(plan, most_rows, device);
  if (!choice) return std::nullopt;
  tile_strip(plan, choice->threads, choice->channels);
  tile_rows(plan, choice->rows);
  return plan;
}

}  // namespace jaxops::resize
