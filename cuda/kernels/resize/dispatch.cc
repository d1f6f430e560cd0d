// Chooses the kernel. The rules come from timing every kernel on the sweep of benchmarks/sweep.py,
// on an H100.
#include "kernels/resize/dispatch.h"

#include <algorithm>

#include "common/platform.cuh"
#include "kernels/resize/direct.h"
#include "kernels/resize/expand_plan.h"
#include "kernels/resize/flat_plan.h"
#include "kernels/resize/passes_plan.h"
#include "kernels/resize/separable_tile/tiles.h"
#include "kernels/resize/shrink_plan.h"
#include "kernels/resize/stretch_plan.h"
#include "kernels/resize/thumbnail_plan.h"
#include "kernels/resize/watch.h"

namespace jaxops::resize {
namespace {

constexpr int kShortRowBytes = 12 * kLineBytes;
constexpr int64_t kFewestCompared = 1 << 18;  // Elements.

template <class Plan>
Candidate bound(const char* kernel, cudaError_t (*launch)(const Plan&, cudaStream_t),
                const Plan& plan) {
  return {{kernel}, [=](cudaStream_t stream) { return launch(plan, stream); }};
}

Candidate candidate(const ExpandPlan& plan) { return bound("expand", launch_expand, plan); }
Candidate candidate(const StretchPlan& plan) { return bound("stretch", launch_stretch, plan); }
Candidate candidate(const ShrinkPlan& plan) { return bound("shrink", launch_shrink, plan); }
Candidate candidate(const ThumbnailPlan& plan) {
  return bound("thumbnail", launch_thumbnail, plan);
}
Candidate candidate(const FlatPlan& plan) { return bound("flat", launch_flat, plan); }
Candidate direct_candidate(const Geometry& g) { return bound("direct", launch_direct, g); }

Candidate candidate(const PassesPlan& plan, const Problem& problem) {
  return {{"passes"}, [=](cudaStream_t stream) { return launch_passes(plan, problem, stream); }};
}

double growth(const Axis& axis) { return 1.0 * axis.taps.outputs / axis.taps.inputs; }

int64_t pixel_bytes(const Geometry& g) { return g.channels * g.element_bytes; }

int64_t row_bytes(const Geometry& g) { return g.output_row() * g.element_bytes; }

double least_microseconds(const Geometry& g) {
  const int output_bytes = g.stage == Stage::kFirst ? sizeof(float) : g.element_bytes;
  return (g.input_size() * g.element_bytes + g.output_size() * output_bytes) / kBytesPerMicrosecond;
}

// Null unless passes promises more than this share of the memory limit. Its search takes
// milliseconds, so it is spared where the other kernel is near the limit, or the launch takes
// longer than either.
const PassesPlan* passes_beyond(double share, const Problem& problem, const Geometry& g,
                                const DeviceLimits& device) {
  if (share > 0.8 || g.input_size() + g.output_size() < kFewestCompared) return nullptr;
  const PassesPlan* plan = plan_passes(problem, device);
  return plan && plan->microseconds * share < least_microseconds(g) ? plan : nullptr;
}

bool staging_can_pay(const Geometry& g) {
  const bool mostly_halo = g.channels > 25 * growth(g.across);
  const bool shrinks =
      g.output_size() < g.input_size() || (!g.depth.taps.starts && growth(g.walk) < 0.8);
  // Along one axis the walk is down the batch, where short lines may find no way to lie abreast.
  return !mostly_halo && !shrinks && (g.walk.taps.starts || row_bytes(g) >= kShortRowBytes);
}

Candidate choose_nearest(const Problem& problem, const Geometry& g, const DeviceLimits& device) {
  const auto expand = plan_expand(g, device);
  const bool tiny_rows = row_bytes(g) <= kLineBytes;
  const double gain = 1.0 * g.output_size() / g.input_size();
  const bool repeats = growth(g.walk) >= 1 && gain >= (g.element_bytes == 1 ? 2 : 3.5);
  if (repeats && staging_can_pay(g) && (!expand || tiny_rows)) {
    if (const auto stretch = plan_stretch(g, device)) return candidate(*stretch);
  }
  // The whole vectors of expand spread a warp's loads, where rows are tiny or inputs are skipped.
  if (!expand || growth(g.across) < 0.75 || (tiny_rows && growth(g.walk) < 8)) {
    if (g.element_bytes == 1 && row_bytes(g) < 12 && gain > 1) {
      if (const auto passes = passes_beyond(0.3, problem, g, device))
        return candidate(*passes, problem);
    }
    if (const auto flat = plan_flat(problem)) return candidate(*flat);
  }
  if (expand) return candidate(*expand);
  const PassesPlan* const passes = plan_passes(problem, device);
  return passes ? candidate(*passes, problem) : direct_candidate(g);
}

// Staging pays where expand would store ragged or short rows, or repeat its work across for each of
// several taps in depth.
bool prefers_stretch(const Geometry& g, const std::optional<ExpandPlan>& expand) {
  if (!staging_can_pay(g)) return false;
  if (!expand || expand->access == Access::kChannels) return !expand;

  const bool narrow = g.element_bytes <= 2;
  if (g.depth.taps.width > (narrow ? 1 : 2)) return true;
  if (expand->access == Access::kRagged) return narrow || (row_bytes(g) < 4096 && g.channels < 16);
  if (g.channels > 3) return false;
  if (!g.walk.taps.starts) return expand->across_taps == 4 || g.element_bytes == 2;
  return row_bytes(g) <= (g.element_bytes == 2 ? 8 : 2) * kLineBytes;
}

// Where both can run, shrink wins if most of the traffic is input and all of that is needed, if
// there are fewer rows to widen after its walk, or if expand would read a volume several times.
// Ragged rows slow it more than they slow expand with two taps, and so does a walk along the batch.
bool prefers_shrink(const ExpandPlan& expand) {
  const Geometry& g = expand.geometry;
  if (g.walk.skips_inputs()) return false;
  if (g.across.skips_inputs())
    return !g.walk.taps.starts && pixel_bytes(g) / growth(g.across) <= kSectorBytes;
  if (growth(g.walk) <= 1 / 1.5 && growth(g.across) >= 1.5) return true;
  if (g.depth.taps.starts && g.element_bytes >= 4 &&
      std::max(growth(g.depth), growth(g.walk)) < 1.6)
    return true;
  const bool ragged_input = g.input_row() * g.element_bytes % kVectorBytes != 0;
  return g.input_size() > 1.25 * g.output_size() && !(ragged_input && expand.across_taps <= 2) &&
         (g.walk.taps.starts || pixel_bytes(g) >= kSectorBytes);
}

// The share that passes must promise, to run instead of expand or stretch. It is low where those
// are slow, and for wide elements, of which passes promises less than it keeps.
double share_of_walk(const Geometry& g, const std::optional<ExpandPlan>& expand, bool stretches) {
  const bool one_axis = !g.walk.taps.starts, narrow = g.element_bytes <= 2;
  // Too few lines to walk down, or a number of them with no divisor that would leave a walk.
  if (one_axis && g.walk.taps.outputs < 4) return 0.3;
  if (expand && expand->access == Access::kChannels) return 1;
  if (g.element_bytes == 8 && g.depth.taps.width > 2 && row_bytes(g) < kLineBytes) return 0.3;

  // With few outputs from each row that it reads, a walk spends its time across.
  const bool mostly_across = growth(g.walk) < 2 && growth(g.across) > 1;
  const bool two_taps = std::max(g.across.taps.width, g.walk.taps.width) <= 2;
  const bool wide_vectors = !narrow && expand && expand->access == Access::kRow && g.channels <= 3;
  const auto [least, most] = std::minmax({growth(g.across), growth(g.walk), growth(g.depth)});
  if (least <= 0.5 && most >= 2) return wide_vectors && two_taps ? 0.72 : 0.5;
  if (mostly_across && one_axis && narrow) return 0.4;
  if (mostly_across && narrow && (!stretches || row_bytes(g) < kShortRowBytes))
    return two_taps && g.element_bytes == 2 ? 0.65 : 0.5;
  if (mostly_across && row_bytes(g) < 2 * kLineBytes) return 0.5;
  if (one_axis && two_taps && wide_vectors && row_bytes(g) >= kShortRowBytes) return 1;
  return mostly_across ? 0.72 : 1;
}

// The same for shrink, whose estimate is the more hopeful of the two.
double share_of_shrink(const ShrinkPlan& plan, const Geometry& g, const DeviceLimits& device) {
  const bool short_rows = g.input_row() * g.element_bytes < 4 * kLineBytes;
  return least_microseconds(g) /
         ((g.element_bytes >= 4 && short_rows ? 1.4 : 1.1) * cost_of(plan, device));
}

// Others are faster where inputs are skipped, planes are tiny or pixels long. With the few sums of
// a linear filter, shrink also wins on short rows and on pixels of whole vectors.
bool prefers_thumbnail(const Geometry& g) {
  if (g.walk.skips_inputs() || g.across.skips_inputs() || g.channels > 32 ||
      std::max(g.walk.taps.width, g.across.taps.width) <= 2 ||
      g.walk.taps.inputs < 2 * ThumbnailPlan::kStepRows)
    return false;
  if (g.walk.transposed.width > 2) return g.input_row() >= ThumbnailPlan::kWarpColumns;
  return g.input_row() >= 2 * ThumbnailPlan::kWarpColumns && g.channels % kVectorBytes != 0;
}

Candidate choose_sums(const Problem& problem, const Geometry& g, const DeviceLimits& device) {
  if (prefers_thumbnail(g)) {
    if (const auto thumbnail = plan_thumbnail(g, device)) return candidate(*thumbnail);
  }
  const auto expand = plan_expand(g, device);
  const auto stretch = prefers_stretch(g, expand) ? plan_stretch(g, device) : std::nullopt;
  const auto shrink = !stretch && (!expand || prefers_shrink(*expand))
                          ? plan_shrink(problem, device)
                          : std::nullopt;
  const PassesPlan* const passes =
      shrink ? passes_beyond(share_of_shrink(*shrink, g, device), problem, g, device)
      : expand || stretch
          ? passes_beyond(share_of_walk(g, expand, stretch.has_value()), problem, g, device)
          : plan_passes(problem, device);

  if (passes) return candidate(*passes, problem);
  if (stretch) return candidate(*stretch);
  if (shrink) return candidate(*shrink);
  if (expand) return candidate(*expand);
  return direct_candidate(g);
}

// Every kernel and tile that can run the problem, with the preferred kernel first.
Candidates all_candidates(const Problem& problem, const Geometry& g, const DeviceLimits& device,
                          const std::string& preferred) {
  Candidates all;
  if (const auto plan = plan_expand(g, device)) all.push_back(candidate(*plan));
  if (const auto plan = plan_stretch(g, device)) all.push_back(candidate(*plan));
  if (const auto plan = plan_shrink(problem, device)) all.push_back(candidate(*plan));
  if (const auto plan = plan_thumbnail(g, device)) all.push_back(candidate(*plan));
  if (const auto plan = plan_flat(problem)) all.push_back(candidate(*plan));
  if (const auto plan = plan_passes(problem, device)) all.push_back(candidate(*plan, problem));
  for (Candidate& tile : propose_tiles(problem, device)) all.push_back(std::move(tile));
  all.push_back(direct_candidate(g));
  std::stable_partition(all.begin(), all.end(),
                        [&](const Candidate& c) { return c.choice.kernel == preferred; });
  return all;
}

}  // namespace

cudaError_t run(const Problem& problem, cudaStream_t stream) {
  DeviceLimits device;
  if (cudaError_t error = query_device(&device)) return error;
  const Geometry g = assign_roles(problem, Walk::kNatural);
  const Candidate chosen =
      (g.element == Element::kBits ? choose_nearest : choose_sums)(problem, g, device);
  if (const auto forced = forced_choice())
    return launch_watched(*forced, all_candidates(problem, g, device, chosen.choice.kernel),
                          stream);
  return chosen.launch(stream);
}

}  // namespace jaxops::resize
