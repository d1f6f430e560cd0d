// What a caller asks of the kernels of a segmentation head.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "common/device_limits.h"
#include "kernels/resize/shared/epilogue.h"
#include "kernels/resize/shared/taps.h"

namespace jaxops::head {

using resize::Element;
using resize::Taps;

constexpr int kMaxTaps = 2;
// Of any axis, so that a tile can reach past its end.
constexpr int kMaxLength = 1 << 30;
// The argmax counts them in a float.
constexpr int kMaxClasses = 1 << 24;
// Along the walk, of the logits and the pixels, so that offsets within a tile fit 32 bits.
constexpr int kMaxStride = 1 << 27;

struct Axis {
  Taps taps = Taps::identity(1);
  Taps transposed = Taps::identity(1);
  int64_t stride = 0;
};

// The small logits, with strides in elements. Arrays of pixels are dense: [batch, walk, middle,
// across]. Only a volume has a middle axis, and a batch of lines is one image.
struct Logits {
  const void* data;
  Element element;
  int element_bytes;
  int64_t batch, batch_stride;
  int classes;
  int64_t class_stride;
  Axis walk, middle, across;
};

struct Labels {
  const int32_t* data;
  bool ignores;
  int32_t ignore_index;  // Negative unless `ignores`.
  float smoothing;
};

struct LossProblem {
  Logits logits;
  Labels labels;
  float* loss;
  float* log_sum_exp;  // Optional. The largest float where the label names no class.
};

struct GradientProblem {
  Logits logits;
  Labels labels;
  const float* log_sum_exp;
  const float* cotangent;
  void* gradient;  // Laid out as the logits are.
};

struct ArgmaxProblem {
  Logits logits;
  int32_t* classes;
};

// Each returns cudaErrorInvalidValue if no tile can hold the taps.
cudaError_t run(const LossProblem& problem, const DeviceLimits& device, cudaStream_t stream);
cudaError_t run(const GradientProblem& problem, const DeviceLimits& device, cudaStream_t stream);
cudaError_t run(const ArgmaxProblem& problem, const DeviceLimits& device, cudaStream_t stream);

}  // namespace jaxops::head
