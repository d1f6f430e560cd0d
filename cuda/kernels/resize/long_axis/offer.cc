#include "kernels/resize/long_axis/offer.h"

#include "kernels/resize/long_axis/plan.h"

namespace jaxops::resize::long_axis {

Offer offer_of(const Problem& p) {
  const LongAxisPlan plan = plan_long_axis(p);
  const bool reads_points_once = plan.spreads && !plan.gathered_taps;
  const double taps = p.sampling.taps, edge_share = 1.0 * plan.edge_blocks / plan.launch.blocks;

  Work work{plan.launch, kMaxResidentThreads / 2};
  work.loaded_runs = work.stored_runs = plan.tile_lines;
  work.round_trips =
      edge_share * taps * (plan.spreads ? std::max(1.0, plan.grid.points_per_cell) : 1);
  work.table_entries = work.round_trips;
  if (plan.interior.begin < plan.interior.end) {
    const double targets = (1 - edge_share) * plan.span * plan.tile_lines * p.channels;
    const double sources = targets * plan.sources / plan.targets;
    const int lanes = plan.per_turn * plan.across.value();
    const double busy = reads_points_once ? plan.span / (plan.span + taps - 1)
                                          : 1.0 * lanes / round_up(lanes, kThreads);
    const double points = (plan.spreads ? sources : targets) / busy / kThreads;
    work.loaded_bytes = sources * p.element_bytes;
    work.steps = points / (plan.tile_lines * plan.channel_repeats);
    work.step_taps = work.steps * taps;
    work.sums = targets / busy / kThreads;
    work.sum_taps = points * taps;
    work.accesses = work.sums + (reads_points_once ? points : work.sum_taps);
    // Lanes that read words apart meet on the same banks.
    if (sources * p.element_bytes > targets * sizeof(float)) work.conflicts = work.accesses;
  }
  return {"long_axis",
          reads_points_once ? "spread"
          : plan.spreads    ? "gather"
                            : "interpolate",
          {},
          work};
}

Traffic traffic_of(const Problem& p) {
  const Sampling& s = p.sampling;
  const double elements = p.lines * p.channels;  // At one place along the axis.
  const double bytes = elements * (p.transposed ? s.outputs : s.inputs) * p.element_bytes;
  return {bytes,
          bytes,
          elements * (p.transposed ? s.inputs : s.outputs),
          p.element_bytes,
          {p.element, p.element_bytes}};
}

}  // namespace jaxops::resize::long_axis
