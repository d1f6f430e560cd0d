// Tries many tiles, along each axis that can be walked, and takes the cheapest.
#include "kernels/resize/shrink_plan.h"

#include <climits>
#include <cmath>

#include "common/banks.h"
#include "common/remembered.h"

namespace jaxops::resize {
namespace {

constexpr int kMaxSteps = 640;

struct Choice {
  Walk walk;
  int layers;  // None if the strip is not layered.
  int threads, channels, rows;
  int growth;  // How many outputs a thread can have for each input.
  int skew;
};

Access access_for(const ShrinkPlan& plan) {
  const Geometry& g = plan.geometry;
  const int vector = kVectorBytes / g.element_bytes;
  // Lone vectors that lie four or more apart would meet on the same banks.
  const bool collide = g.channels <= 2 * vector && g.element_bytes >= 4 && !plan.pixels_apart &&
                       g.across.taps.inputs >= 4LL * g.across.taps.outputs;
  if (g.channels % vector == 0 && !collide) return Access::kChannels;
  return !plan.pixels_apart && g.input_row() % vector == 0 ? Access::kRow : Access::kRagged;
}

void place_in_shared_memory(ShrinkPlan& plan) {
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

// Fills in the strip. False if not even one output fits.
bool tile_strip(ShrinkPlan& plan, const Choice& choice) {
  const Geometry& g = plan.geometry;
  const Taps &across = g.across.taps, &depth = g.depth.taps;
  const int vector = kVectorBytes / g.element_bytes;
  plan.pixels_apart = choice.channels < g.channels || choice.walk == Walk::kInnermost;
  const int channels = plan.pixels_apart ? round_up(even_part(g.channels, choice.channels),
                                                    std::min(choice.channels, 2 * vector))
                                         : g.channels;
  plan.access = access_for(plan);
  plan.layered = choice.layers > 0;
  const int layers = plan.layered ? even_part(depth.outputs, choice.layers) : 1;
  const int input_layers = plan.layered ? depth.span(layers) : 1;
  if (layers > input_layers || (layers - 1) * g.depth.output_stride >= kMaxIndex / 2) return false;

  const int capacity = choice.threads / input_layers * vector;
  const bool whole_row = across.inputs * channels <= capacity;
  // A strip starts as its rows are aligned: loading from within a sector costs up to a fifth.
  const int64_t multiples = g.input_row() * g.element_bytes | kLineBytes;
  const int64_t alignment = (multiples & -multiples) / g.element_bytes;
  const bool leads = plan.access != Access::kRagged && !plan.pixels_apart && channels % alignment;
  plan.alignment = leads ? alignment : 1;
  const int lead = whole_row ? 0 : plan.alignment - 1;
  const int most_pixels = std::min(across.outputs_within(std::max(0, capacity - lead) / channels),
                                   choice.growth * capacity / channels);
  if (most_pixels == 0) return false;
  const int pixels = even_part(across.outputs, most_pixels);
  const int pitch =
      round_up((whole_row ? across.inputs : across.span(pixels)) * channels + lead, vector);
  if ((pixels - 1) * g.across.output_stride >= kMaxIndex / 2) return false;
  const int per_line = std::max<int>(pitch, ceil_div(pixels * channels, choice.growth));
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
  plan.skew = plan.access == Access::kChannels ? 0 : choice.skew;
  place_in_shared_memory(plan);
  return true;
}

// False if the taps of one row are too many.
bool tile_rows(ShrinkPlan& plan, const Choice& choice) {
  const Geometry& g = plan.geometry;
  const Taps& walk = g.walk.taps;
  const int most_rows =
      std::min(choice.rows, walk.outputs_within(kMaxSteps / plan.depth_taps.value()));
  if (most_rows == 0) return false;
  plan.rows = std::min<int64_t>(
      most_rows,
      round_up(even_part(walk.outputs, most_rows), walk.outputs > 2 * kBatchRows ? kBatchRows : 1));
  plan.input_rows = walk.span(plan.rows);
  plan.chunks = FastDivisor(ceil_div(walk.outputs, plan.rows));
  plan.launch.blocks = ceil_div(g.planes, plan.planes) * plan.strips.value() *
                       plan.channel_tiles.value() * plan.depths.value() * plan.chunks.value();
  const int steps = plan.input_rows * plan.depth_taps.value();
  plan.launch.shared_bytes =
      plan.steps_offset + steps * step_bytes(g.element_bytes, plan.walk_taps);
  return true;
}

// The skew with the fewest passes through shared memory, for the first warps' puts and taps.
int best_skew(const ShrinkPlan& plan) {
  const Geometry& g = plan.geometry;
  const Taps& taps = g.across.taps;
  if (plan.access == Access::kChannels) return 0;
  const int vector = kVectorBytes / g.element_bytes, bytes = sum_bytes(g.element_bytes);
  const int channels = plan.channels.value(), pixels = plan.pixels.value();
  const auto passes = [&](int skew) {
    const auto place = [&](int64_t position) {
      return (position + position / kWarp * skew) * bytes;
    };
    std::vector<int64_t> puts, reads;
    for (int i = 0; i < 4 * kWarp; ++i) {
      puts.push_back(place(i * vector));
      const int64_t start = int64_t{i / channels % pixels} * taps.inputs / taps.outputs + i / kWarp;
      reads.push_back(
          place(i / channels / pixels * plan.line_pitch.value() + start * channels + i % channels));
    }
    return bank_passes(puts, bytes) * 1.0 * taps.inputs +
           bank_passes(reads, bytes) * 1.0 * taps.outputs * taps.width;
  };
  int best = 1;
  double least = passes(best);
  for (int skew = 2; skew <= 8; ++skew) {
    if (const double found = passes(skew); found < 0.95 * least) best = skew, least = found;
  }
  return best;
}

ShrinkPlan untiled(const Problem& problem, Walk walk) {
  ShrinkPlan plan{assign_roles(problem, walk)};
  const Geometry& g = plan.geometry;
  plan.input_end = static_cast<const char*>(g.input) + g.input_size() * g.element_bytes;
  plan.walk_taps = window_for(g.walk.transposed.width);
  return plan;
}

// Calls visit(choice) for the strips worth trying along a walk.
template <class Visit>
void for_strips(const ShrinkPlan& plan, Walk walk, Visit visit) {
  const Geometry& g = plan.geometry;
  const int fed = g.walk.transposed.width;
  if (!fits_tiled_kernels(g) || fed > widest_window(g.element_bytes)) return;
  const bool layered = walk == Walk::kAlternative && g.walk.taps.starts && fed <= kMaxLayeredWindow;
  for (const int pixel_bytes : {4096, 512, 256, 128, 64, 16}) {
    if (pixel_bytes < 4096 && pixel_bytes >= g.channels * g.element_bytes) continue;
    for (const int threads : {64, 96, 128, 192, 256, 384, 512}) {
      if (threads > resident_shrink_threads(g.element_bytes, plan.walk_taps)) break;
      for (const int growth : {1, 2, 4}) {
        if (growth > 1 && g.across.taps.outputs <= int64_t{g.across.taps.inputs} * growth / 2)
          break;
        Choice choice{walk, 0, threads, pixel_bytes / g.element_bytes, 0, growth, 1};
        visit(choice);
        while (layered && choice.layers < std::min(g.depth.taps.outputs, 256)) {
          choice.layers += 1 + choice.layers / 4;
          visit(choice);
        }
      }
    }
  }
}

// Where that axis shrinks the more, and pixels are long enough to be read apart.
bool innermost_may_pay(const Problem& p) {
  const auto shrinkage = [&](int back) {
    const Taps& taps = p.axes[p.axis_count - back].taps;
    return 1.0 * taps.inputs / taps.outputs;
  };
  return p.axis_count > 1 && p.inner * p.element_bytes >= 2 * kSectorBytes &&
         shrinkage(1) > 1.25 * shrinkage(2);
}

std::optional<Choice> cheapest(const Problem& problem, const DeviceLimits& device) {
  std::optional<Choice> best;
  double least = INFINITY;
  for (const Walk walk : {Walk::kNatural, Walk::kAlternative, Walk::kInnermost}) {
    // Of fewer than three axes, the alternative is a last resort.
    if (walk == Walk::kAlternative && best && problem.axis_count < kMaxAxes) continue;
    if (walk == Walk::kInnermost && !innermost_may_pay(problem)) continue;
    ShrinkPlan plan = untiled(problem, walk);
    for_strips(plan, walk, [&](Choice choice) {
      if (!tile_strip(plan, choice)) return;
      for (const int rows : {2, 4, 8, 12, 16, 20, 24, 32, 40, 48, 64, 96, 128}) {
        choice.rows = rows;
        if (!tile_rows(plan, choice) || plan.launch.shared_bytes > device.shared_bytes) return;
        const double estimate = cost_of(plan, device);
        if (plan.launch.blocks <= INT_MAX && estimate < least) best = choice, least = estimate;
        if (plan.chunks.value() == 1) return;
      }
    });
  }
  if (!best) return best;
  ShrinkPlan plan = untiled(problem, best->walk);
  tile_strip(plan, *best);
  Choice skewed = *best;
  skewed.skew = best_skew(plan);
  tile_strip(plan, skewed);
  tile_rows(plan, skewed);
  return plan.launch.shared_bytes <= device.shared_bytes ? skewed : best;
}

}  // namespace

std::optional<ShrinkPlan> plan_shrink(const Problem& problem, const DeviceLimits& device) {
  if (problem.element == Element::kBits || problem.stage == Stage::kLast ||
      !on_vectors(problem.input, problem.output))
    return std::nullopt;
  std::vector<int64_t> key = shape_key(problem);
  key.insert(key.end(), {device.multiprocessors, device.shared_bytes});
  const std::optional<Choice> choice =
      remembered(std::move(key), [&] { return cheapest(problem, device); });
  if (!choice) return std::nullopt;
  ShrinkPlan plan = untiled(problem, choice->walk);
  tile_strip(plan, *choice);
  tile_rows(plan, *choice);
  return plan;
}

}  // namespace jaxops::resize
