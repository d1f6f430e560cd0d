#include "kernels/resize/passes/box.h"

#include <algorithm>
#include <cmath>

namespace jaxops::resize {
namespace {

// A tensor core truncates each sum, and beyond this the errors would show.
constexpr int kMostMultipliedTaps = 96;

}  // namespace

int64_t Box::size(const Lengths& lengths) const {
  double size = 1;
  for (int a = 0; a < axis_count(); ++a) size *= lengths[a];
  return std::min<double>(size, kMaxIndex);
}

BoxRows Box::rows(const Lengths& lengths, int Taps::* whole) const {
  BoxRows rows{0, bytes_of(whole) * int64_t{lengths[0]}, 1};
  for (int a = 1; a < axis_count(); ++a) {
    // Rows of whole sectors lose nothing by lying apart, and would meet on the same banks.
    const bool collide = rows.row_bytes % (2 * kSectorBytes) == 0;
    const bool joins = rows.row_axis == a - 1 && lengths[a - 1] == axes[a - 1].*whole && !collide;
    rows.row_axis += joins;
    int64_t& product = joins ? rows.row_bytes : rows.count;
    product = std::min(product * lengths[a], kMaxIndex);
  }
  return rows;
}

// The instructions of a group are counted in the machine code for Hopper.
Share Box::share(int pass, const Lengths& lengths) const {
  const Taps& taps = axes[order[pass]];
  const int length = lengths[order[pass]], groups = ceil_div(length, kGroupOutputs);
  const int window = taps.span(std::min(length, kGroupOutputs)), warps = threads / kWarp;
  Share share{static_cast<int>(size(lengths) / length), taps.width};
  share.pair_taps = taps.span(std::min(length, 2));
  if (element_bytes < 4 && window > 1 && taps.width <= kMostMultipliedTaps)
    share.steps = ceil_div(window, kStepInputs);
  share.in_pairs =
      share.steps && groups > 1 && taps.span(std::min(length, 2 * kGroupOutputs)) <= kStepInputs;
  const bool splits = pass > 0;
  Share best{};
  for (share.fragments = 2; share.fragments <= most_fragments(element_bytes);
       share.fragments *= 2) {
    const double group =
        share.in_pairs ? 35 + share.fragments * (splits ? 18 : 15)
        : share.steps
            ? 35 + 10 * share.fragments +
                  share.steps * (23 + share.fragments * (splits ? 15.5 : 10.5))
            : 55 + 9 * share.fragments + share.pair_taps * (15 + share.fragments * sum_bytes * 1.6);
    const double item = 60 + 20 * share.fragments;
    const double loads = share.in_pairs ? 2 * share.fragments + 2
                         : share.steps  ? share.steps * (4 * share.fragments + 2)
                                        : share.pair_taps * (2 * share.fragments + 2);
    share.chunks = ceil_div(share.lines, share.fragments * kFragmentLines);
    for (int wanted = 1; wanted <= std::min(groups, warps); wanted += 1 + wanted / 4) {
      share.part_groups = round_up(ceil_div(groups, wanted), 1 + share.in_pairs);
      share.parts = ceil_div(groups, share.part_groups);
      share.instructions =
          share.chunks * (share.parts * item + round_up(groups, 1 + share.in_pairs) * group);
      share.longest =
          ceil_div(share.chunks * share.parts, warps) * (item + share.part_groups * group);
      share.accesses = share.chunks * (2 * share.fragments * share.parts +
                                       groups * (3 + loads + share.fragments * sum_bytes));
      if (!best.fragments ||
          share.instructions + warps * share.longest < best.instructions + warps * best.longest)
        best = share;
      if (share.chunks * share.parts >= 3 * warps) break;
    }
  }
  return best;
}

Work Box::work() const {
  const BoxRows from = rows(inputs, &Taps::inputs), to = rows(outputs, &Taps::outputs);
  const double warps = threads / kWarp;
  Work work{{1, threads, shared_bytes}, kResidentBoxThreads};
  for (int a = 0; a < axis_count(); ++a)
    work.launch.blocks *= ceil_div(axes[a].outputs, outputs[a]);
  work.loaded_bytes = from.count * from.row_bytes;
  work.loaded_runs = from.count;
  work.stored_runs = to.count;
  work.splits_sectors = to.row_bytes % kSectorBytes;
  work.round_trips = 1;
  work.barriers = order.size();
  Lengths lengths = inputs;
  for (size_t p = 0; p < order.size(); ++p) {
    lengths[order[p]] = outputs[order[p]];
    const Share pass = share(p, lengths);
    work.table_entries +=
        ceil_div(outputs[order[p]] * ceil_div(pass.taps, kTapGroup), kWarp) / warps;
    work.steps += 1;
    work.step_taps += pass.longest;
    work.sum_taps += pass.instructions / warps;
    work.accesses += pass.accesses / warps;
  }
  return work;
}

}  // namespace jaxops::resize
