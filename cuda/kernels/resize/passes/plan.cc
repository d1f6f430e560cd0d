// Turns a box and its layout into what the kernel reads.
#include "kernels/resize/passes/plan.h"

#include <algorithm>

#include "common/banks.h"
#include "kernels/resize/passes/layout.h"

namespace jaxops::resize {
namespace {

int inputs_before(const Taps& taps, int output) {
  return int64_t{output} * taps.inputs / taps.outputs;
}

// The ways in which the lanes of a quad can read a pass's inputs.
std::vector<Pass> ways_to_read(const Box& box, int axis, const Share& share) {
  const int inputs = box.inputs[axis];
  Pass pass{axis, share.fragments, share.chunks * share.parts, FastDivisor(share.parts),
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

void plan_copy(const Box& box, const Lengths& lengths, int Taps::* whole,
               const Placement& placement, BoxCopy& copy) {
  const BoxRows rows = box.rows(lengths, whole);
  int64_t stride = box.bytes_of(whole), strides = 0;
  for (int a = 0; a < box.axis_count(); stride *= box.axes[a++].*whole) {
    if (a <= rows.row_axis || lengths[a] == 1) continue;
    strides |= stride;
    copy.rows.push(lengths[a], stride, placement.strides[a]);
  }
  copy.copy = plan_row_copy(rows.count, rows.row_bytes, strides, box.threads, kWarp / 4);
}

void plan_tiles(const Box& box, PassesPlan& plan) {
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
    plan.launch.blocks *= tiles;
    input_stride *= taps.inputs;
    output_stride *= taps.outputs;
  }
}

}  // namespace

PassesPlan plan_box(const Box& box) {
  PassesPlan plan{};
  plan.launch = {1, box.threads, 0};
  plan.pass_count = box.order.size();
  std::vector<std::vector<Pass>> ways;
  std::vector<std::vector<QuadInputs>> readings;
  const int listed_rows =
      box.rows(box.inputs, &Taps::inputs).count + box.rows(box.outputs, &Taps::outputs).count;
  int table_bytes = sizeof(BoxPlace) + listed_rows * sizeof(Offsets);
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
  const Layout layout = lay_out(box, readings, box.shared_bytes - table_bytes);
  plan_tiles(box, plan);
  plan_copy(box, box.inputs, &Taps::inputs, layout.arrays[0], plan.from);
  plan_copy(box, box.outputs, &Taps::outputs, layout.arrays[plan.pass_count], plan.to);

  int& end = plan.launch.shared_bytes = layout.region_bytes(0) + layout.region_bytes(1);
  lengths = box.inputs;
  for (int p = 0; p < plan.pass_count; ++p) {
    Pass& pass = plan.passes[p] = ways[p][layout.readings[p]];
    const Lengths &from = layout.arrays[p].strides, &to = layout.arrays[p + 1].strides;
    const int outputs = lengths[pass.axis] = box.outputs[pass.axis];
    for (const int a : line_axes(box, p, layout.neighbour_axes[p]))
      pass.lines.push(lengths[a], from[a], to[a]);
    pass.stride = {from[pass.axis], to[pass.axis]};
    pass.tap_groups = FastDivisor(ceil_div(box.axes[pass.axis].width, kTapGroup));
    pass.result_offset = p % 2 ? 0 : layout.region_bytes(0);
    pass.weights_offset = end;
    pass.starts_offset = end + outputs * pass.weight_pitch;
    end = round_up(pass.starts_offset + outputs * sizeof(int), kVectorBytes);
  }
  plan.place_offset = end;
  plan.from.list_offset = end + sizeof(BoxPlace);
  plan.to.list_offset = plan.from.list_offset + plan.from.rows.size * sizeof(Offsets);
  end = plan.to.list_offset + plan.to.rows.size * sizeof(Offsets);
  return plan;
}

}  // namespace jaxops::resize
