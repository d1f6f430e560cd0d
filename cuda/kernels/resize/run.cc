// Chooses the kernel.
#include "common/platform.cuh"
#include "kernels/resize/direct.h"
#include "kernels/resize/expand_plan.h"
#include "kernels/resize/flat_plan.h"
#include "kernels/resize/passes_plan.h"
#include "kernels/resize/shrink_plan.h"
#include "kernels/resize/stretch_plan.h"
#include "kernels/resize/thumbnail_plan.h"

namespace jaxops::resize {
namespace {

constexpr int kShortRowBytes = 12 * kLineBytes;
constexpr int64_t kFewestCompared = 1 << 18;  // Elements.

double growth(const Axis& axis) { return 1.0 * axis.taps.outputs / axis.taps.inputs; }

int64_t pixel_bytes(const Geometry& g) { return g.channels * g.element_bytes; }

double least_microseconds(const Geometry& g) {
  const int output_bytes = g.stage == Stage::kFirst ? sizeof(float) : g.element_bytes;
  return (g.input_size() * g.element_bytes + g.output_size() * output_bytes) / kBytesPerMicrosecond;
}

// Staging pays where expand would store ragged or short rows, or repeat its work across for each of
// several taps in depth.
bool prefers_stretch(const Geometry& g, const std::optional<ExpandPlan>& expand) {
  const int64_t row_bytes = g.output_row() * g.element_bytes;
  const bool one_axis = !g.walk.taps.starts, is_volume = g.depth.taps.starts;
  const bool mostly_halo = g.channels > 25 * growth(g.across);
  const bool shrinks = g.output_size() < g.input_size() || (!is_volume && growth(g.walk) < 0.8);
  // Along one axis the walk is down the batch, where short lines may find no way to lie abreast.
  if (mostly_halo || shrinks || (one_axis && row_bytes < kShortRowBytes)) return false;
  if (g.element == Element::kBits) return !expand && g.output_size() >= 2 * g.input_size();
  if (!expand || expand->access == Access::kChannels) return !expand;

  const bool narrow = g.element_bytes <= 2;
  if (g.depth.taps.width > (narrow ? 1 : 2)) return true;
  if (expand->access == Access::kRagged) return narrow || (row_bytes < 4096 && g.channels < 16);
  if (g.channels > 3) return false;
  if (one_axis) return expand->across_taps == 4 || g.element_bytes == 2;
  return row_bytes <= (g.element_bytes == 2 ? 8 : 2) * kLineBytes;
}

// Where both can run, shrink wins if most of the traffic is input and all of that is needed, or if
// there are fewer rows to widen after its walk. Ragged rows slow it more than they slow expand with
// two taps, and so does a walk along the batch.
bool prefers_shrink(const ExpandPlan& expand) {
  const Geometry& g = expand.geometry;
  if (g.walk.skips_inputs()) return false;
  if (g.across.skips_inputs())
    return !g.walk.taps.starts && pixel_bytes(g) / growth(g.across) <= kSectorBytes;
  if (growth(g.walk) <= 1 / 1.5 && growth(g.across) >= 1.5) return true;
  const bool ragged_input = g.input_row() * g.element_bytes % kVectorBytes != 0;
  return g.input_size() > 1.25 * g.output_size() && !(ragged_input && expand.across_taps <= 2) &&
         (g.walk.taps.starts || pixel_bytes(g) >= kSectorBytes);
}

// Whole vectors gain nearest little once elements are wide and rows short.
bool prefers_flat(const ExpandPlan& expand) {
  const Geometry& g = expand.geometry;
  return g.element == Element::kBits && g.element_bytes >= 4 &&
         expand.access != Access::kChannels && g.output_row() * g.element_bytes <= 4 * kLineBytes &&
         growth(g.walk) < 8;
}

// The share of the memory limit that passes must promise, to run instead of expand or stretch.
double share_of_walk(const Geometry& g, const std::optional<ExpandPlan>& expand, bool stretches) {
  // Many lines, whose number has no divisor that would leave a walk down the batch.
  if (!g.walk.taps.starts && g.walk.taps.outputs < 4 && g.planes > 1024) return 0.2;
  if (expand && expand->access == Access::kChannels) return 1;
  // With few outputs from each row that it reads, a walk spends its time across.
  const bool mostly_across = growth(g.walk) < 2 && growth(g.across) > 1;
  const bool short_rows = g.output_row() * g.element_bytes < kShortRowBytes;
  if (mostly_across && g.element_bytes <= 2 && (!stretches || short_rows)) return 0.5;
  const auto [least, most] = std::minmax({growth(g.across), growth(g.walk), growth(g.depth)});
  return mostly_across || (least <= 0.5 && most >= 2) ? 0.72 : 1;
}

// Null unless passes promises more than this share. Its search takes milliseconds, so it is spared
// where the other kernel is near the limit, or the launch takes longer than either.
const PassesPlan* passes_beyond(double share, const Problem& problem, const Geometry& g,
                                const DeviceLimits& device) {
  if (share > 0.8 || g.input_size() + g.output_size() < kFewestCompared) return nullptr;
  const PassesPlan* plan = plan_passes(problem, device);
  return plan && plan->microseconds * share < least_microseconds(g) ? plan : nullptr;
}

}  // namespace

// The rules come from timing every kernel on the sweep of benchmarks/sweep.py, on an H100.
cudaError_t run(const Problem& problem, cudaStream_t stream) {
  DeviceLimits device;
  if (cudaError_t error = query_device(&device)) return error;
  const Geometry g = assign_roles(problem, Walk::kNatural);
  if (const auto thumbnail = plan_thumbnail(g, device)) return launch_thumbnail(*thumbnail, stream);
  const auto expand = plan_expand(g, device);
  const auto stretch = prefers_stretch(g, expand) ? plan_stretch(g, device) : std::nullopt;
  const auto shrink = !stretch && (!expand || prefers_shrink(*expand))
                          ? plan_shrink(problem, device)
                          : std::nullopt;
  const auto flat =
      !stretch && (!expand || prefers_flat(*expand)) ? plan_flat(problem) : std::nullopt;

  const PassesPlan* passes = nullptr;
  if (shrink) {
    // Its estimate is the more hopeful of the two.
    passes =
        passes_beyond(least_microseconds(g) / (1.1 * cost_of(*shrink, device)), problem, g, device);
  } else if (flat) {
    if (g.element_bytes == 1 && g.output_row() < 12)
      passes = passes_beyond(0.3, problem, g, device);
  } else if (!expand && !stretch) {
    passes = plan_passes(problem, device);
  } else if (g.element != Element::kBits) {
    passes = passes_beyond(share_of_walk(g, expand, stretch.has_value()), problem, g, device);
  }

  if (passes) return launch_passes(*passes, problem, stream);
  if (stretch) return launch_stretch(*stretch, stream);
  if (shrink) return launch_shrink(*shrink, stream);
  if (flat) return launch_flat(*flat, stream);
  if (expand) return launch_expand(*expand, stream);
  return launch_direct(g, stream);
}

}  // namespace jaxops::resize
