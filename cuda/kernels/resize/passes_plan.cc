// Lays a box and its intermediates out in shared memory, and shares each pass among the threads.
#include "kernels/resize/passes_plan.h"

#include <algorithm>
#include <climits>
#include <cmath>

#include "common/banks.h"
#include "common/remembered.h"
#include "kernels/resize/box.h"
#include "kernels/resize/geometry.h"

namespace jaxops::resize {
namespace {

// Below this estimate, the other kernels were no slower on an H100.
constexpr double kLeastShare = 0.3;

struct Placement {
  Lengths strides;  // Bytes.
  int bytes;
};

// A box of one buffer. False if 32-bit offsets do not reach across it.
bool place_side(const Box& box, const Lengths& lengths, int Taps::* whole, int alignment,
                Side& side, Placement& placement) {
  const BoxRows rows = box.rows(lengths, whole);
  side.row_bytes = rows.row_bytes;
  side.row_vectors = FastDivisor(
      round_up(alignment - box.element_bytes + rows.row_bytes, alignment) / kVectorBytes);
  // Loads run over both ends of a row, and must not meet those of the next.
  placement.bytes = rows.row_bytes + kVectorBytes - 1;
  int64_t stride = box.element_bytes, reach = rows.row_bytes;
  for (int a = 0; a < static_cast<int>(box.axes.size()); stride *= box.axes[a++].*whole) {
    if (a <= rows.row_axis) {
      placement.strides[a] = stride;
      continue;
    }
    int pitch = placement.bytes + ((stride - placement.bytes) & (kVectorBytes - 1));
    pitch += pitch % (2 * kVectorBytes) ? 0 : kVectorBytes;  // Spreads the rows over the banks.
    placement.strides[a] = pitch;
    placement.bytes += (lengths[a] - 1) * pitch;
    if ((reach += (lengths[a] - 1) * stride) > INT_MAX) return false;
    side.rows.push(lengths[a], stride, pitch);
  }
  placement.bytes += kVectorBytes;
  return true;
}

// Dense, but for odd pitches, which spread the rows over the banks.
Placement place_sums(const Box& box, const Lengths& lengths) {
  Placement placement{};
  int count = 1;
  for (size_t a = 0; a < box.axes.size(); ++a) {
    if (count >= kWarp && lengths[a] > 1) count |= 1;
    placement.strides[a] = count * box.sum_bytes;
    count *= lengths[a];
  }
  placement.bytes = count * box.sum_bytes;
  return placement;
}

// Steps repeat a box of places through the tile, and like tiles they move back where they would
// not fit. Returns the places of that box that lie inside the pass's axis.
int share_places(const Box& box, const Lengths& lengths, const Placement& from, const Placement& to,
                 Pass& pass) {
  int items = 1, steps = 1, inside = 1;
  for (size_t a = 0; a < box.axes.size(); ++a) items *= lengths[a];
  const int wanted = std::clamp(items / (kTileThreads / 2), 2, kMaxPassSteps);
  const int most = wanted < kPassGroup ? wanted / 2 * 2 : wanted / kPassGroup * kPassGroup;

  // Of all ways to cut the other axes, the one with the least work.
  std::vector<int> others;
  for (int a = box.axes.size(); a-- > 0;) {
    if (a != pass.axis && lengths[a] > 1) others.push_back(a);
  }
  Lengths counts, best;
  counts.fill(1);
  best = counts;
  double least = INFINITY;
  const auto search = [&](auto& self, size_t depth, int taken, double left) -> void {
    if (depth == others.size()) {
      const int group = taken > kPassGroup * 3 / 4 ? kPassGroup : 2;
      const double per_step = 4 + box.axes[pass.axis].width * (group == 2 ? 4.5 : 2.6);
      const double work = round_up(left, kWarp) * (50 + round_up(taken, group) * per_step);
      if (work < least) least = work, best = counts;
      return;
    }
    const int a = others[depth], length = lengths[a];
    for (int count = std::min(length, most / taken); count > 0; --count) {
      const int part = ceil_div(length, count);
      // A warp keeps neighbours on the innermost axis.
      if (ceil_div(length, part) != count || (a == 0 && count > 1 && part < kWarp / 2)) continue;
      counts[a] = count;
      self(self, depth + 1, taken * count, left / length * part);
    }
  };
  search(search, 0, 1, items);

  for (int a = 0; a < static_cast<int>(box.axes.size()); ++a) {
    if (a == pass.axis) continue;
    const int part = ceil_div(lengths[a], best[a]);
    pass.places.push(part, from.strides[a], to.strides[a]);
    if (a < pass.axis) inside *= part;
    for (int s = steps; s < steps * best[a]; ++s) {
      const int start = std::min(s / steps * part, lengths[a] - part);
      pass.steps[s] = {pass.steps[s % steps].from + start * from.strides[a],
                       pass.steps[s % steps].to + start * to.strides[a]};
    }
    steps *= best[a];
  }
  pass.group = steps > kPassGroup * 3 / 4 ? kPassGroup : 2;
  pass.step_count = round_up(steps, pass.group);  // The padding repeats the first step.
  return inside;
}

// Of the first warps, for one output.
int conflicts(const Box& box, const Pass& pass, int places_below) {
  const Taps& taps = box.axes[pass.axis];
  std::vector<int64_t> reads, writes;
  for (int item = 0; item < 2 * kWarp; ++item) {
    const int output = item / places_below % pass.outputs.value();
    reads.push_back(int64_t{output} * taps.inputs / taps.outputs * pass.stride.from);
    writes.push_back(output * pass.stride.to);
    int place = item / places_below / pass.outputs.value() * places_below + item % places_below;
    for (int d = 0; d < pass.places.count; place /= pass.places.digits[d++].length.value()) {
      const auto& digit = pass.places.digits[d];
      reads.back() += place % digit.length.value() * digit.stride.from;
      writes.back() += place % digit.length.value() * digit.stride.to;
    }
  }
  return taps.width * bank_passes(reads, box.sum_bytes) + bank_passes(writes, box.sum_bytes);
}

std::optional<PassesPlan> search(const Problem& problem) {
  const std::optional<Box> box = choose_box(problem);
  if (!box || box->share < kLeastShare) return std::nullopt;
  PassesPlan plan{};
  plan.launch = {1, kTileThreads, 0};
  int64_t input_stride = box->element_bytes, output_stride = box->element_bytes;
  for (const Taps& taps : box->axes) {
    const int a = plan.axis_count++;
    const int64_t tiles = ceil_div(taps.outputs, box->outputs[a]);
    plan.axes[a] = {taps,
                    FastDivisor(plan.launch.blocks),
                    FastDivisor(tiles),
                    box->outputs[a],
                    box->inputs[a],
                    input_stride,
                    output_stride};
    if ((plan.launch.blocks *= tiles) > INT_MAX) return std::nullopt;
    input_stride *= taps.inputs;
    output_stride *= taps.outputs;
  }

  Placement from, output;
  if (!place_side(*box, box->inputs, &Taps::inputs, kVectorBytes, plan.from, from) ||
      !place_side(*box, box->outputs, &Taps::outputs, kSectorBytes, plan.to, output))
    return std::nullopt;
  // The passes go back and forth between two regions.
  int regions[2] = {from.bytes, 0};
  Lengths lengths = box->inputs;
  for (const int axis : box->order) {
    Pass& pass = plan.passes[plan.pass_count++];
    lengths[axis] = box->outputs[axis];
    const Placement to = axis == box->order.back() ? output : place_sums(*box, lengths);
    pass.axis = axis;
    pass.outputs = FastDivisor(lengths[axis]);
    pass.stride = {from.strides[axis], to.strides[axis]};
    const int inside = share_places(*box, lengths, from, to, pass);
    pass.items = pass.places.size * lengths[axis];
    const bool in_order = conflicts(*box, pass, inside) <= conflicts(*box, pass, pass.places.size);
    pass.places_below = FastDivisor(in_order ? inside : pass.places.size);
    regions[plan.pass_count % 2] = std::max(regions[plan.pass_count % 2], to.bytes);
    from = to;
  }
  const int second = round_up(regions[0], kLineBytes);
  for (int p = 0; p < plan.pass_count; ++p)
    plan.to.shared_start = plan.passes[p].shared_start = p % 2 ? 0 : second;
  plan.launch.shared_bytes = second + regions[1];
  if (plan.launch.shared_bytes > kMaxSharedBytes) return std::nullopt;
  return plan;
}

}  // namespace

const PassesPlan* plan_passes(const Problem& p) {
  if (!on_vectors(p.input, p.output)) return nullptr;
  const auto& plan = remembered(shape_key(p), [&] { return search(p); });
  return plan ? &*plan : nullptr;
}

}  // namespace jaxops::resize
