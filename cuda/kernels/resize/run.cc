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

double growth(const Axis& axis) { return 1.0 * axis.taps.outputs / axis.taps.inputs; }

int64_t pixel_bytes(const Geometry& g) { return g.channels * g.element_bytes; }

// Staging pays where expand would store ragged or short rows, or repeat its work across for each of
// several taps in depth.
bool prefers_stretch(const Geometry& g, const std::optional<ExpandPlan>& expand) {
  const int64_t row_bytes = g.output_row() * g.element_bytes;
  const bool one_axis = !g.walk.taps.starts, is_volume = g.depth.taps.starts;
  const bool mostly_halo = g.channels > 25 * growth(g.across);
  const bool shrinks = g.output_size() < g.input_size() ||
                       (!is_volume && std::min(growth(g.across), growth(g.walk)) < 0.8);
  // Along one axis the walk is down the batch, where short lines may find no way to lie abreast.
  if (mostly_halo || shrinks || (one_axis && row_bytes < 12 * kLineBytes)) return false;
  if (g.element == Element::kBits) return !expand && g.output_size() >= 2 * g.input_size();
  if (!expand || expand->access == Access::kChannels) return !expand;

  const bool narrow = g.element_bytes <= 2;
  if (g.depth.taps.width > (narrow ? 1 : 2)) return true;
  if (expand->access == Access::kRagged) return narrow || (row_bytes < 4096 && g.channels < 16);
  if (g.channels > 3) return false;
  if (one_axis) return expand->across_taps == 4 || g.element_bytes == 2;
  return row_bytes > kVectorBytes && row_bytes <= (g.element_bytes == 2 ? 8 : 2) * kLineBytes;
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

// The kinds of shapes that waste a walk, whose larger side's rows have this `access`.
bool wastes_a_walk(const Problem& problem, const Geometry& g, Access access) {
  const bool shrinks = g.input_size() > 1.25 * g.output_size(), narrow = g.element_bytes <= 2;
  const int64_t row_bytes = (shrinks ? g.input_row() : g.output_row()) * g.element_bytes;
  const bool ragged = access == Access::kRagged, short_rows = row_bytes < kLineBytes;
  if (problem.axis_count == 1) {
    // Many lines, whose number has no divisor that would leave a walk down the batch.
    if (!g.walk.taps.starts && g.walk.taps.outputs < 4 && g.planes > 1024) return true;
    if (pixel_bytes(g) >= kSectorBytes) return false;
    const bool short_side = std::min(g.input_row(), g.output_row()) * g.element_bytes < kLineBytes;
    if (narrow) return ragged || (short_side && (shrinks || access != Access::kChannels));
    return ragged ? row_bytes < 4 * kLineBytes : short_rows && access != Access::kChannels;
  }
  const auto [least, most] = std::minmax({growth(g.across), growth(g.walk), growth(g.depth)});
  const bool few_taps_across = narrow && growth(g.across) < 1 && g.across.taps.width <= 4;
  const bool small_pixels = pixel_bytes(g) < (growth(g.across) > 1 ? 1 : 2) * kSectorBytes;
  if (least <= 0.5 && most >= 2 && small_pixels && !few_taps_across)
    return problem.axis_count == 2 || !shrinks;
  if (problem.axis_count == 3)
    return !shrinks && g.depth.taps.width == 4 && most < 4 && row_bytes < 2 * kLineBytes;
  return (ragged || g.element_bytes == 8) && short_rows &&
         std::max(g.across.taps.width, g.walk.taps.width) <= 10;
}

}  // namespace

// The rules come from timing every kernel on the sweep of benchmarks/sweep.py, on an H100.
cudaError_t run(const Problem& problem, cudaStream_t stream) {
  DeviceLimits device;
  if (cudaError_t error = query_device(&device)) return error;
  const Geometry natural = assign_roles(problem, Walk::kNatural);
  if (const auto thumbnail = plan_thumbnail(natural, device))
    return launch_thumbnail(*thumbnail, stream);
  const auto expand = plan_expand(natural, device);
  if (prefers_stretch(natural, expand)) {
    if (const auto stretch = plan_stretch(natural, device)) return launch_stretch(*stretch, stream);
  }
  const auto shrink =
      !expand || prefers_shrink(*expand) ? plan_shrink(problem, device) : std::nullopt;
  const bool prefers_passes =
      (!expand && !shrink) ||
      wastes_a_walk(problem, natural, shrink ? shrink->access : expand->access);
  if (const PassesPlan* passes = prefers_passes ? plan_passes(problem, device) : nullptr)
    return launch_passes(*passes, problem, stream);
  if (shrink) return launch_shrink(*shrink, stream);
  if (expand) return launch_expand(*expand, stream);
  if (const auto flat = plan_flat(natural)) return launch_flat(*flat, stream);
  return launch_direct(natural, stream);
}

}  // namespace jaxops::resize
