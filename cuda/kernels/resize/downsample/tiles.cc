// Offers many tiles, along each axis that can be walked.
#include <climits>

#include "common/banks.h"
#include "kernels/resize/downsample/plan.h"

namespace jaxops::resize {
namespace {

Work work_of(const DownsamplePlan& plan) {
  const Geometry& g = plan.geometry;
  const int threads = plan.launch.threads, words = sum_words(g.element_bytes);
  const double rows = 1.0 * g.walk.taps.outputs / plan.row_tiles.value();
  const double filled = rows / plan.rows, batches = filled * ceil_div(plan.rows, kBatchRows);
  const double lines = plan.planes * plan.input_layers.value();
  const double pieces = plan.pixels_apart ? plan.line_pitch.value() / plan.channels.value() : 1;
  const bool is_cut = plan.pixels_apart || plan.strips.value() > 1;

  Work work{plan.launch, resident_downsample_threads(g.element_bytes, plan.walk_taps)};
  work.steps = filled * plan.input_rows * plan.depth_taps.value();
  work.step_taps = words * (work.steps * (plan.walk_taps + 1) + rows * plan.walk_taps);
  work.loaded_bytes = work.steps * lines * plan.line_pitch.value() * g.element_bytes;
  work.loaded_runs =
      work.steps * lines * pieces * (is_cut || plan.access == Access::kRagged ? 1 : 0.25);
  work.stored_runs = (is_cut ? rows : batches) * plan.planes * plan.layers.value() *
                     (plan.pixels_apart ? plan.pixels.value() : 1);
  work.splits_sectors =
      plan.pixels.value() * plan.channels.value() * g.epilogue.element_bytes % kSectorBytes;
  work.table_entries =
      1.0 * (round_up(work.steps, kWarp) + round_up(plan.row_items.value(), kWarp)) / threads;
  work.round_trips = work.steps / kStages;
  work.barriers = batches * (2 + plan.layered);

  // An item is a vector of one row, or an element of all the batch's rows.
  const bool vectors = plan.access == Access::kChannels;
  const int items = plan.row_items.value() * (vectors ? kBatchRows : 1);
  const int item_words = vectors ? words : kBatchRows * sum_bytes(g.element_bytes) / 4;
  const double reduced = batches * round_up(items, kWarp) / threads;
  const double layered = plan.layered * rows * plan.layer_items.value() / threads;
  work.sums = reduced + layered;
  work.sum_taps = reduced * item_words * g.across.taps.width + layered * words * g.depth.taps.width;
  work.accesses = work.sum_taps + rows * words * (1 + plan.layered);
  // Threads without an item wait at the barrier for those with one.
  work.conflicts = batches * ceil_div(items, threads) * item_words * g.across.taps.width;
  return work;
}

// The skew with the fewest passes through shared memory, for the first warps' puts and taps.
int best_skew(const DownsamplePlan& plan) {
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

Launcher prepare(const Problem& problem, StripShape shape, int rows, int most_shared_bytes) {
  const auto plan_for = [rows](const Problem& p, const StripShape& shape) {
    DownsamplePlan plan = start_downsample_plan(p, shape.walk);
    tile_strip(plan, shape);
    tile_rows(plan, rows);
    return plan;
  };
  StripShape skewed = shape;
  skewed.skew = best_skew(plan_for(problem, shape));
  if (plan_for(problem, skewed).launch.shared_bytes <= most_shared_bytes) shape = skewed;
  return [=](const Problem& p, cudaStream_t stream) {
    return launch_downsample(plan_for(p, shape), stream);
  };
}

// False if the strip does not fit.
bool offer_strip(DownsamplePlan& plan, const StripShape& shape, const DeviceLimits& device,
                 Offers& offers) {
  if (!tile_strip(plan, shape)) return false;
  // A smaller block has this plan too.
  if (shape.threads > 64 && plan.launch.threads <= shape.threads * 2 / 3) return true;
  for (const int rows : {2, 4, 8, 12, 16, 24, 32, 48, 64, 128}) {
    if (!tile_rows(plan, rows) || plan.launch.shared_bytes > device.shared_bytes) break;
    if (plan.launch.blocks > INT_MAX) continue;
    offers.push_back({"downsample",
                      name_of(plan.access),
                      {static_cast<int>(shape.walk), shape.layers, shape.threads, shape.channels,
                       shape.growth, rows},
                      work_of(plan),
                      [=, most = device.shared_bytes](const Problem& p) {
                        return prepare(p, shape, rows, most);
                      }});
    if (plan.row_tiles.value() == 1) break;
  }
  return true;
}

void offer_walk(const Problem& problem, Walk walk, const DeviceLimits& device, Offers& offers) {
  DownsamplePlan plan = start_downsample_plan(problem, walk);
  const Geometry& g = plan.geometry;
  const int fed = g.walk.transposed.width;
  if (!indices_fit(g) || fed > widest_window(g.element_bytes)) return;
  const bool layered = walk == Walk::kAlternative && g.walk.taps.starts && fed <= kMaxLayeredWindow;
  for (const int pixel_bytes : {4096, 512, 256, 128, 64, 16}) {
    if (pixel_bytes < 4096 && pixel_bytes >= g.channels * g.element_bytes) continue;
    for (const int threads : {64, 96, 128, 192, 256, 384, 512}) {
      if (threads > resident_downsample_threads(g.element_bytes, plan.walk_taps)) break;
      for (const int outputs : {1, 2, 4}) {
        if (outputs > 1 && 2 * growth(g.across.taps) <= outputs) break;
        StripShape shape{walk, 0, threads, pixel_bytes / g.element_bytes, outputs};
        offer_strip(plan, shape, device, offers);
        while (layered && shape.layers < g.depth.taps.outputs) {
          shape.layers += 1 + shape.layers / 3;
          if (!offer_strip(plan, shape, device, offers)) break;
        }
      }
    }
  }
}

// Where that axis shrinks the more, and pixels are long enough to be read apart.
bool innermost_may_pay(const Problem& p) {
  const ResizedAxis* const last = p.axes + p.axis_count - 1;
  return p.axis_count > 1 && p.inner * p.element_bytes >= 2 * kSectorBytes &&
         1.25 * growth(last[0].taps) < growth(last[-1].taps);
}

}  // namespace

void offer_downsample(const Problem& problem, const DeviceLimits& device, Offers& offers) {
  if (problem.element == Element::kBits) return;
  const size_t others = offers.size();
  offer_walk(problem, Walk::kNatural, device, offers);
  // Of two axes, the alternative is a last resort.
  if (problem.axis_count != 2 || offers.size() == others)
    offer_walk(problem, Walk::kAlternative, device, offers);
  if (innermost_may_pay(problem)) offer_walk(problem, Walk::kInnermost, device, offers);
}

}  // namespace jaxops::resize
