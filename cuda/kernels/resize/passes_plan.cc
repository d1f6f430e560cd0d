// Turns a box and its layout into what the kernel reads.
#include "kernels/resize/passes_plan.h"

#include <algorithm>
#include <climits>
#include <cmath>

#include "common/banks.h"
#include "common/remembered.h"
#include "kernels/resize/box_layout.h"
#include "kernels/resize/shared/geometry.h"

namespace jaxops::resize {
namespace {

int inputs_before(const Taps& taps, int output) {
  return int64_t{output} * taps.inputs / taps.outputs;
}

// The ways in which the lanes of a quad can read a pass's inputs.
std::vector<Pass> ways_to_read(const Box& box, int axis, const Share& share) {
  const int inputs = box.inputs[axis];
  Pass pass{axis, share.sheets, share.chunks * share.parts, FastDivisor(share.parts),
            share.part_groups * kGroupOutputs};
  pass.pair_taps = share.pair_taps;
  pass.steps = share.steps;
  pass.in_pairs = share.in_pairs;
  std::vector<Pass> ways;
  if (!share.steps) {
    ways.push_back(pass);
    pass.skew = 1;
    pass.pair_taps += 3;
    if (share.pair_taps >= 8 && pass.pair_taps <= inputs) ways.push_back(pass);
    return ways;
  }
  const auto add = [&](int window, int lane_spacing, int advance) {
    pass.last_window = inputs - window;
    pass.lane_spacing = lane_spacing;
    pass.last_lane = window - 1 - (2 * share.steps - 1) * advance;
    pass.advance = advance;
    ways.push_back(pass);
  };
  if (share.steps * kStepInputs <= inputs) add(share.steps * kStepInputs, 1, 4);
  add(std::min(inputs, share.steps * kStepInputs), 2 * share.steps, 1);
  return ways;
}

QuadInputs read_by_quad(const Pass& pass, const Taps& taps) {
  QuadInputs inputs;
  for (int i = 0; i < 4; ++i) {
    inputs[i] = pass.steps ? std::min(i * pass.lane_spacing, pass.last_lane)
                           : inputs_before(taps, 2 * i) - i * pass.skew;
  }
  return inputs;
}

// Long bands are padded, if that spreads their weights over the banks.
int weight_pitch(const Pass& pass, const Taps& taps, int sum_bytes) {
  const QuadInputs inputs = read_by_quad(pass, taps);
  const auto conflicts = [&](int pitch) {
    std::vector<int64_t> addresses;
    for (int lane = 0; lane < kWarp; ++lane) {
      const int output = pass.steps ? lane / 4 : lane % 4 * 2;
      addresses.push_back(
          (output * int64_t{pitch} + inputs[lane % 4] - inputs_before(taps, output)) * sum_bytes);
    }
    return bank_passes(addresses, sum_bytes);
  };
  const int pitch = round_up(taps.width, kTapGroup);
  const bool pads = pitch >= 4 * kTapGroup && conflicts(pitch + kTapGroup) < conflicts(pitch);
  return (pitch + pads * kTapGroup) * sum_bytes;
}

// False if 32-bit offsets do not reach across the box.
bool plan_side(const Box& box, const Lengths& lengths, int Taps::* whole,
               const Placement& placement, BoxSide& side) {
  const BoxRows rows = box.rows(lengths, whole);
  side.row_bytes = rows.row_bytes;
  int64_t stride = box.bytes_of(whole), reach = rows.row_bytes, multiples = rows.row_bytes;
  for (int a = 0; a < box.axis_count(); stride *= box.axes[a++].*whole) {
    const bool in_row = a <= rows.row_axis;
    // A strip of inputs can start anywhere; the last strip of outputs ends with its axis.
    if (!in_row || (lengths[a] < box.axes[a].*whole && whole == &Taps::inputs)) multiples |= stride;
    if (a == rows.row_axis) multiples |= stride * box.axes[a].*whole;
    if (in_row) continue;
    if ((reach += (lengths[a] - 1) * stride) > INT_MAX - kMostRegionBytes) return false;
    side.rows.push(lengths[a], stride, placement.strides[a]);
  }
  side.reach = reach;
  side.ragged = multiples % kVectorBytes;

  // A thread spreads its place over several vectors, while a row still has 8 threads.
  const int vectors = ceil_div(rows.row_bytes, kVectorBytes) + (multiples % kSectorBytes != 0);
  const int turns = std::max<int64_t>(
      1, std::min<int64_t>(ceil_div(rows.count * vectors, box.threads), vectors / 8));
  side.row_threads = FastDivisor(round_up(ceil_div(vectors, turns), 2));
  return true;
}

// False if the blocks are too many.
bool plan_tiles(const Box& box, PassesPlan& plan) {
  const int row_axis = box.rows(box.outputs, &Taps::outputs).row_axis;
  int64_t input_stride = box.bytes_of(&Taps::inputs), output_stride = box.bytes_of(&Taps::outputs);
  plan.axis_count = box.axis_count();
  for (int a = 0, digit = 0; a < box.axis_count(); ++a) {
    const Taps& taps = box.axes[a];
    const int64_t tiles = ceil_div(taps.outputs, box.outputs[a]);
    plan.axes[a] = {taps, FastDivisor(tiles), box.outputs[a], box.inputs[a],
                    0,    input_stride,       output_stride};
    digit += a > row_axis && box.outputs[a] > 1;
    if (const int overlap = tiles * box.outputs[a] - taps.outputs) {
      plan.axes[a].overlap_bit = 1 << digit;
      plan.to.overlaps[digit] = overlap * (digit ? 1 : output_stride);
    }
    if ((plan.launch.blocks *= tiles) > INT_MAX) return false;
    input_stride *= taps.inputs;
    output_stride *= taps.outputs;
  }
  return true;
}

std::optional<PassesPlan> plan_box(const Box& box, const DeviceLimits& device) {
  PassesPlan plan{};
  plan.launch = {1, box.threads, 0};
  plan.stage = box.stage;
  plan.pass_count = box.order.size();
  std::vector<std::vector<Pass>> ways;
  std::vector<std::vector<QuadInputs>> readings;
  const int listed_rows =
      box.rows(box.inputs, &Taps::inputs).count + box.rows(box.outputs, &Taps::outputs).count;
  int table_bytes = sizeof(BoxPlace) + listed_rows * sizeof(ListedRow);
  Lengths lengths = box.inputs;
  for (int p = 0; p < plan.pass_count; ++p) {
    const int axis = box.order[p];
    lengths[axis] = box.outputs[axis];
    ways.push_back(ways_to_read(box, axis, box.share(p, lengths)));
    readings.emplace_back();
    int pitch = 0;
    for (Pass& way : ways[p]) {
      readings[p].push_back(read_by_quad(way, box.axes[axis]));
      way.weight_pitch = weight_pitch(way, box.axes[axis], box.sum_bytes);
      pitch = std::max(pitch, way.weight_pitch);
    }
    table_bytes += round_up(lengths[axis] * (pitch + sizeof(int)), kVectorBytes);
  }
  const std::optional<Layout> layout = lay_out(box, readings, box.shared_bytes - table_bytes);
  if (!layout || !plan_tiles(box, plan) ||
      !plan_side(box, box.inputs, &Taps::inputs, layout->arrays[0], plan.from) ||
      !plan_side(box, box.outputs, &Taps::outputs, layout->arrays[plan.pass_count], plan.to))
    return std::nullopt;

  int& end = plan.launch.shared_bytes = layout->region_bytes(0) + layout->region_bytes(1);
  lengths = box.inputs;
  for (int p = 0; p < plan.pass_count; ++p) {
    Pass& pass = plan.passes[p] = ways[p][layout->readings[p]];
    const Lengths &from = layout->arrays[p].strides, &to = layout->arrays[p + 1].strides;
    const int outputs = lengths[pass.axis] = box.outputs[pass.axis];
    for (const int a : line_axes(box, p, layout->leads[p]))
      pass.lines.push(lengths[a], from[a], to[a]);
    pass.stride = {from[pass.axis], to[pass.axis]};
    pass.tap_groups = FastDivisor(ceil_div(box.axes[pass.axis].width, kTapGroup));
    pass.result_offset = p % 2 ? 0 : layout->region_bytes(0);
    pass.weights_offset = end;
    pass.starts_offset = end + outputs * pass.weight_pitch;
    end = round_up(pass.starts_offset + outputs * sizeof(int), kVectorBytes);
  }
  plan.place_offset = end;
  plan.from.list_offset = end + sizeof(BoxPlace);
  plan.to.list_offset = plan.from.list_offset + plan.from.rows.size * sizeof(ListedRow);
  end = plan.to.list_offset + plan.to.rows.size * sizeof(ListedRow);
  plan.microseconds = box_microseconds(box, layout->conflicts, device);
  return plan;
}

std::optional<PassesPlan> search(const Problem& problem, const DeviceLimits& device) {
  std::optional<PassesPlan> best;
  for (const Box& box : choose_boxes(problem, device)) {
    const std::optional<PassesPlan> plan = plan_box(box, device);
    if (plan && (!best || plan->microseconds < best->microseconds)) best = plan;
  }
  return best;
}

}  // namespace

const PassesPlan* plan_passes(const Problem& p, const DeviceLimits& device) {
  if (!on_vectors(p.input, p.output)) return nullptr;
  std::vector<int64_t> key = shape_key(p);
  key.insert(key.end(), {device.multiprocessors, device.shared_bytes});
  const auto& plan = remembered(std::move(key), [&] { return search(p, device); });
  return plan ? &*plan : nullptr;
}

}  // namespace jaxops::resize
