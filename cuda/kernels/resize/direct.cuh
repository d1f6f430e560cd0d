// One thread an output element, with 64-bit indices: for whatever the tiled kernels decline.
#pragma once

#include "kernels/resize/lookup.cuh"

namespace jaxops::resize {

constexpr int kDirectThreads = 256;

struct DirectPlan {
  Geometry geometry;
  int64_t size;
};

template <class T, bool kMovesBits>
__global__ void __launch_bounds__(kDirectThreads) direct(const DirectPlan plan) {
  const Geometry& g = plan.geometry;
  const int64_t grid = int64_t{gridDim.x} * blockDim.x;
  for (int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; index < plan.size;
       index += grid) {
    int64_t rest = index / g.channels;
    const T* input = static_cast<const T*>(g.input) + index % g.channels;
    T* output = static_cast<T*>(g.output) + index % g.channels;
    const auto enter = [&](const Axis& axis) {
      const int at = rest % axis.taps.outputs;
      const Band band = band_of(axis.taps, at);
      rest /= axis.taps.outputs;
      input += band.start * axis.input_stride;
      output += at * axis.output_stride;
      return band.entry;
    };
    [[maybe_unused]] const int across = enter(g.across), walk = enter(g.walk),
                               depth = enter(g.depth);
#pragma unroll
    for (int i = 0; i < kMaxAxes; ++i) {
      const PlaneAxis& axis = g.plane_axes[i];
      input += rest % axis.size * axis.input_stride;
      output += rest % axis.size * axis.output_stride;
      rest /= axis.size;
    }

    if constexpr (kMovesBits) {
      *output = *input;
    } else {
      using W = Sum<T>;
      const auto sum_along = [](const Axis& axis, int entry, W gain, const T* first, auto term) {
        W sum = 0;
#pragma unroll 1
        for (int k = 0; k < axis.taps.width; ++k) {
          const W value = term(first + k * axis.input_stride);
          add_tap<1>(&sum, gain * weight_of<W>(axis.taps, entry, k), &value);
        }
        return sum;
      };
      const W sum = sum_along(g.depth, depth, 1, input, [&](const T* slice) {
        return sum_along(g.walk, walk, 1, slice, [&](const T* row) {
          return sum_along(g.across, across, kWidenGain<T>, row, [](const T* element) {
            W value;
            widen(load_pack<1>(element), &value);
            return value;
          });
        });
      });
      store_pack(output, narrow<T, 1>(&sum));
    }
  }
}

}  // namespace jaxops::resize
