// Offers the boxes that fill a block's shared memory, in each sensible order of the passes.
#include <algorithm>
#include <climits>

#include "kernels/resize/passes/box.h"

namespace jaxops::resize {
namespace {

// With a little room for the padding against bank conflicts.
bool fits(const Box& box) {
  const auto bytes_of = [&](const BoxRows& rows) {
    return rows.count * (rows.row_bytes + 2.0 * kVectorBytes) + kSectorBytes;
  };
  const BoxRows from = box.rows(box.inputs, &Taps::inputs),
                to = box.rows(box.outputs, &Taps::outputs);
  double regions[2] = {bytes_of(from), 0};
  double tables = 2 * kLineBytes + (from.count + to.count) * sizeof(Offsets);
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

// Whether 32-bit offsets reach across the box, and 32 bits number the blocks.
bool indices_fit(const Box& box) {
  double blocks = 1, input_stride = box.element_bytes, output_stride = box.staged_bytes, reach = 0;
  for (int a = 0; a < box.axis_count(); ++a) {
    blocks *= ceil_div(box.axes[a].outputs, box.outputs[a]);
    reach += std::max((box.inputs[a] - 1) * input_stride, (box.outputs[a] - 1) * output_stride);
    input_stride *= box.axes[a].inputs;
    output_stride *= box.axes[a].outputs;
  }
  return std::max(blocks, reach + kMostRegionBytes) <= INT_MAX;
}

void offer_box(const Box& box, Offers& offers) {
  if (!indices_fit(box)) return;
  std::vector<int> numbers(box.outputs.begin(), box.outputs.begin() + box.axis_count());
  numbers.insert(numbers.end(), box.order.begin(), box.order.end());
  numbers.push_back(box.threads);
  const auto prepare = [box](const Problem&) -> Launcher {
    return [plan = plan_box(box)](const Problem& p, cudaStream_t stream) {
      return launch_passes(plan, p, stream);
    };
  };
  offers.push_back(
      {"passes", box.element_bytes < 4 ? "tensor" : "scalar", numbers, box.work(), prepare});
}

// Offers the boxes that are as long as fits along the outermost axis. The axes from `axis` on have
// their least lengths, before and after.
void grow(Box& box, int axis, const std::vector<std::vector<int>>& lengths, Offers& offers) {
  const std::vector<int>& choices = lengths[axis];
  if (axis + 1 == box.axis_count()) {
    const auto end = std::partition_point(choices.begin(), choices.end(), [&](int length) {
      extend(box, axis, length);
      return fits(box);
    });
    if (end != choices.begin()) {
      extend(box, axis, end[-1]);
      offer_box(box, offers);
    }
  } else {
    for (const int length : choices) {
      extend(box, axis, length);
      if (!fits(box)) break;
      grow(box, axis + 1, lengths, offers);
    }
  }
  extend(box, axis, choices[0]);
}

// A pass that shrinks should come before one that grows much more.
bool is_sensible(const Box& box) {
  return growth(box.axes[box.order.front()]) <= 2 * growth(box.axes[box.order.back()]);
}

}  // namespace

void offer_passes(const Problem& problem, const DeviceLimits& device, Offers& offers) {
  if (problem.element == Element::kBits || problem.axis_count > kMaxPasses) return;
  const int bytes = problem.element_bytes;
  Box box{{}, bytes, sum_bytes(bytes), problem.epilogue.staged_bytes(bytes)};
  const auto add_untouched = [&](int64_t length) {
    if (length > 1) box.axes.push_back(Taps::identity(std::min(length, kMaxIndex)));
    return length < kMaxIndex;
  };
  if (!add_untouched(problem.inner)) return;
  for (int i = problem.axis_count; i-- > 0;) {
    box.order.push_back(box.axes.size());
    box.axes.push_back(problem.axes[i].taps);
    if (!add_untouched(problem.axes[i].before)) return;
  }

  // With more axes the lengths lie further apart, which bounds the search.
  constexpr double kLengthRatios[kMaxBoxAxes] = {1.15, 1.15, 1.3, 1.6, 2.5};
  std::vector<std::vector<int>> lengths;
  for (int a = 0; a < box.axis_count(); ++a) {
    lengths.push_back(lengths_to_try(
        box, a, kLengthRatios[a + 1 == box.axis_count() ? 0 : box.axis_count() - 1]));
    extend(box, a, lengths[a][0]);
  }
  for (box.threads = 128; box.threads <= kMaxBoxThreads; box.threads *= 2) {
    box.shared_bytes =
        (device.shared_bytes + kReservedSharedBytes) / (kResidentBoxThreads / box.threads) -
        kReservedSharedBytes;
    do {
      if (is_sensible(box)) grow(box, 0, lengths, offers);
    } while (std::next_permutation(box.order.begin(), box.order.end()));
  }
}

}  // namespace jaxops::resize
