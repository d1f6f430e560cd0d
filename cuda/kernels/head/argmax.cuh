// The first class with the largest logit, for each pixel.
#pragma once

#include "kernels/head/walk.cuh"

namespace jaxops::head {

struct ArgmaxPlan : ArgmaxProblem {
  Tiling tiling;
};

// A NaN counts as the largest.
__device__ inline int slow_argmax(const Pixel& pixel, int classes) {
  float peak = -INFINITY;
  int winner = 0;
#pragma unroll 1
  for (int c = 0; c < classes && peak == peak; ++c) {
    const float logit = pixel.logit(c);
    if (!(logit <= peak)) peak = logit, winner = c;
  }
  return winner;
}

template <int kCorners>
__device__ inline void argmax_of_walk(const ArgmaxPlan& plan,
                                      const Walk<kCorners, kArgmaxBundle<kCorners>>& walk) {
  float peaks[kSteps], winners[kSteps];
#pragma unroll
  for (int s = 0; s < kSteps; ++s) peaks[s] = kTainted, winners[s] = -1;
  const bool irregular = walk.for_chunks([&](int chunk, int count) {
    walk.for_groups(count, [&](int s, int group, const auto& logits) {
      float index = chunk + group;
#pragma unroll
      for (const float logit : logits) {
        // Comparisons and selections share one half-rate unit. A multiply-add does not use it.
        if (logit > peaks[s]) winners[s] = fma(winners[s], 0.0f, index);
        peaks[s] = fmaxf(peaks[s], logit);
        ++index;
      }
    });
  });

  int undecided = irregular ? -1 : 0;
  int32_t* target = walk.first_in(plan.classes);
#pragma unroll
  for (int s = 0; s < kSteps; ++s, target = pinned(target + walk.stride())) {
    const int winner = winners[s];
    if (s < walk.owned()) *target = winner, undecided |= winner;
  }
#pragma unroll 1
  for (int s = 0; undecided < 0 && s < walk.owned(); ++s) {
    int32_t& winner = walk.first_in(plan.classes)[s * walk.stride()];
    if (irregular || winner < 0) winner = slow_argmax(walk.pixel(s), plan.logits.classes);
  }
}

template <int kCorners>
__global__ void __launch_bounds__(kForwardThreads, kForwardBlocks)
    argmax(const __grid_constant__ ArgmaxPlan plan) {
  for (Walk<kCorners, kArgmaxBundle<kCorners>> walk(plan.logits, plan.tiling, 1); walk.next();)
    argmax_of_walk(plan, walk);
}

}  // namespace jaxops::head
