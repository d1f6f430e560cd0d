#pragma once

#include "kernels/resize/downsample/row_batch.cuh"

namespace jaxops::resize {

// The finished rows of a layered strip, before they are reduced in depth.
template <class T>
class Layers {
  using W = Sum<T>;
  static constexpr int N = kVectorBytes / sizeof(T);
  static constexpr int kPerUnit = kVectorBytes / sizeof(W), kUnits = N / kPerUnit;
  using Unit = Pack<W, kPerUnit>;

 public:
  // Works out the items once; a barrier must follow.
  __device__ static void list_items(const DownsamplePlan& plan, const Strip& strip) {
    if (threadIdx.x >= plan.layer_items.value()) return;
    const Taps& taps = plan.geometry.depth.taps;
    const auto [line, in_line] = plan.line_pitch.divide(threadIdx.x * N);
    const auto [plane, layer] = plan.layers.divide(line);
    const Band band = band_of(taps, strip.first_layer + min(layer, strip.layers - 1));
    // The clamp matters only to a table that breaks its own description.
    const int tap =
        max(0, min(band.start - strip.depth.start, plan.input_layers.value() - taps.width));
    const int first = (plane * plan.input_layers.value() + tap) * plan.line_pitch.value() + in_line;
    items(plan)[threadIdx.x] = {first / N, band.entry};
  }

  __device__ static void put(const DownsamplePlan& plan, int row, const W* values) {
#pragma unroll
    for (int u = 0; u < kUnits; ++u) {
      Unit unit;
#pragma unroll
      for (int e = 0; e < kPerUnit; ++e) unit.at[e] = values[u * kPerUnit + e];
      at(plan, row, threadIdx.x)[u * blockDim.x] = unit;
    }
  }

  template <Access kAccess>
  __device__ static void reduce(const DownsamplePlan& plan, int rows,
                                const RowBatch<T, kAccess>& batch) {
    const Taps& taps = plan.geometry.depth.taps;
    const int pitch = plan.line_pitch.value() / N;
#pragma unroll 1
    for (int i = threadIdx.x; i < rows * plan.layer_items.value(); i += blockDim.x) {
      const auto [row, index] = plan.layer_items.divide(i);
      const Band item = items(plan)[index];
      const Unit* tap = at(plan, row, item.start);
      W sums[N] = {};
      for_taps<W>(taps, item.entry, [&](W weight) {
#pragma unroll
        for (int u = 0; u < kUnits; ++u) {
          const Unit unit = tap[u * blockDim.x];
          add_tap<T, kPerUnit>(sums + u * kPerUnit, weight, unit.at);
        }
        tap += pitch;
      });
      batch.put(batch.address_of(index), row, sums);
    }
  }

 private:
  __device__ static Band* items(const DownsamplePlan& plan) {
    return reinterpret_cast<Band*>(shared_memory() + plan.layer_items_offset);
  }

  __device__ static Unit* at(const DownsamplePlan& plan, int row, int thread) {
    return reinterpret_cast<Unit*>(shared_memory() + plan.layers_offset) +
           (row * kUnits * blockDim.x + thread);
  }
};

}  // namespace jaxops::resize
