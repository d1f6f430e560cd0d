// A warp's sums within one pass. They lie as in a tensor core's result: a quad of lanes has two
// lines of each sheet, and each of its lanes two outputs of the group.
#pragma once

#include "common/locate.cuh"
#include "kernels/resize/lookup.cuh"
#include "kernels/resize/passes_plan.h"

namespace jaxops::resize {

// A tensor core reads the first 11 bits of a float, so a float enters it as two.
struct Parts {
  float high, low;
};

__device__ inline Parts parts_of(float value, uint32_t rounding) {
  const float high = bit_cast<float>((bit_cast<uint32_t>(value) + rounding) & 0xffffe000);
  return {high, value - high};
}

// Offsets along the axis only ever advance by a constant. They then stay in uniform registers, and
// cost an access no addition.
template <class In, class Out, int kSheets>
class Sheets {
  using W = Sum<In>;
  static constexpr int kLines = 2 * kSheets, kQuads = kWarp / 4;
  using Sums = W[kLines][2];

 public:
  // Lines past the last repeat it.
  __device__ Sheets(const BoxAxis& axis, const Pass& pass, int first, uint32_t from, uint32_t to)
      : axis_(axis), pass_(pass) {
    const int lane = threadIdx.x % kWarp;
    int lines[kSheets / 2];
    Offsets offsets[kSheets / 2];
#pragma unroll
    for (int i = 0; i < kSheets / 2; ++i) lines[i] = min(first + i * kWarp + lane, pass.lines.size - 1);
    locate(pass.lines, lines, offsets);
    from = pinned(from + own_input() * pass.stride.from);
    to = pinned(to + 2 * in_quad() * pass.stride.to);
#pragma unroll
    for (int i = 0; i < kLines; ++i) {
      const uint32_t both =
          from_lane(offsets[i / 4].to << 16 | offsets[i / 4].from, i % 4 * kQuads + lane / 4);
      from_[i] = pinned(from + (both & 0xffff));
      to_[i] = pinned(to + (both >> 16));
    }
  }

  __device__ void add_taps(int first, int end) const {
    for_groups(first, end, [&](int group, Sums& sums) { sum_pair(group, sums); });
  }

  // Zero weights spread a NaN or an infinity to all of a line's group, which is then summed again.
  __device__ void multiply(int first, int end) const {
    const int own = pinned(own_input());
    // A lane that moved back to stay in the window drops what it then repeats.
    const int repeated = pinned(in_quad() * pass_.lane_spacing - own);
    for_groups(first, end, [&](int group, Sums& sums) {
      multiply_group(group, own, repeated, sums);
      if constexpr (!std::is_integral_v<In> && !std::is_integral_v<Out>) {
        bool finite = true;
#pragma unroll
        for (int i = 0; i < kLines; ++i) finite &= fabsf(sums[i][0]) < INFINITY;
        if (!finite) sum_pair(group, sums);
      }
    });
  }

 private:
  __device__ static int in_quad() { return threadIdx.x % 4; }

  __device__ int own_input() const { return min(in_quad() * pass_.lane_spacing, pass_.last_lane); }

  __device__ static W load(uint32_t address) {
    const In value = *at_shared<In>(address);
    if constexpr (std::is_same_v<In, uint8_t>) {
      return to_float(value);
    } else {
      return static_cast<W>(value);
    }
  }

  __device__ int start_of(int output) const {
    return *at_shared<int>(shared_address(pass_.starts_offset) + output * sizeof(int));
  }

  __device__ uint32_t weights_of(int output) const {
    return shared_address(pass_.weights_offset) + output * pass_.weight_pitch;
  }

  // The tap counts in bytes of weights.
  __device__ static W weight(uint32_t weights, uint32_t tap, uint32_t end) {
    return tap < end ? *at_shared<W>(weights + tap) : 0;
  }

  template <class Sum>
  __device__ void for_groups(int first, int end, Sum sum) const {
    const int stride = pass_.stride.to;
#pragma unroll 1
    for (int group = first, offset = first * stride; group < end;
         group += kGroupOutputs, offset += kGroupOutputs * stride) {
      Sums sums;
      sum(group, sums);
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        if (2 * in_quad() + j >= end - group) break;
#pragma unroll
        for (int i = 0; i < kLines; ++i)
          *at_shared<Out>(to_[i] + (offset + j * stride)) = round_to<Out, 1>(&sums[i][j]).at[0];
      }
    }
  }

  __device__ void sum_pair(int group, Sums& sums) const {
    const int stride = pass_.stride.from, pair = group + 2 * in_quad();
    const int outputs[] = {min(pair, axis_.outputs - 1), min(pair + 1, axis_.outputs - 1)};
    const int starts[] = {start_of(outputs[0]), start_of(outputs[1])};
    const int first =
        max(0, min(starts[0] - in_quad() * pass_.skew, axis_.inputs - pass_.pair_taps));
    const uint32_t weights[] = {pinned(weights_of(outputs[0])), pinned(weights_of(outputs[1]))};
    const uint32_t last_tap = axis_.taps.width * sizeof(W);
    uint32_t taps[2], lines[kLines];
#pragma unroll
    for (int j = 0; j < 2; ++j) taps[j] = (first - starts[j]) * sizeof(W);
#pragma unroll
    for (int i = 0; i < kLines; ++i) {
      lines[i] = pinned(from_[i] + (first - own_input()) * stride);
      sums[i][0] = sums[i][1] = 0;
    }
    const int end = pass_.pair_taps * stride;
    int offset = 0;
#pragma unroll 1
    do {
      W values[kLines];
#pragma unroll
      for (int i = 0; i < kLines; ++i) values[i] = load(lines[i] + offset);
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        const W w = weight(weights[j], taps[j], last_tap);
        taps[j] += sizeof(W);
#pragma unroll
        for (int i = 0; i < kLines; ++i) add_unless_zero(sums[i][j], w, values[i]);
      }
    } while ((offset += stride) < end);
  }

  // Narrow types have 11 bits or fewer. The small terms go first, since a tensor core truncates.
  __device__ void multiply_group(int group, int own, int repeated, Sums& sums) const {
    const int output = min(group + static_cast<int>(threadIdx.x % kWarp / 4), axis_.outputs - 1);
    const int start = start_of(output), first = min(start_of(group), pass_.last_window);
    const int dropped = max(0, first + own + repeated - start);
    const uint32_t weights = pinned(weights_of(output) + dropped * sizeof(W));
    const uint32_t last_tap = pinned(max(0, axis_.taps.width - dropped) * sizeof(W));
    uint32_t tap = (first + own - start - dropped) * sizeof(W);
    const int advance = pass_.advance * pass_.stride.from, tap_advance = pass_.advance * sizeof(W);
    int offset = from_lane(first * pass_.stride.from, 0);
    const int end = offset + 2 * pass_.steps * advance;
    const auto add_step = [&](bool is_first) {
      const Parts parts[] = {parts_of(weight(weights, tap, last_tap), 0x1000),
                             parts_of(weight(weights, tap + tap_advance, last_tap), 0x1000)};
#pragma unroll
      for (int s = 0; s < kSheets; ++s) {
        float high[4], low[4], result[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const float value = load(from_[2 * s + i % 2] + (offset + i / 2 * advance));
          high[i] = sizeof(In) == 4 ? parts_of(value, 0).high : value;
          low[i] = value - high[i];
          result[i] = is_first ? 0 : sums[2 * s + i / 2][i % 2];
        }
        add_matrix_product(result, high, {parts[0].low, parts[1].low});
        if (sizeof(In) == 4) add_matrix_product(result, low, {parts[0].high, parts[1].high});
        add_matrix_product(result, high, {parts[0].high, parts[1].high});
#pragma unroll
        for (int i = 0; i < 4; ++i) sums[2 * s + i / 2][i % 2] = result[i];
      }
      tap += 2 * tap_advance;
      offset += 2 * advance;
    };
    add_step(true);
#pragma unroll 1
    while (offset < end) add_step(false);
  }

  const BoxAxis& axis_;
  const Pass& pass_;
  uint32_t from_[kLines], to_[kLines];  // Of this lane's first input and output in a group.
};

}  // namespace jaxops::resize
