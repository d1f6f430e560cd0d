#include "kernels/resize/fallback/plan.h"

#include <algorithm>
#include <climits>

#include "kernels/resize/shared/tiling.h"

namespace jaxops::resize {
namespace {

FallbackPlan plan_fallback(const Problem& problem, Walk walk, int across_threads,
                           int walk_threads) {
  const Geometry g = assign_roles(problem, walk);
  const int64_t blocks =
      ceil_div(g.output_size(), kFallbackThreads / (across_threads * walk_threads));
  const LaunchShape launch{std::min<int64_t>(blocks, INT_MAX), kFallbackThreads,
                           kFallbackThreads * sizeof(double)};
  return {g, launch, g.output_size(), across_threads, walk_threads};
}

Work work_of(const FallbackPlan& plan) {
  const Geometry& g = plan.geometry;
  const int sharing = plan.across_threads * plan.walk_threads;
  const double outputs = kFallbackThreads / sharing;  // That a block works on at once.
  Work work{plan.launch, kMaxResidentThreads / 2};
  work.table_entries = std::ceil(plan.size / outputs / plan.launch.blocks);
  work.sums =
      work.table_entries * g.depth.taps.width * ceil_div(g.walk.taps.width, plan.walk_threads);
  work.sum_taps = work.sums * ceil_div(g.across.taps.width, plan.across_threads);
  work.accesses = work.round_trips = work.sum_taps;
  work.barriers = work.steps = work.table_entries * std::log2(sharing);
  work.loaded_bytes = work.sum_taps * kFallbackThreads * g.element_bytes;

  // Neighbouring lanes take neighbouring outputs, and then the taps of the same ones.
  const double lanes = std::min<double>(kWarp, outputs);
  const double pixels = std::max(1.0, lanes / g.channels);
  const double pixel_bytes = g.channels * g.element_bytes;
  const double tap_lines =
      plan.across_threads > 1 ? lines_apart(kWarp / lanes, pixel_bytes) : kWarp / lanes;
  work.conflicts =
      work.accesses * lines_apart(pixels, pixel_bytes / growth(g.across.taps)) * tap_lines;
  return work;
}

}  // namespace

void offer_fallback(const Problem& problem, Offers& offers) {
  const auto offer = [&](Walk walk, int across, int down) {
    const Launcher launcher = [=](const Problem& p, cudaStream_t stream) {
      return launch_fallback(plan_fallback(p, walk, across, down), stream);
    };
    offers.push_back({"fallback",
                      "",
                      {static_cast<int>(walk), across, down},
                      work_of(plan_fallback(problem, walk, across, down)),
                      ready(launcher)});
  };
  offer(Walk::kNatural, 1, 1);
  for (const Walk walk : {Walk::kNatural, Walk::kAlternative}) {
    const Geometry g = assign_roles(problem, walk);
    for (const int threads : {8, 32, 64, kFallbackThreads}) {
      if (g.across.taps.width >= 4 * threads) offer(walk, threads, 1);
      if (g.walk.taps.width >= 4 * threads) offer(walk, 1, threads);
    }
  }
}

}  // namespace jaxops::resize
