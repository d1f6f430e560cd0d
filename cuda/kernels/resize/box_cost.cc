// Estimates a box's microseconds on an H100, from its instructions, its accesses to shared memory
// and its bytes. The coefficients are rough counts, checked against timings of the sweep in
// benchmarks/.
#include <algorithm>
#include <cmath>

#include "kernels/resize/box.h"

namespace jaxops::resize {
namespace {

// A tensor core truncates each sum, and beyond this the errors would show.
constexpr int kMostMultipliedTaps = 96;

}  // namespace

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
  const bool splits = pass > 0 || stage == Stage::kLast;
  Share best{};
  for (share.sheets = 2; share.sheets <= most_sheets(element_bytes); share.sheets *= 2) {
    const double group =
        share.in_pairs ? 35 + share.sheets * (splits ? 18 : 15)
        : share.steps
            ? 35 + 10 * share.sheets + share.steps * (23 + share.sheets * (splits ? 15.5 : 10.5))
            : 55 + 9 * share.sheets + share.pair_taps * (15 + share.sheets * sum_bytes * 1.6);
    const double item = 60 + 20 * share.sheets;
    const double loads = share.in_pairs ? 2 * share.sheets + 2
                         : share.steps  ? share.steps * (4 * share.sheets + 2)
                                        : share.pair_taps * (2 * share.sheets + 2);
    share.chunks = ceil_div(share.lines, share.sheets * kSheetLines);
    for (int wanted = 1; wanted <= std::min(groups, warps); wanted += 1 + wanted / 4) {
      share.part_groups = round_up(ceil_div(groups, wanted), 1 + share.in_pairs);
      share.parts = ceil_div(groups, share.part_groups);
      share.instructions =
          share.chunks * (share.parts * item + round_up(groups, 1 + share.in_pairs) * group);
      share.longest =
          ceil_div(share.chunks * share.parts, warps) * (item + share.part_groups * group);
      share.accesses = share.chunks * (2 * share.sheets * share.parts +
                                       groups * (3 + loads + share.sheets * sum_bytes));
      if (!best.sheets ||
          share.instructions + warps * share.longest < best.instructions + warps * best.longest)
        best = share;
      if (share.chunks * share.parts >= 3 * warps) break;
    }
  }
  return best;
}

double box_microseconds(const Box& box, double conflicts, const DeviceLimits& device) {
  const BoxRows from = box.rows(box.inputs, &Taps::inputs),
                to = box.rows(box.outputs, &Taps::outputs);
  const double warps = box.threads / kWarp;
  double blocks = 1, inputs = 1, outputs = 1, cut_axes = 0;
  for (int a = 0; a < box.axis_count(); ++a) {
    blocks *= ceil_div(box.axes[a].outputs, box.outputs[a]);
    cut_axes += box.outputs[a] < box.axes[a].outputs;
    inputs *= box.axes[a].inputs;
    outputs *= box.axes[a].outputs;
  }
  double summing = 0, longest = 0, accesses = 0, staged = 0;
  Lengths lengths = box.inputs;
  for (size_t p = 0; p < box.order.size(); ++p) {
    const int axis = box.order[p];
    lengths[axis] = box.outputs[axis];
    const Share share = box.share(p, lengths);
    summing += share.instructions;
    longest += share.longest * warps;
    accesses += share.accesses;
    staged += ceil_div(lengths[axis] * ceil_div(share.taps, kTapGroup), kWarp);
  }
  const double loaded = from.count * from.row_bytes, stored = to.count * to.row_bytes;
  const double read = std::min(inputs * box.bytes_of(&Taps::inputs), blocks * loaded);
  const double written = outputs * box.bytes_of(&Taps::outputs);
  const double per_multiprocessor = std::ceil(blocks / device.multiprocessors);

  const double instructions = warps * (130 + 40 * box.order.size()) + 50 * cut_axes + 70 * staged +
                              0.6 * summing + 0.4 * longest + 0.035 * (loaded + stored) +
                              2 * from.count + 6 * to.count;
  const double issue = per_multiprocessor * instructions / 5600;
  const double shared =
      per_multiprocessor *
      (accesses * conflicts + (loaded + 2 * stored) / kLineBytes + from.count + to.count) / 1600;
  const double memory = (read * (1 + 32.0 / from.row_bytes) + written * (1 + 64.0 / to.row_bytes) +
                         0.25 * (blocks * loaded - read)) /
                        kBytesPerMicrosecond;
  return std::cbrt(issue * issue * issue + shared * shared * shared + memory * memory * memory) *
         (1 + warps / 160);
}

}  // namespace jaxops::resize
