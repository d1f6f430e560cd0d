#pragma once

#include "kernels/resize/downsample/strip.cuh"
#include "kernels/resize/shared/epilogue.cuh"

namespace jaxops::resize {

// Finished rows in shared memory. Each run of 32 units has its rows together, so that they are a
// constant apart, and the runs are skewed against bank conflicts.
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
  __device__ RowBatch(const DownsamplePlan& plan, const Strip& strip, int64_t origin)
      : plan_(plan) {
    const Geometry& g = plan.geometry;
    const Taps& taps = g.across.taps;
    const int pitch = plan.channel_items.value();
    const int per_item = kVectors ? N : 1;
    const int last = plan.layer_items.value() * (N / per_item) - 1 - (taps.width - 1) * pitch;
    // Planes are stored in ascending order, so no target is negative.
    const int64_t first_plane = plane_offsets(g, strip.first_plane).output;
    output_ = static_cast<char*>(g.output) +
              (origin + first_plane +
               (strip.first_pixel * g.across.output_stride + strip.first_channel)) *
                  g.epilogue.element_bytes;
#pragma unroll 1
    for (int i = threadIdx.x; i < plan.row_items.value(); i += blockDim.x) {
      const auto [line_pixel, channel] = plan.channel_items.divide(i);
      const auto [line, pixel] = plan.pixels.divide(line_pixel);
      const auto [plane, layer] = plan.layers.divide(line);
      items()[i].place = -1;
      if (plane >= strip.planes || layer >= strip.layers || pixel >= strip.pixels ||
          channel * per_item >= strip.channels)
        continue;
      const Band band = band_of(taps, strip.first_pixel + pixel);
      const int position = (line * plan.line_pitch.value() + strip.extra) / per_item +
                           (band.start - strip.first_input) * pitch + channel;
      const int line_step = plane_offsets(g, strip.first_plane + plane).output - first_plane +
                            layer * g.depth.output_stride;
      // `last` matters only to a table that breaks its own description.
      items()[i] = {
          static_cast<int>(place_of(max(0, min(position, last)))), band.entry,
          line_step + pixel * static_cast<int>(g.across.output_stride) + channel * per_item};
    }
  }

  __device__ uint32_t address_of(int vector) const {
    return at(place_of(kVectors ? vector : vector * N));
  }

  __device__ static void put(uint32_t address, int row, const W* values) {
    Unit* const units = at_shared<Unit>(address) + row * kUnitsPerItem * kWarp;
#pragma unroll
    for (int i = 0; i < N; i += kPerUnit) {
      Unit unit;
#pragma unroll
      for (int e = 0; e < kPerUnit; ++e) unit.at[e] = values[i + e];
      units[kVectors ? i / kPerUnit * kWarp : i] = unit;
    }
  }

  // Reduces the first `rows` rows across, and writes them after those already written.
  __device__ void flush(int rows) {
    const Epilogue& epilogue = plan_.geometry.epilogue;
    const int64_t row_bytes = plan_.geometry.walk.output_stride * epilogue.element_bytes;
    const int count = plan_.row_items.value() * (kVectors ? rows : 1);
#pragma unroll 1
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
      const auto [row, index] = kVectors ? plan_.row_items.divide(i) : QuotientRemainder{0, i};
      const Item item = items()[index];
      if (item.place < 0) continue;
      if constexpr (kVectors) {
        W sums[N] = {};
        reduce<kUnitsPerItem>(item, row * kUnitsPerItem, sums);
        with_writer<T>(epilogue, [&](auto writer) {
          writer.template store<N>(writer.advanced(output_, item.target) + row * row_bytes, sums);
        });
      } else {
        W sums[kBatchRows] = {};
        reduce<kBatchRows>(item, 0, sums);
        with_writer<T>(epilogue, [&](auto writer) {
          char* target = writer.advanced(output_, item.target);
#pragma unroll
          for (int r = 0; r < kBatchRows; ++r, target += row_bytes) {
            if (r < rows) writer.template store<1>(target, sums + r);
          }
        });
      }
    }
    output_ += kBatchRows * row_bytes;
  }

 private:
  __device__ Item* items() const {
    return reinterpret_cast<Item*>(shared_memory() + plan_.items_offset);
  }

  __device__ uint32_t run_gap() const {
    return ((kBatchRows * kUnitsPerItem - 1) * kWarp + (kVectors ? 0 : plan_.skew)) * sizeof(Unit);
  }

  // A place counts the bytes of one row from address 0, as if the runs began there.
  __device__ uint32_t place_of(int position) const {
    const int runs_before =
        plan_.batch_run_bytes.divide(shared_address(plan_.batch_offset)).quotient;
    return ((runs_before + 1) * kWarp + position) * sizeof(Unit);
  }

  __device__ uint32_t at(uint32_t place) const {
    return place + place / (kWarp * uint32_t{sizeof(Unit)}) * run_gap();
  }

  // Sums kUnits units of a run, from `first` on, over the item's taps in order.
  template <int kUnits>
  __device__ void reduce(const Item& item, int first, W* sums) const {
    const Taps& taps = plan_.geometry.across.taps;
    const int pitch = plan_.channel_items.value() * sizeof(Unit);
    const auto add = [&](W weight, int place, bool skip_zero) {
      if (skip_zero && weight == 0) return;
      const Unit* const units = at_shared<Unit>(at(place)) + first * kWarp;
#pragma unroll
      for (int u = 0; u < kUnits; ++u) {
        const Unit unit = units[u * kWarp];
#pragma unroll
        for (int e = 0; e < kPerUnit; ++e)
          sums[u * kPerUnit + e] = fma(weight, unit.at[e], sums[u * kPerUnit + e]);
      }
    };
    int place = item.place;
    for_taps<W>(taps, item.entry, [&](W weight) {
      add(weight, place, false);
      place += pitch;
    });

    if (!needs_second_sum<T, kUnits * kPerUnit>(sums)) return;
#pragma unroll
    for (int i = 0; i < kUnits * kPerUnit; ++i) sums[i] = 0;
#pragma unroll 1
    for (int k = 0; k < taps.width; ++k)
      add(weight_of<W>(taps, item.entry, k), item.place + k * pitch, true);
  }

  const DownsamplePlan& plan_;
  char* output_;
};

}  // namespace jaxops::resize
