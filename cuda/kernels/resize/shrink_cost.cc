// Estimates a tile's microseconds on an H100. The coefficients are fitted to timings of some
// thousands of tiles, over the workloads and three seeds of the sweep in benchmarks/.
#include <cmath>

#include "kernels/resize/shrink_plan.h"

namespace jaxops::resize {
namespace {

// A thread's instructions to reduce one batch of rows and store it.
double flush_instructions(const ShrinkPlan& plan, int words) {
  const Geometry& g = plan.geometry;
  const int items = plan.row_items.value(), taps = g.across.taps.width;
  double all = plan.access == Access::kChannels
                   ? round_up(kBatchRows * items, kWarp) * (27.0 + 3.2 * words * taps)
                   : round_up(items, kWarp) * (76.0 + 18.0 * taps * sum_bytes(g.element_bytes) / 4);
  if (plan.layered)
    all += kBatchRows * plan.layer_items.value() * (15.0 + 7.8 * words * g.depth.taps.width);
  return 16.0 + all / plan.launch.threads;
}

// Rows that two chunks share mostly come from memory twice, and short runs waste sectors.
double memory_bytes(const ShrinkPlan& plan, double rows_read, bool is_cut) {
  const Geometry& g = plan.geometry;
  const Taps &walk = g.walk.taps, &depth = g.depth.taps;
  const double pixels_read =
      1.0 * plan.line_pitch.value() / plan.channels.value() * plan.strips.value();
  const double needed = std::min(1.0, rows_read / walk.inputs) *
                        std::min(1.0, pixels_read / g.across.taps.inputs) *
                        std::min(1.0, 1.0 * depth.width * depth.outputs / depth.inputs);
  const double halo = std::max(0.0, rows_read / walk.inputs - 1);
  const double run_bytes =
      g.element_bytes * plan.channels.value() * (plan.pixels_apart ? 1.0 : plan.pixels.value());
  const int output_bytes = g.stage == Stage::kFirst ? sizeof(float) : g.element_bytes;
  return g.element_bytes * g.input_size() * needed * (1 + 0.35 * halo) +
         output_bytes * g.output_size() * (1 + 17.0 * is_cut / run_bytes);
}

}  // namespace

double cost_of(const ShrinkPlan& plan, const DeviceLimits& device) {
  constexpr int kReservedBytes = 1024, kMostBlocks = 32;
  const Geometry& g = plan.geometry;
  const int threads = plan.launch.threads, words = sum_words(g.element_bytes);
  const double blocks = 1.0 * plan.launch.blocks / device.multiprocessors;
  const double room = std::min(
      {resident_shrink_threads(g.element_bytes, plan.walk_taps) / threads, kMostBlocks,
       (device.shared_bytes + kReservedBytes) / (plan.launch.shared_bytes + kReservedBytes)});
  const double busiest = std::max(blocks, 1.0), waves = std::max(blocks / room, 1.0);
  const double resident = std::min(room, busiest) * threads;

  const double filled = 1.0 * g.walk.taps.outputs / plan.chunks.value() / plan.rows;
  const double steps = filled * plan.input_rows * plan.depth_taps.value();
  const bool ragged = plan.access == Access::kRagged;
  const bool is_cut = plan.pixels_apart || plan.strips.value() > 1;
  const double flushing =
      filled * ceil_div(plan.rows, kBatchRows) * flush_instructions(plan, words);
  const double window = words * (plan.walk_taps + 1);
  const double instructions = 130.0 + 89.0 * plan.row_items.value() / threads + flushing +
                              steps * (23.0 + 39.0 * ragged + 0.64 * window) +
                              1.4 * filled * plan.rows * window;
  const double loaded_bytes = steps * plan.launch.blocks * plan.planes * plan.input_layers.value() *
                              plan.line_pitch.value() * g.element_bytes;

  const double issue = busiest * threads * instructions / 290e3 * (1 + 400.0 / resident);
  const double memory = memory_bytes(plan, filled * plan.input_rows * plan.chunks.value(), is_cut) /
                        kBytesPerMicrosecond;
  const double cache = 0.29 * loaded_bytes / kBytesPerMicrosecond *
                       (1 + 120.0 * (is_cut || ragged) / (plan.run_threads.value() * kVectorBytes));
  const double without_loads = waves * (3.1 + 2e-3 * flushing);
  double bounds = 0;
  for (const double bound : {issue, memory, cache, without_loads})
    bounds += bound * bound * std::sqrt(bound);
  // The last wave is partly empty.
  return std::pow(bounds, 0.4) * (1 + (0.072 + 0.22 * (std::ceil(waves) - waves)) / waves) *
         (1 + 0.19 * (std::ceil(blocks) / blocks - 1));
}

}  // namespace jaxops::resize
