// A warp's sums within one pass. They lie as in a tensor core's result: a quad of lanes has two
// lines of each fragment, and each of its lanes two outputs of the group.
#pragma once

#include "common/locate.cuh"
#include "kernels/resize/passes/plan.h"
#include "kernels/resize/shared/epilogue.cuh"

namespace jaxops::resize {

// A tensor core reads the first 11 bits of a float, so a float enters it as two.
template <int N>
struct Parts {
  float high[N], low[N];
};

template <int N>
__device__ inline Parts<N> parts_of(const float (&values)[N], uint32_t rounding) {
  Parts<N> parts;
#pragma unroll
  for (int i = 0; i < N; ++i) {
    parts.high[i] = bit_cast<float>((bit_cast<uint32_t>(values[i]) + rounding) & 0xffffe000);
    parts.low[i] = values[i] - parts.high[i];
  }
  return parts;
}

// Offsets along the axis only ever advance by a constant. They then stay in uniform registers, and
// cost an access no addition.
template <class In, class Out, int kFragments>
class Fragments {
  using W = Sum<In>;
  static constexpr int kLines = 2 * kFragments, kQuads = kWarp / 4;
  using Sums = W[kLines][2];

 public:
  // Lines past the last repeat it.
  __device__ Fragments(const BoxAxis& axis, const Pass& pass, int first, uint32_t from, uint32_t to)
      : axis_(axis), pass_(pass) {
    const int lane = threadIdx.x % kWarp;
    int lines[kFragments / 2];
    Offsets offsets[kFragments / 2];
#pragma unroll
    for (int i = 0; i < kFragments / 2; ++i)
      lines[i] = min(first + i * kWarp + lane, pass.lines.size - 1);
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

  // False if a sum is not finite. Zero weights have then spread it to all of that line's group.
  __device__ bool multiply(int first, int end) const {
    const int own = pinned(own_input());
    // A lane that moved back to stay in the window drops what it then repeats.
    const Lane lane{own, static_cast<int>(pinned(in_quad() * pass_.lane_spacing))};
    bool finite = true;
    if (pass_.in_pairs) {
      multiply_pairs(first, end, lane, finite);
    } else {
      for_groups(first, end, [&](int group, Sums& sums) {
        multiply_group(group, lane, sums);
#pragma unroll
        for (int i = 0; i < kLines; ++i) finite &= is_finite(sums[i][0]);
      });
    }
    __syncwarp();
    return finite;
  }

 private:
  // Inputs from the start of a window.
  struct Lane {
    int first_read, first_counted;
  };

  // This lane's weights for one group, two for each step.
  class GroupWeights {
   public:
    __device__ GroupWeights(const Fragments& fragments, int group, int window, const Lane& lane) {
      const int quad = threadIdx.x % kWarp / 4,
                output = min(group + quad, fragments.axis_.outputs - 1);
      const int start = fragments.start_of(output) - window;
      const int dropped = max(0, lane.first_counted - start);
      weights_ = pinned(fragments.weights_of(output) + dropped * sizeof(W));
      end_ = pinned(max(0, fragments.axis_.taps.width - dropped) * sizeof(W));
      tap_ = (lane.first_read - start - dropped) * sizeof(W);
      advance_ = fragments.pass_.advance * sizeof(W);
    }

    __device__ Parts<2> next() {
      const float values[] = {weight(weights_, tap_, end_),
                              weight(weights_, tap_ + advance_, end_)};
      tap_ += 2 * advance_;
      return parts_of(values, 0x1000);
    }

   private:
    uint32_t weights_, tap_, end_, advance_;
  };

  __device__ static bool is_finite(float sum) {
    return std::is_integral_v<In> || std::is_integral_v<Out> || fabsf(sum) < INFINITY;
  }

  __device__ static int in_quad() { return threadIdx.x % 4; }

  __device__ int own_input() const { return min(in_quad() * pass_.lane_spacing, pass_.last_lane); }

  __device__ static W load(uint32_t address) { return as_sum(*at_shared<In>(address)); }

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
          stage<Out, 1>(&sums[i][j], 1, [&](int) { return to_[i] + (offset + j * stride); });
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

  // One step of one fragment. Narrow types have 11 bits or fewer, and no low part.
  __device__ Parts<4> load_step(int fragment, int offset, int advance) const {
    Parts<4> step;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      step.high[i] = load(from_[2 * fragment + i % 2] + (offset + i / 2 * advance));
    return sizeof(In) == 4 ? parts_of(step.high, 0) : step;
  }

  // The small terms go first, since a tensor core truncates.
  __device__ static void add_step(float (&sums)[4], const Parts<4>& step, const Parts<2>& weights) {
    add_matrix_product(sums, step.high, weights.low);
    if (sizeof(In) == 4) add_matrix_product(sums, step.low, weights.high);
    add_matrix_product(sums, step.high, weights.high);
  }

  __device__ void multiply_group(int group, const Lane& lane, Sums& sums) const {
    const int window = min(start_of(group), pass_.last_window);
    GroupWeights weights(*this, group, window, lane);
    const int advance = pass_.advance * pass_.stride.from;
    int offset = from_lane(window * pass_.stride.from, 0);
    const int end = offset + 2 * pass_.steps * advance;
    const auto take_step = [&](bool is_first) {
      const Parts<2> parts = weights.next();
#pragma unroll
      for (int s = 0; s < kFragments; ++s) {
        float fragment[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) fragment[i] = is_first ? 0 : sums[2 * s + i / 2][i % 2];
        add_step(fragment, load_step(s, offset, advance), parts);
#pragma unroll
        for (int i = 0; i < 4; ++i) sums[2 * s + i / 2][i % 2] = fragment[i];
      }
      offset += 2 * advance;
    };
    take_step(true);
#pragma unroll 1
    while (offset < end) take_step(false);
  }

  __device__ void multiply_pairs(int first, int end, const Lane& lane, bool& finite) const {
    const int stride = pass_.stride.to, advance = pass_.advance * pass_.stride.from;
#pragma unroll 1
    for (int group = first, place = first * stride; group < end;
         group += 2 * kGroupOutputs, place += 2 * kGroupOutputs * stride) {
      const int window = min(start_of(group), pass_.last_window),
                left = end - group - 2 * in_quad();
      const Parts<2> weights[] = {GroupWeights(*this, group, window, lane).next(),
                                  GroupWeights(*this, group + kGroupOutputs, window, lane).next()};
      const int offset = from_lane(window * pass_.stride.from, 0);
#pragma unroll
      for (int s = 0; s < kFragments; ++s) {
        const Parts<4> step = load_step(s, offset, advance);
#pragma unroll
        for (int g = 0; g < 2; ++g) {
          float fragment[4] = {};
          add_step(fragment, step, weights[g]);
          if (g == 0) finite &= is_finite(fragment[0]) & is_finite(fragment[2]);
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            const int output = g * kGroupOutputs + i % 2;
            stage<Out, 1>(fragment + i, output < left,
                          [&](int) { return to_[2 * s + i / 2] + (place + output * stride); });
          }
        }
      }
    }
  }

  const BoxAxis& axis_;
  const Pass& pass_;
  uint32_t from_[kLines], to_[kLines];  // Of this lane's first input and output in a group.
};

}  // namespace jaxops::resize
