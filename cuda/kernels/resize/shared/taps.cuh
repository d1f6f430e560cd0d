// Reading tables and locating planes on the device.
#pragma once

#include "kernels/resize/shared/geometry.h"
#include "kernels/resize/shared/sums.cuh"

namespace jaxops::resize {

// The start is clamped because the host cannot inspect a table that lives on the device.
__device__ inline Band band_of(const Taps& taps, int output) {
  if (!taps.starts) return {output, 0};
  int skipped = 0;
  if (taps.folds && output > taps.head)
    skipped = min(taps.period.divide(output - taps.head).quotient, taps.folds);
  const int entry = output - skipped * taps.period.value();
  const int start = __ldg(taps.starts + entry) + skipped * taps.step;
  return {max(0, min(start, taps.inputs - taps.width)), entry};
}

template <class W>
__device__ inline W weight_of(const Taps& taps, int entry, unsigned tap) {
  if (!taps.weights) return 1;
  const int index = (tap / kTapGroup * taps.stored + entry) * kTapGroup + tap % kTapGroup;
  return __ldg(static_cast<const W*>(taps.weights) + index);
}

template <class W, int kTaps>
struct Weights {
  W at[kTaps];
};

template <class W, int kTaps>
__device__ inline Weights<W, kTaps> first_weights(const Taps& taps, int entry) {
  if (!taps.weights) return {1};
  const W* const address = static_cast<const W*>(taps.weights) + entry * kTapGroup;
  if constexpr (kTaps <= kTapGroup) {
    return bit_cast<Weights<W, kTaps>>(load_pack<kTaps>(address));
  } else {
    Weights<W, kTaps> weights{};
#pragma unroll
    for (int k = 0; k < kTaps; k += 2) {
      if (k >= taps.width) break;
      const auto pair = load_pack<2>(address + (k - k % kTapGroup) * taps.stored + k % kTapGroup);
      weights.at[k] = pair.at[0];
      weights.at[k + 1] = pair.at[1];
    }
    return weights;
  }
}

// Calls visit(weight) for each tap in order.
template <class W, class Visit>
__device__ inline void for_taps(const Taps& taps, int entry, Visit visit) {
  auto weights = bit_cast<Pack<W, kTapGroup>>(first_weights<W, kTapGroup>(taps, entry));
  const W* address = static_cast<const W*>(taps.weights) + entry * kTapGroup;
  int done = 0;
#pragma unroll 1
  for (; done + kTapGroup <= taps.width; done += kTapGroup) {
    // Weights are loaded a turn ahead: they come from L2 as often as from L1.
    const Pack<W, kTapGroup> current = weights;
    address += taps.stored * kTapGroup;
    if (done + kTapGroup < taps.width) weights = load_pack<kTapGroup>(address);
#pragma unroll
    for (int k = 0; k < kTapGroup; ++k) visit(current.at[k]);
  }
#pragma unroll
  for (int k = 0; k < kTapGroup - 1; ++k) {
    if (done + k < taps.width) visit(weights.at[k]);
  }
}

struct PlaneOffsets {
  int64_t input;
  int64_t output;
};

__device__ inline PlaneOffsets plane_offsets(const Geometry& g, int plane) {
  PlaneOffsets offsets{0, 0};
#pragma unroll
  for (int i = 0; i < kMaxAxes; ++i) {
    const PlaneAxis& axis = g.plane_axes[i];
    const bool last = i + 1 >= g.plane_axis_count;
    const QuotientRemainder split = last ? QuotientRemainder{0, plane} : axis.divisor.divide(plane);
    offsets.input += split.remainder * axis.input_stride;
    offsets.output += split.remainder * axis.output_stride;
    if (last) break;
    plane = split.quotient;
  }
  return offsets;
}

}  // namespace jaxops::resize
