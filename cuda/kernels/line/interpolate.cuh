// From knots to points. A thread holds the weights of a few points, and applies them to each
// repeat.
#pragma once

#include "kernels/line/tile.cuh"
#include "kernels/line/weights.cuh"

namespace jaxops::line {

template <class T, int kTaps>
__device__ inline void interpolate(const LinePlan& plan, const Tile& tile) {
  using W = Sum<T>;
  using Stored = std::conditional_t<kTaps == 1, Bits<sizeof(T)>, T>;
  constexpr int kOwn = knots_before(kTaps);
  const Filter<W> filter(plan);
  const W* const gains = reinterpret_cast<const W*>(shared_memory());
  for_targets<T>(plan, tile, kHeld, [&](int first, int channel) {
    W weights[kHeld][kTaps];
    int knots[kHeld];
    bool between[kHeld];
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const Place place = plan.grid.place_of(kTaps, tile.targets.begin + first + i * plan.abreast);
      knots[i] = place.whole - kOwn - tile.sources.begin;
      between[i] = place.rest != 0 || std::is_same_v<T, uint8_t>;
      filter.weigh(kTaps, filter.fraction(place.rest), 1, weights[i]);
    }
    if (kTaps > 1 && plan.problem.sampling.antialias) {
#pragma unroll
      for (int i = 0; i < kHeld * kTaps; ++i)
        weights[i / kTaps][i % kTaps] *= gains[knots[i / kTaps] + i % kTaps];
    }

    const char* source = tile.source + channel;
    char* target = tile.target + first * tile.pixel_bytes + channel;
    int repeats = tile.repeats;
#pragma unroll 1
    do {
      Pack<Stored, kHeld> results;
      if constexpr (kTaps == 1) {
#pragma unroll
        for (int i = 0; i < kHeld; ++i)
          results.at[i] = *reinterpret_cast<const Stored*>(source + knots[i] * tile.pixel_bytes);
      } else {
        W sums[kHeld];
#pragma unroll
        for (int i = 0; i < kHeld; ++i) {
          W values[kTaps];
#pragma unroll
          for (int k = 0; k < kTaps; ++k)
            values[k] = read<T>(source + (knots[i] + k) * tile.pixel_bytes);
          sums[i] = weights[i][kOwn] * values[kOwn];
#pragma unroll
          for (int k = 0; k < kTaps; ++k) {
            if (k != kOwn && between[i]) sums[i] = fma(weights[i][k], values[k], sums[i]);
          }
        }
        results = round_to<T, kHeld>(sums);
      }
#pragma unroll
      for (int i = 0; i < kHeld; ++i)
        *reinterpret_cast<Stored*>(target + i * plan.abreast * tile.pixel_bytes) = results.at[i];
      source += plan.source_rows.repeat_stride;
      target += plan.target_rows.repeat_stride;
    } while (--repeats > 0);
  });
}

}  // namespace jaxops::line
