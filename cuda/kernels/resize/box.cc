// Tries the boxes that fit a block's shared memory, in each order of the passes.
#include "kernels/resize/box.h"

#include <algorithm>
#include <cmath>

#include "kernels/resize/shared/tiling.h"

namespace jaxops::resize {
namespace {

constexpr int kResidentThreads = 2 * kMaxBoxThreads;
constexpr int kReservedBytes = 1024;  // Of shared memory, for each block.

// Laying a box out is slow, so the search assumes its conflicts and keeps only a few.
constexpr double kUsualConflicts = 1.3;
constexpr size_t kKeptBoxes = 6;

// With a little room for the padding against bank conflicts.
bool fits(const Box& box) {
  const auto bytes_of = [&](const BoxRows& rows) {
    return rows.count * (rows.row_bytes + 1.5 * kVectorBytes) + kSectorBytes;
  };
  const BoxRows from = box.rows(box.inputs, &Taps::inputs),
                to = box.rows(box.outputs, &Taps::outputs);
  double regions[2] = {bytes_of(from), 0};
  double tables = 2 * kLineBytes + (from.count + to.count) * sizeof(ListedRow);
  Lengths lengths = box.inputs;
  for (size_t p = 0; p < box.order.size(); ++p) {
    const int axis = box.order[p];
    lengths[axis] = box.outputs[axis];
    tables +=
        lengths[axis] * (4.0 + round_up(box.axes[axis].width * 1.1, kTapGroup) * box.sum_bytes);
    double& region = regions[(p + 1) % 2];
    region = std::max(region, p + 1 == box.order.size() ? bytes_of(to)
                                                        : 1.08 * box.size(lengths) * box.sum_bytes);
  }
  return regions[0] + regions[1] + tables <= box.shared_bytes &&
         std::max(regions[0], regions[1]) < kMostRegionBytes;
}

void extend(Box& box, int axis, int outputs) {
  const Taps& taps = box.axes[axis];
  const int span = taps.span(outputs);
  box.outputs[axis] = outputs;
  // Whole axes join up into longer rows.
  box.inputs[axis] = outputs == taps.outputs && span * 1.25 > taps.inputs ? taps.inputs : span;
}

// Ascending, and each the least that needs no more tiles or groups.
std::vector<int> lengths_to_try(const Box& box, int axis, double factor) {
  const Taps& taps = box.axes[axis];
  const int unit = taps.starts ? kGroupOutputs : axis == 0 ? kSectorBytes / box.element_bytes : 1;
  const int most = std::min(taps.outputs, kMostRegionBytes);
  const auto next = [&](int wanted) -> int {
    if (wanted < unit) return 2 * wanted;
    return round_up(std::max<int>(wanted * factor, wanted + 1), unit);
  };
  std::vector<int> lengths;
  for (int wanted = axis == 0 ? std::max(8, unit) : 1; lengths.empty() || lengths.back() < most;
       wanted = next(wanted)) {
    const int length = even_part(taps.outputs, wanted);
    const int aligned = std::min<int64_t>(taps.outputs, round_up(length, wanted < unit ? 1 : unit));
    const int chosen = axis <= 1 ? aligned : length;
    if (lengths.empty() || chosen > lengths.back()) lengths.push_back(chosen);
  }
  return lengths;
}

struct Search {
  const DeviceLimits& device;
  std::vector<std::vector<int>> lengths;
  std::vector<std::pair<double, Box>> best;

  void keep(const Box& box) {
    const double time = box_microseconds(box, kUsualConflicts, device);
    if (best.size() == kKeptBoxes && time >= best.back().first) return;
    best.emplace(
        std::find_if(best.begin(), best.end(), [&](const auto& b) { return time < b.first; }), time,
        box);
    if (best.size() > kKeptBoxes) best.pop_back();
  }

  // The axes from `axis` on have their least lengths, before and after.
  void grow(Box& box, int axis) {
    const std::vector<int>& choices = lengths[axis];
    size_t count = 0;
    for (; count < choices.size(); ++count) {
      extend(box, axis, choices[count]);
      if (!fits(box)) break;
      if (axis + 1 < box.axis_count()) grow(box, axis + 1);
    }
    // Only a small array is better off in boxes that could be far larger.
    for (size_t i = count; axis + 1 == box.axis_count() && i-- > 0;) {
      extend(box, axis, choices[i]);
      keep(box);
      double blocks = 1;
      for (int a = 0; a < box.axis_count(); ++a)
        blocks *= ceil_div(box.axes[a].outputs, box.outputs[a]);
      if (i + 3 <= count && blocks > 8 * device.multiprocessors) break;
    }
    extend(box, axis, choices[0]);
  }
};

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

std::vector<Box> choose_boxes(const Problem& problem, const DeviceLimits& device) {
  // Bits pass as bytes with a weight of 1.
  const bool moves_bits = problem.element == Element::kBits;
  const int element_bytes = moves_bits ? 1 : problem.element_bytes;
  Box box{{}, element_bytes, sum_bytes(element_bytes), problem.stage};
  const auto add_untouched = [&](int64_t length) {
    if (length > 1) box.axes.push_back(Taps::identity(std::min(length, kMaxIndex)));
    return length < kMaxIndex;
  };
  if (!add_untouched(problem.inner * problem.element_bytes / element_bytes)) return {};
  for (int i = problem.axis_count; i-- > 0;) {
    box.order.push_back(box.axes.size());
    box.axes.push_back(problem.axes[i].taps);
    if (!add_untouched(problem.axes[i].before)) return {};
  }

  Search search{device};
  for (int a = 0; a < box.axis_count(); ++a) {
    const bool outermost = a + 1 == box.axis_count();
    search.lengths.push_back(lengths_to_try(box, a,
                                            outermost              ? 1.15
                                            : box.axis_count() > 5 ? 2.5
                                                                   : 1.3));
    extend(box, a, search.lengths[a][0]);
  }
  for (box.threads = 128; box.threads <= kMaxBoxThreads; box.threads *= 2) {
    box.shared_bytes =
        (device.shared_bytes + kReservedBytes) / (kResidentThreads / box.threads) - kReservedBytes;
    do {
      search.grow(box, 0);
    } while (std::next_permutation(box.order.begin(), box.order.end()));
  }
  std::vector<Box> boxes;
  for (const auto& [time, found] : search.best) boxes.push_back(found);
  return boxes;
}

}  // namespace jaxops::resize
