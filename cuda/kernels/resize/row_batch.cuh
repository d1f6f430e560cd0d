#pragma once

#include "kernels/resize/strip.cuh"

namespace jaxops::resize {

// Finished rows in shared memory. Each run of 32 units has its rows together, so that they are a
// constant apart. Runs of single sums are also skewed by one, against bank conflicts.
template <class T, Access kAccess>
class RowBatch {
  using W = Sum<T>;
  static constexpr int N = kVectorBytes / sizeof(T);
  static constexpr bool kVectors = kAccess == Access::kChannels;
  static constexpr int kPerUnit = kVectors ? kVectorBytes / sizeof(W) : 1;
  static constexpr int kUnitsPerItem = kVectors ? N / kPerUnit : 1;
  using Unit = Pack<W, kPerUnit>;

 public:
  // Works out the items once; a barrier must follow.
  __device__ RowBatch(const ShrinkPlan& plan, const Strip& strip, int64_t origin) : plan_(plan) {
    const Geometry& g = plan.geometry;
    const Taps& taps = g.across.taps;
    const int channels = static_cast<int>(g.channels), pitch = plan.channel_items.value();
    const int per_item = kVectors ? N : 1;
    const int last = blockDim.x * (N / per_item) - 1 - (taps.width - 1) * pitch;
    // Planes are stored in ascending order, so no target is negative.
    const int64_t first_plane = plane_offsets(g, strip.first_plane).output;
    output_ = static_cast<T*>(g.output) + origin + first_plane +
              (strip.first_pixel * channels + strip.first_channel);
#pragma unroll 1
    for (int i = threadIdx.x; i < plan.row_items.value(); i += blockDim.x) {
      const auto [plane_pixel, channel] = plan.channel_items.divide(i);
      const auto [plane, pixel] = plan.pixels.divide(plane_pixel);
      items()[i].position = -1;
      if (plane >= strip.planes || pixel >= strip.pixels || channel * per_item >= strip.channels)
        continue;
      const Band band = band_of(taps, strip.first_pixel + pixel);
      const int position = (plane * plan.plane_pitch.value() + strip.lead) / per_item +
                           (band.start - strip.first_input) * pitch + channel;
      const int plane_step = plane_offsets(g, strip.first_plane + plane).output - first_plane;
      // `last` matters only to a table that breaks its own description.
      items()[i] = {min(position, last), band.entry,
                    plane_step + pixel * channels + channel * per_item};
    }
  }

  __device__ void put(int row, const W* values) const {
#pragma unroll
    for (int i = 0; i < N; i += kPerUnit) {
      Unit unit;
#pragma unroll
      for (int e = 0; e < kPerUnit; ++e) unit.at[e] = values[i + e];
      if constexpr (kVectors) {
        at(threadIdx.x)[(row * kUnitsPerItem + i / kPerUnit) * kWarp] = unit;
      } else {
        at(threadIdx.x * N)[row * kWarp + i] = unit;
      }
    }
  }

  // Reduces the first `rows` rows across, and writes them after those already written.
  __device__ void flush(int rows) {
    const int64_t row_stride = plan_.geometry.walk.output_stride;
    const int count = plan_.row_items.value() * (kVectors ? rows : 1);
#pragma unroll 1
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
      const auto [row, index] = kVectors ? plan_.row_items.divide(i) : QuotientRemainder{0, i};
      const Item item = items()[index];
      if (item.position < 0) continue;
      if constexpr (kVectors) {
        W sums[N] = {};
        reduce<kUnitsPerItem>(item, row * kUnitsPerItem, sums);
        store_pack(element_at(output_, item.target) + row * row_stride, narrow<T, N>(sums));
      } else {
        W sums[kBatchRows] = {};
        reduce<kBatchRows>(item, 0, sums);
        T* target = element_at(output_, item.target);
#pragma unroll
        for (int r = 0; r < kBatchRows; ++r, target += row_stride) {
          if (r < rows) store_pack(target, narrow<T, 1>(sums + r));
        }
      }
    }
    output_ += kBatchRows * row_stride;
  }

 private:
  __device__ Item* items() const {
    return reinterpret_cast<Item*>(shared_memory() + plan_.items_offset);
  }

  __device__ Unit* at(unsigned position) const {
    constexpr int kRunGap = (kBatchRows * kUnitsPerItem - 1) * kWarp + !kVectors;
    const unsigned bytes = position * sizeof(Unit) + position / kWarp * (kRunGap * sizeof(Unit));
    return reinterpret_cast<Unit*>(shared_memory() + plan_.batch_offset + bytes);
  }

  // Sums kUnits units of a run, from `first` on, over the item's taps in order.
  template <int kUnits>
  __device__ void reduce(const Item& item, int first, W* sums) const {
    const Taps& taps = plan_.geometry.across.taps;
    const int pitch = plan_.channel_items.value();
    const auto add = [&](W weight, int position, bool skip_zero) {
      if (skip_zero && weight == 0) return;
      const Unit* const units = at(position) + first * kWarp;
#pragma unroll
      for (int u = 0; u < kUnits; ++u) {
        const Unit unit = units[u * kWarp];
#pragma unroll
        for (int e = 0; e < kPerUnit; ++e)
          sums[u * kPerUnit + e] = fma(weight, unit.at[e], sums[u * kPerUnit + e]);
      }
    };
    auto weights = bit_cast<Pack<W, kTapGroup>>(first_weights<W, kTapGroup>(taps, item.entry));
    const W* address = static_cast<const W*>(taps.weights) + item.entry * kTapGroup;
    int left = taps.width, position = item.position;
#pragma unroll(sizeof(T) == 1 ? 2 : 1)
    for (; left >= kTapGroup; left -= kTapGroup, position += kTapGroup * pitch) {
      // Weights are loaded a turn ahead: they come from L2 as often as from L1.
      const Pack<W, kTapGroup> current = weights;
      address += taps.stored * kTapGroup;
      if (left > kTapGroup) weights = load_pack<kTapGroup>(address);
#pragma unroll
      for (int k = 0; k < kTapGroup; ++k) add(current.at[k], position + k * pitch, false);
    }
#pragma unroll
    for (int k = 0; k < kTapGroup - 1; ++k) {
      if (k < left) add(weights.at[k], position + k * pitch, false);
    }

    if (!needs_second_sum<T, kUnits * kPerUnit>(sums)) return;
#pragma unroll
    for (int i = 0; i < kUnits * kPerUnit; ++i) sums[i] = 0;
#pragma unroll 1
    for (int k = 0; k < taps.width; ++k)
      add(weight_of<W>(taps, item.entry, k), item.position + k * pitch, true);
  }

  const ShrinkPlan& plan_;
  T* output_;
};

}  // namespace jaxops::resize
