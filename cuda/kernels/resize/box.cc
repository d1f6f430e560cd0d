// Grows a box along whichever axis lowers an estimate of the time most. The estimate counts a
// multiprocessor's clocks, from the instructions, the accesses to shared memory and the bytes.
#include "kernels/resize/box.h"

#include <algorithm>
#include <cmath>

#include "kernels/resize/tiling.h"

namespace jaxops::resize {
namespace {

constexpr double kBytesPerClock = 13;
// Four blocks share an H100's multiprocessor. With 30 KiB the sweep's mean is a fifth lower.
constexpr int kSharedBytes = 54 * 1024;

int64_t size_of(const Box& box, const Lengths& lengths) {
  int64_t size = 1;
  for (size_t a = 0; a < box.axes.size(); ++a) size *= lengths[a];
  return size;
}

struct Estimate {
  double clocks;  // Of all blocks.
  int64_t shared_bytes;
};

Estimate estimate(const Box& box) {
  const BoxRows from = box.rows(box.inputs, &Taps::inputs),
                to = box.rows(box.outputs, &Taps::outputs);
  const double vectors =
      (from.count * (from.row_bytes + kVectorBytes) + to.count * (to.row_bytes + kSectorBytes)) /
      kVectorBytes;
  double instructions = 30 * vectors + kTileThreads * (100 + 40.0 * box.order.size());
  double accesses = 8 * vectors;
  int64_t regions[2] = {from.count * (from.row_bytes + kVectorBytes), 0};
  Lengths lengths = box.inputs;
  for (size_t p = 0; p < box.order.size(); ++p) {
    const int axis = box.order[p];
    const bool last = p + 1 == box.order.size();
    lengths[axis] = box.outputs[axis];
    const int64_t size = size_of(box, lengths);
    const double places = size / lengths[axis], taps = box.axes[axis].width;
    const double steps =
        std::clamp<double>(std::min<double>(places, size / (kTileThreads / 2)), 1, kMaxPassSteps);
    const double per_tap = (steps < kPassGroup ? 4.5 : 2.6) + (p == 0 && box.element_bytes == 2);
    instructions += size * std::max(1.0, 2 / steps) * (4 + 50 / steps + taps * per_tap);
    accesses += size * (1 + taps) * std::max(1, box.sum_bytes / 4);
    int64_t& region = regions[(p + 1) % 2];
    region =
        std::max(region, last ? to.count * (to.row_bytes + kVectorBytes) : size * box.sum_bytes);
  }

  double blocks = 1, inputs = 1, outputs = 1;
  for (size_t a = 0; a < box.axes.size(); ++a) {
    blocks *= ceil_div(box.axes[a].outputs, box.outputs[a]);
    inputs *= box.axes[a].inputs;
    outputs *= box.axes[a].outputs;
  }
  // Halos mostly meet in L2, and short rows waste the sectors at their ends.
  const double read = std::min(inputs, blocks * size_of(box, box.inputs));
  const double bytes = box.element_bytes *
                       (read * (1 + 32.0 / from.row_bytes) + outputs * (1 + 64.0 / to.row_bytes));
  const double clocks =
      std::cbrt(std::pow(bytes / kBytesPerClock, 3) + std::pow(blocks * instructions / 96, 3) +
                std::pow(blocks * accesses / kWarp, 3));
  return {clocks, regions[0] + regions[1]};
}

void extend(Box& box, int axis, int64_t outputs) {
  const Taps& taps = box.axes[axis];
  box.outputs[axis] = even_part(taps.outputs, std::min<int64_t>(outputs, taps.outputs));
  const int span = taps.span(box.outputs[axis]);
  // Whole axes join up into longer rows.
  box.inputs[axis] =
      box.outputs[axis] == taps.outputs && span * 1.25 > taps.inputs ? taps.inputs : span;
}

// Returns the estimate, or infinity if not even one output fits.
double grow(Box& box) {
  for (size_t a = 0; a < box.axes.size(); ++a) extend(box, a, 1);
  if (!box.axes[0].starts && box.axes[0].outputs * box.element_bytes <= 2 * kSectorBytes)
    extend(box, 0, box.axes[0].outputs);
  Estimate current = estimate(box);
  if (current.shared_bytes > kSharedBytes) return INFINITY;
  while (true) {
    Lengths inputs, outputs;
    Estimate best{};
    double best_gain = 0;
    for (size_t a = 0; a < box.axes.size(); ++a) {
      const int had_inputs = box.inputs[a], had = box.outputs[a];
      for (const double factor : {2.0, 1.3, 4.0}) {
        extend(box, a, std::ceil(had * factor));
        if (box.outputs[a] == had) continue;
        const Estimate other = estimate(box);
        const double gain = std::log(current.clocks / other.clocks) /
                            (0.2 + std::log(1.0 * other.shared_bytes / current.shared_bytes));
        if (other.shared_bytes <= kSharedBytes && gain > best_gain)
          best_gain = gain, best = other, inputs = box.inputs, outputs = box.outputs;
      }
      box.inputs[a] = had_inputs;
      box.outputs[a] = had;
    }
    if (best_gain == 0) return current.clocks;
    box.inputs = inputs;
    box.outputs = outputs;
    current = best;
  }
}

}  // namespace

BoxRows Box::rows(const Lengths& lengths, int Taps::* whole) const {
  BoxRows rows{0, element_bytes * int64_t{lengths[0]}, 1};
  for (int a = 1; a < static_cast<int>(axes.size()); ++a) {
    const bool joins = rows.row_axis == a - 1 && lengths[a - 1] == axes[a - 1].*whole;
    rows.row_axis += joins;
    (joins ? rows.row_bytes : rows.count) *= lengths[a];
  }
  return rows;
}

std::optional<Box> choose_box(const Problem& problem) {
  if (problem.element == Element::kBits) return std::nullopt;
  Box box{{}, problem.element_bytes, sum_bytes(problem.element_bytes)};
  const auto add_untouched = [&](int64_t length) {
    if (length > 1) box.axes.push_back(Taps::identity(std::min(length, kMaxIndex)));
    return length < kMaxIndex;
  };
  if (!add_untouched(problem.inner)) return std::nullopt;
  for (int i = problem.axis_count; i-- > 0;) {
    box.order.push_back(box.axes.size());
    box.axes.push_back(problem.axes[i].taps);
    if (!add_untouched(problem.axes[i].before)) return std::nullopt;
  }

  std::optional<Box> best;
  double least = INFINITY;
  do {
    const double clocks = grow(box);
    if (clocks < least) least = clocks, best = box;
  } while (std::next_permutation(box.order.begin(), box.order.end()));
  if (!best) return std::nullopt;
  double inputs = 1, outputs = 1;
  for (const Taps& taps : box.axes) inputs *= taps.inputs, outputs *= taps.outputs;
  best->share = (inputs + outputs) * box.element_bytes / kBytesPerClock / least;
  return best;
}

}  // namespace jaxops::resize
