// One pixel's logits, straight from global memory. The tiles leave to this slow path the pixels
// whose logits are not finite, or too large for their arithmetic.
#pragma once

#include "kernels/head/plan.h"
#include "kernels/resize/shared/taps.cuh"

namespace jaxops::head {

constexpr float kLog2E = 1.4426950408889634f;
constexpr float kLn2 = 0.6931471805599453f;

// Past this, a log-sum-exp is rounded too coarsely to give the probabilities back.
constexpr float kLargeLogit = 1024;

// Calls visit(Type<T>). At run time, so that one kernel serves every type of logit.
template <class Visit>
__device__ inline auto with_element(Element element, Visit visit) {
  if (element == Element::kFloat32) return visit(Type<float>{});
  if (element == Element::kBfloat16) return visit(Type<__nv_bfloat16>{});
  return visit(Type<__half>{});
}

// An output's first input, and the weights of that one and the next.
struct Pair {
  int start;
  float weights[kMaxTaps];
};

__device__ inline Pair pair_of(const Taps& taps, int output) {
  const resize::Band band = resize::band_of(taps, output);
  const auto weights = resize::first_weights<float, kMaxTaps>(taps, band.entry);
  return {band.start, {weights.at[0], taps.width > 1 ? weights.at[1] : 0}};
}

__device__ inline int64_t pixel_index(const Logits& logits, int image, Extent at) {
  const int64_t step = int64_t{image} * logits.walk.taps.outputs + at.walk;
  return (step * logits.middle.taps.outputs + at.middle) * logits.across.taps.outputs + at.across;
}

__device__ inline int64_t input_offset(const Logits& logits, int image, Extent at) {
  return image * logits.batch_stride + at.walk * logits.walk.stride +
         at.middle * logits.middle.stride + at.across * logits.across.stride;
}

__device__ inline bool names_a_class(const Labels& labels, int label, int classes) {
  return (label != labels.ignore_index) & (unsigned(label) < unsigned(classes));
}

// A bit for each class from `first` on, set for the label's. Testing such bits is cheaper than
// comparing, since one instruction moves seven of them into predicates.
__device__ inline unsigned bit_of(int label, int first) {
  return __funnelshift_lc(0, 1, unsigned(label) - first);
}

// With the largest logit apart, since their sum would round the other terms away.
struct Softmax {
  float peak;
  float sum;       // Of exp(logit - peak).
  float mean_gap;  // Of peak - logit.
};

class Pixel {
 public:
  __device__ Pixel(const Logits& logits, int image, Extent at)
      : logits_(logits),
        walk_(pair_of(logits.walk.taps, at.walk)),
        middle_(pair_of(logits.middle.taps, at.middle)),
        across_(pair_of(logits.across.taps, at.across)),
        first_(input_offset(logits, image, {walk_.start, middle_.start, across_.start})) {}

  __device__ float logit(int index) const {
    float sum = 0;
#pragma unroll 1
    for (int tap = 0; tap < 8; ++tap) {
      const Extent at{tap >> 2, tap >> 1 & 1, tap & 1};
      const float weight =
          weight_of(walk_, at.walk) * weight_of(middle_, at.middle) * weight_of(across_, at.across);
      if (weight == 0) continue;
      const int64_t offset = first_ + index * logits_.class_stride + input_offset(logits_, 0, at);
      const auto load = [&](auto type) {
        using T = typename decltype(type)::type;
        return static_cast<float>(static_cast<const T*>(logits_.data)[offset]);
      };
      sum = fma(weight, with_element(logits_.element, load), sum);
    }
    return sum;
  }

  __device__ Softmax softmax() const {
    Softmax result{-INFINITY, 0, 0};
#pragma unroll 1
    for (int c = 0; c < logits_.classes; ++c) result.peak = fmaxf(result.peak, logit(c));
    const float share = 1.0f / logits_.classes;
#pragma unroll 1
    for (int c = 0; c < logits_.classes; ++c) {
      const float gap = result.peak - logit(c);
      result.sum += expf(-gap);
      result.mean_gap += gap * share;
    }
    return result;
  }

 private:
  __device__ static float weight_of(const Pair& pair, int tap) {
    return tap ? pair.weights[1] : pair.weights[0];
  }

  const Logits& logits_;
  Pair walk_, middle_, across_;
  int64_t first_;
};

}  // namespace jaxops::head
