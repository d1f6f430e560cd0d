// The cross entropy of each pixel. Logits are scaled to base 2, so that a class costs a pixel two
// multiply-adds, one exponential and one addition.
//
// Most logits can be exponentiated as they are, which spares the search for their maximum. A tile
// with a sum that leaves the range sums again, with a running maximum.
#include <cfloat>

#include "kernels/head/walk.cuh"

namespace jaxops::head {

struct LossPlan : LossProblem {
  ForwardTiling tiling;
};

// A sum of exponentials in this range has neither overflowed nor lost a term that counts.
constexpr float kLeastSum = 0x1p-90f, kGreatestSum = 0x1p120f;

struct Loss {
  float value, log_sum_exp;
};

// The logit of a pixel's label; with smoothing, mixed with the mean of all.
__device__ inline float& target_of(const LossPlan& plan, int s) {
  return in_shared<float>(plan.tiling.pixels_at)[s * blockDim.x + threadIdx.x];
}

// In base 2. `sum` is of the exponentials of the logits less `shift`.
__device__ inline Loss loss_of(float sum, float shift, float target) {
  // A confident pixel's loss is small. As the log of a ratio, it keeps its digits and its sign.
  const float gap = shift - target, own = fast_exp2(-gap);
  const bool confident = sum < 2 * own;
  const float log = fast_log2(confident ? fma(sum - own, fast_reciprocal(own), 1.0f) : sum);
  return {(confident ? log : log + gap) * kLn2, (log + (confident ? target : shift)) * kLn2};
}

__device__ inline Loss slow_loss(const Pixel& pixel, int label, float smoothing) {
  const Softmax softmax = pixel.softmax();
  float gap = softmax.peak - pixel.logit(label);
  if (smoothing) gap = (1 - smoothing) * gap + smoothing * softmax.mean_gap;
  return {gap + logf(softmax.sum), softmax.peak + logf(softmax.sum)};
}

__device__ inline void store(const LossPlan& plan, int64_t pixel, Loss loss) {
  plan.loss[pixel] = loss.value;
  if (plan.log_sum_exp) plan.log_sum_exp[pixel] = loss.log_sum_exp;
}

// Puts the mean of each staged input's classes after them.
__device__ inline void append_means(const Stage& stage, int count) {
#pragma unroll 1
  for (int i = threadIdx.x; i < stage.inputs.walk * stage.area.value(); i += blockDim.x) {
    float* const values = in_shared<float>(stage.values_at) + i * stage.pitch;
    float sum = 0;
#pragma unroll 1
    for (int c = 0; c < count; c += kQuad) {
      const Quad quad = *reinterpret_cast<const Quad*>(values + c);
#pragma unroll
      for (int k = 0; k < kQuad; ++k) sum += c + k < count ? quad.at[k] : 0;
    }
    values[stage.classes] = sum * fast_reciprocal(count);
  }
  __syncthreads();
}

// Adds a chunk's share to the target of each pixel.
template <int kCorners>
__device__ inline void add_targets(const LossPlan& plan, const Walk<kCorners>& walk,
                                   const int (&labels)[kSteps], int chunk, int count) {
  const float smoothing = plan.labels.smoothing;
  const auto add = [&](int s, int index, float share) {
    float logit[1];
    walk.read(s, index, logit);
    target_of(plan, s) += share * logit[0];
  };
#pragma unroll
  for (int s = 0; s < kSteps; ++s) {
    const unsigned index = unsigned(labels[s]) - chunk;
    if (index < unsigned(count)) add(s, index, 1 - smoothing);
  }
  if (!smoothing) return;
  append_means(plan.tiling.stage, count);
  const float share = smoothing * count * fast_reciprocal(plan.logits.classes);
#pragma unroll 1
  for (int s = 0; s < kSteps; ++s) add(s, plan.tiling.stage.classes, share);
}

// For the steps whose bits are set. The whole block must call it.
template <int kCorners>
__device__ inline void sum_again(const LossPlan& plan, const Walk<kCorners>& walk, unsigned steps) {
  float peaks[kSteps], sums[kSteps];
  const bool irregular = walk.for_chunks([&](int chunk, int count) {
#pragma unroll 1
    for (int s = 0; steps >> s; ++s) {
      float peak = chunk ? peaks[s] : kTainted, sum = chunk ? sums[s] : 0;
#pragma unroll 1
      for (int c = 0; c < count; c += kQuad) {
        float logits[kQuad];
        walk.read(s, c, logits);
        const float before = peak;
#pragma unroll
        for (const float logit : logits) peak = fmaxf(peak, logit);
        sum *= fast_exp2(before - peak);
#pragma unroll
        for (const float logit : logits) sum += fast_exp2(logit - peak);
      }
      peaks[s] = peak, sums[s] = sum;
    }
  });
#pragma unroll 1
  for (int s = 0; steps >> s; ++s) {
    if (!(steps >> s & 1)) continue;
    const int64_t pixel = walk.first_pixel() + s * walk.pixel_stride();
    Loss loss = loss_of(sums[s], peaks[s], target_of(plan, s));
    if (irregular || !(fabsf(loss.log_sum_exp) < kLargeLogit && target_of(plan, s) > kTainted))
      loss = slow_loss(walk.pixel(s), plan.labels.data[pixel], plan.labels.smoothing);
    store(plan, pixel, loss);
  }
}

template <int kCorners>
__global__ void __launch_bounds__(kForwardThreads, kForwardBlocks)
    cross_entropy(const __grid_constant__ LossPlan plan) {
  const Walk<kCorners> walk(plan.logits, plan.tiling, kLog2E);
  const int64_t first = walk.first_pixel(), stride = walk.pixel_stride();
  int labels[kSteps];
  float sums[kSteps];
#pragma unroll
  for (int s = 0; s < kSteps; ++s) {
    labels[s] = s < walk.owned() ? __ldg(plan.labels.data + first + s * stride) : -1;
    sums[s] = target_of(plan, s) = 0;
  }
  const bool irregular = walk.for_chunks([&](int chunk, int count) {
    walk.for_groups(count, [&](int s, int, const auto& logits) {
#pragma unroll
      for (const float logit : logits) sums[s] += fast_exp2(logit);
    });
    add_targets(plan, walk, labels, chunk, count);
  });

  unsigned unfinished = 0;
#pragma unroll
  for (int s = 0; s < kSteps; ++s) {
    const float target = target_of(plan, s);
    Loss loss = loss_of(sums[s], 0, target);
    if (!names_a_class(plan.labels, labels[s], plan.logits.classes)) {
      loss = {labels[s] == plan.labels.ignore_index ? 0 : NAN, FLT_MAX};
    } else if (irregular || !(sums[s] > kLeastSum && sums[s] < kGreatestSum && target > kTainted)) {
      unfinished |= 1u << s;
    }
    if (s < walk.owned()) store(plan, first + s * stride, loss);
  }
  if (__syncthreads_or(unfinished)) sum_again(plan, walk, unfinished);
}

cudaError_t run(const LossProblem& problem, cudaStream_t stream) {
  const auto tiling = plan_forward(problem.logits, 1);
  if (!tiling) return cudaErrorInvalidValue;
  return with_constant<2, 4>(corners_of(problem.logits), [&](auto corners) {
    return launch(cross_entropy<corners()>, tiling->shape, stream, LossPlan{problem, *tiling});
  });
}

}  // namespace jaxops::head
