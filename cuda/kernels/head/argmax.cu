// The first class with the largest logit, for each pixel.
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
__global__ void __launch_bounds__(kForwardThreads, kForwardBlocks)
    argmax(const __grid_constant__ ArgmaxPlan plan) {
  const Walk<kCorners> walk(plan.logits, plan.tiling, 1);
  float peaks[kSteps];
  int winners[kSteps];
#pragma unroll
  for (int s = 0; s < kSteps; ++s) peaks[s] = kTainted, winners[s] = -1;
  const bool irregular = walk.for_chunks([&](int chunk, int count) {
    walk.for_groups(count, [&](int s, int group, const auto& logits) {
      int index = chunk + group;
#pragma unroll
      for (const float logit : logits) {
        if (logit > peaks[s]) peaks[s] = logit, winners[s] = index;
        ++index;
      }
    });
  });

  const auto classes = walk.column_in(plan.classes);
  unsigned undecided = irregular ? ~0u : 0;
#pragma unroll
  for (int s = 0; s < kSteps; ++s) {
    if (s < walk.owned()) classes(s) = winners[s];
    undecided |= unsigned{winners[s] < 0} << s;
  }
#pragma unroll 1
  for (int s = 0; undecided && s < walk.owned(); ++s, undecided >>= 1) {
    if (undecided & 1) classes(s) = slow_argmax(walk.pixel(s), plan.logits.classes);
  }
}

cudaError_t run(const ArgmaxProblem& problem, cudaStream_t stream) {
  DeviceLimits device;
  if (cudaError_t error = query_device(&device)) return error;
  const auto tiling = plan_forward(problem.logits, device, false);
  if (!tiling) return cudaErrorInvalidValue;
  return with_constant<2, 4>(corners_of(problem.logits), [&](auto corners) {
    return launch(argmax<corners()>, tiling->shape, stream, ArgmaxPlan{problem, *tiling});
  });
}

}  // namespace jaxops::head
