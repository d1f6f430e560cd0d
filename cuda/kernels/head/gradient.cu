// The gradient of the cross entropy. A block owns a tile of the small logits, for a chunk of the
// classes, and recomputes the probabilities of every pixel that they feed. Each thread sums its
// column's share of a few layers, and the block gathers the columns with the transposed weights.
#include "kernels/head/stage.cuh"

namespace jaxops::head {

struct GradientPlan : GradientProblem {
  GradientTiling tiling;
  float label_share, class_share;  // Of the smoothed label.
};

// A block's part of the problem.
struct Region {
  Tile tile;
  Extent owned;  // Inputs whose gradient it writes, from tile.first on.
  Extent first_pixel, first_input;
  int first_class, classes, steps;
};

__device__ inline Region region_of(const GradientPlan& plan) {
  const Logits& logits = plan.logits;
  const GradientTiling& t = plan.tiling;
  const Tile tile = tile_of(t);
  const Extent pixel{resize::band_of(logits.walk.transposed, tile.first.walk).start,
                     first_input(logits.middle.transposed, tile.first.middle, t.pixels.middle),
                     first_input(logits.across.transposed, tile.first.across, t.pixels.across)};
  const int first_class = tile.chunk * t.stage.classes;
  return {tile,
          {min(t.tile.walk, logits.walk.taps.inputs - tile.first.walk),
           min(t.tile.middle, logits.middle.taps.inputs - tile.first.middle),
           min(t.tile.across, logits.across.taps.inputs - tile.first.across)},
          pixel,
          {min(tile.first.walk, resize::band_of(logits.walk.taps, pixel.walk).start),
           first_input(logits.middle.taps, pixel.middle, t.stage.inputs.middle),
           first_input(logits.across.taps, pixel.across, t.stage.inputs.across)},
          first_class,
          min(t.stage.classes, logits.classes - first_class),
          min(t.pixels.walk, logits.walk.taps.outputs - pixel.walk)};
}

__device__ inline void list_steps(const GradientPlan& plan, const Region& region) {
  const Taps& taps = plan.logits.walk.taps;
  const int count = region.steps, stride = pixel_index(plan.logits, 0, {1, 0, 0});
#pragma unroll 1
  for (int s = threadIdx.x; s <= count; s += blockDim.x) {
    const Pair pair = pair_of(taps, region.first_pixel.walk + min(s, count - 1));
    // One more step, which no layer reaches, ends the walk.
    in_shared<GradientStep>(0)[s] = {{pair.weights[0], pair.weights[1]},
                                     s < count ? pair.start : INT_MAX,
                                     s + 1 < count ? stride : 0};
  }
}

// The weights with which `count` inputs gather their pixels, as [tap][input].
__device__ inline void list_weights(const Taps& transposed, int first, int count, float* weights) {
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < count * transposed.width; i += blockDim.x) {
    const int entry = resize::band_of(transposed, first + i % count).entry;
    weights[i] = resize::weight_of<float>(transposed, entry, i / count);
  }
}

__device__ inline void list_owned(const GradientPlan& plan, const Region& region) {
  const GradientTiling& t = plan.tiling;
  const Extent first = region.tile.first, owned = region.owned;
  const Taps &middle = plan.logits.middle.transposed, &across = plan.logits.across.transposed;
  list_weights(middle, first.middle, owned.middle, in_shared<float>(t.middle_weights_at));
  list_weights(across, first.across, owned.across, in_shared<float>(t.across_weights_at));
#pragma unroll 1
  for (unsigned i = threadIdx.x; i < owned.middle * owned.across; i += blockDim.x) {
    const int y = i / owned.across, x = i % owned.across;
    const int row =
        within(resize::band_of(middle, first.middle + y).start - region.first_pixel.middle,
               t.pixels.middle - middle.width + 1);
    const int column =
        within(resize::band_of(across, first.across + x).start - region.first_pixel.across,
               t.pixels.across - across.width + 1);
    const int64_t offset =
        input_offset(plan.logits, region.tile.image, {0, first.middle + y, first.across + x});
    in_shared<Owned>(t.owned_at)[i] = {offset + region.first_class * plan.logits.class_stride,
                                       row * t.pixels.across + column, y, x};
  }
}

// One layer of a thread's column, for its group of classes.
struct Layer {
  float logits[kGradientGroup] = {};
  float sums[kGradientGroup] = {};
  float weight = 0;  // Of all the terms of a sum, for the smoothing.

  // `errors` are the probabilities, less the label's share.
  __device__ void add(float term_weight, const float (&errors)[kGradientGroup]) {
    weight += term_weight;
#pragma unroll
    for (int k = 0; k < kGradientGroup; ++k) sums[k] = fma(term_weight, errors[k], sums[k]);
  }
};

// A thread's walk down its column.
template <int kCorners>
class GradientWalk {
 public:
  __device__ GradientWalk(const GradientPlan& plan, const Region& region, int group, int column)
      : plan_(plan),
        region_(region),
        column_(plan.logits, plan.tiling.stage, region.first_input, place_of(column), kLog2E,
                group * kGradientGroup),
        first_class_(pinned(region.first_class + group * kGradientGroup)),
        prefetch_end_(
            pinned(shared_address(max(0, region.steps - kPrefetchedSteps) * sizeof(GradientStep)))),
        step_at_(pinned(shared_address(0))) {
    pixel_bytes_ = pixel_index(plan.logits, region.tile.image, place_of(column)) * sizeof(float);
    // Each sector's threads share the three arrays among them.
    const void* const arrays[] = {plan.labels.data, plan.log_sum_exp, plan.cotangent};
    const int choice = threadIdx.x % 3;
    const int64_t ahead = kPrefetchedSteps * pixel_index(plan.logits, 0, {1, 0, 0}) * sizeof(float);
    prefetched_ = pinned(static_cast<const char*>(choice == 0   ? arrays[0]
                                                  : choice == 1 ? arrays[1]
                                                                : arrays[2]) +
                         ahead);
    load_ahead(0);
  }

  // Takes the steps from `layer` to the next, which lies `staged` bytes into the stage, and leaves
  // the finished sums of `layer` at `own`.
  __device__ void cross(int layer, int staged, float* own, Layer& low, Layer& high) {
    high = {};
    column_.read(staged, high.logits);
#pragma unroll 1
    for (GradientStep step; (step = *at_shared<const GradientStep>(step_at_)).layer <= layer;
         step_at_ += sizeof(GradientStep)) {
      const int label = label_;
      const unsigned hit = bit_of(label, first_class_);
      const float log_sum_exp = log_sum_exp_, cotangent = cotangent_;
      if (step_at_ < prefetch_end_) prefetch(prefetched_ + pixel_bytes_);
      load_ahead(step.stride);
      float errors[kGradientGroup];
      if (fabsf(log_sum_exp) < kLargeLogit && fabsf(cotangent) < INFINITY) {
#pragma unroll
        for (int k = 0; k < kGradientGroup; ++k) {
          const float shifted = fma(step.weights[0], low.logits[k], log_sum_exp * -kLog2E);
          errors[k] = fast_exp2(fma(step.weights[1], high.logits[k], shifted));
        }
        take_label(hit, errors);
        low.add(step.weights[0] * cotangent, errors);
        high.add(step.weights[1] * cotangent, errors);
      } else if (names_a_class(plan_.labels, label, plan_.logits.classes)) {
        // Through shared memory, since a loop that is not unrolled cannot index registers.
        slow_probabilities(log_sum_exp, own);
#pragma unroll
        for (int k = 0; k < kGradientGroup; ++k) errors[k] = own[k];
        take_label(hit, errors);
        if (step.weights[0] != 0) low.add(step.weights[0] * cotangent, errors);
        if (step.weights[1] != 0) high.add(step.weights[1] * cotangent, errors);
      }
    }
    if (plan_.class_share) {
#pragma unroll
      for (float& sum : low.sums) sum = fma(-plan_.class_share, low.weight, sum);
    }
#pragma unroll
    for (int k = 0; k < kGradientGroup; k += kQuad)
      *reinterpret_cast<Quad*>(own + k) = {low.sums[k], low.sums[k + 1], low.sums[k + 2],
                                           low.sums[k + 3]};
  }

 private:
  __device__ int step() const { return (step_at_ - shared_address(0)) / sizeof(GradientStep); }

  __device__ Extent place_of(int column) const {
    const auto [row, in_row] = plan_.tiling.across_columns.divide(column);
    const Extent first = region_.first_pixel;
    return {first.walk, first.middle + row, first.across + in_row};
  }

  __device__ void load_ahead(int stride) {
    pixel_bytes_ += stride * int64_t{sizeof(float)};
    const auto load = [&](auto* array) {
      return __ldg(
          reinterpret_cast<decltype(array)>(reinterpret_cast<const char*>(array) + pixel_bytes_));
    };
    label_ = load(plan_.labels.data);
    log_sum_exp_ = load(plan_.log_sum_exp);
    cotangent_ = load(plan_.cotangent);
  }

  __device__ void take_label(unsigned hit, float (&errors)[kGradientGroup]) const {
#pragma unroll
    for (int k = 0; k < kGradientGroup; ++k) {
      if (hit >> k & 1) errors[k] -= plan_.label_share;
    }
  }

  __device__ void slow_probabilities(float log_sum_exp, float* probabilities) const {
    Extent at = place_of(plan_.tiling.columns.divide(pinned(threadIdx.x)).remainder);
    at.walk += step();
    const Pixel pixel(plan_.logits, region_.tile.image, at);
    const Softmax softmax = log_sum_exp == log_sum_exp ? pixel.softmax() : Softmax{NAN, NAN};
#pragma unroll 1
    for (int k = 0; k < kGradientGroup; ++k) {
      const float logit = pixel.logit(min(int(first_class_) + k, plan_.logits.classes - 1));
      probabilities[k] = expf(logit - softmax.peak) * fast_reciprocal(softmax.sum);
    }
  }

  const GradientPlan& plan_;
  const Region& region_;
  const Column<kCorners> column_;
  const uint32_t first_class_, prefetch_end_;
  const char* prefetched_;
  uint32_t step_at_;
  // Of the next step's pixel.
  int64_t pixel_bytes_;
  int label_;
  float log_sum_exp_, cotangent_;
};

// Writes those of the kGradientLayers layers from `first_layer` on that the block owns.
__device__ inline void gather(const GradientPlan& plan, const Region& region, int first_layer) {
  const Logits& logits = plan.logits;
  const GradientTiling& t = plan.tiling;
  const Taps &middle = logits.middle.transposed, &across = logits.across.transposed;
  const int inputs = region.owned.middle * region.owned.across;
#pragma unroll 1
  for (int i = threadIdx.x; i < inputs * t.quads.value(); i += blockDim.x) {
    const auto [input, quad] = t.quads.divide(i);
    const Owned owned = in_shared<const Owned>(t.owned_at)[input];
    const unsigned first = quad * kQuad;
    const int thread = first / kGradientGroup * t.columns.value() + owned.first_column;
    const float* row = in_shared<float>(t.sums_at) + thread * kSumsPitch + first % kGradientGroup;
    const float* outer = in_shared<float>(t.middle_weights_at) + owned.middle;
    float totals[kGradientLayers][kQuad] = {};
#pragma unroll 1
    for (int y = 0; y < middle.width; ++y) {
      const float* inner = in_shared<float>(t.across_weights_at) + owned.across;
#pragma unroll 2
      for (int x = 0; x < across.width; ++x, inner += region.owned.across) {
        const float weight = *outer * *inner;
#pragma unroll
        for (int slot = 0; slot < kGradientLayers; ++slot) {
          const Quad sums =
              *reinterpret_cast<const Quad*>(row + x * kSumsPitch + slot * kGradientGroup);
          resize::add_tap<float, kQuad>(totals[slot], weight, sums.at);
        }
      }
      row += t.pixels.across * kSumsPitch, outer += region.owned.middle;
    }
    with_element(logits.element, [&](auto type) {
      using T = typename decltype(type)::type;
      T* layer = static_cast<T*>(plan.gradient) + owned.offset + first * logits.class_stride +
                 first_layer * logits.walk.stride;
#pragma unroll
      for (int slot = 0; slot < kGradientLayers; ++slot, layer += logits.walk.stride) {
        const unsigned index = first_layer + slot - region.tile.first.walk;
        const int count = index < region.owned.walk ? region.classes - first : 0;
        T* target = pinned(layer);
#pragma unroll
        for (int k = 0; k < kQuad; ++k, target = pinned(target + logits.class_stride)) {
          if (k < count) *target = static_cast<T>(totals[slot][k]);
        }
      }
    });
  }
}

template <int kCorners>
__global__ void __launch_bounds__(kGradientThreads, kGradientBlocks)
    cross_entropy_gradient(const __grid_constant__ GradientPlan plan) {
  const Logits& logits = plan.logits;
  const Stage& stage = plan.tiling.stage;
  const Region region = region_of(plan);
  list_steps(plan, region);
  list_inputs<kGradientBundle>(logits, stage);
  list_owned(plan, region);
  const auto [group, column] = plan.tiling.columns.divide(threadIdx.x);
  GradientWalk<kCorners> walk(plan, region, group, column);
  const bool has_classes = group * kGradientGroup < region.classes;
  __syncthreads();

  // The two change places at each layer, so that nothing is copied. The walk starts a layer early,
  // where it has no steps, to read the first.
  Layer even, odd;
  const int end = region.tile.first.walk + region.owned.walk;
  const auto first_staged = [&](int first) {
    return min(first + 1, logits.walk.taps.inputs - stage.inputs.walk);
  };
  const int64_t origin = region.first_class * logits.class_stride +
                         input_offset(logits, region.tile.image,
                                      {0, region.first_input.middle, region.first_input.across});
#pragma unroll 1
  for (int first = region.first_input.walk - 1;; first += kGradientLayers) {
    // A pixel that taps a NaN or an infinity takes the slow path. The others need it finite.
    const auto clean = [](float logit) { return fminf(fmaxf(logit, kMasked), -kMasked); };
    load_stage<kGradientBundle>(logits, stage, origin + first_staged(first) * logits.walk.stride,
                                first < end ? region.classes : 0, clean, [&] {
                                  if (first > region.tile.first.walk)
                                    gather(plan, region, first - kGradientLayers);
                                });
    if (first >= end) break;
    prefetch_stage<kGradientBundle>(
        logits, stage, origin + first_staged(first + kGradientLayers) * logits.walk.stride,
        region.classes);
    __syncthreads();
    const auto cross = [&](int slot, Layer& low, Layer& high) {
      const int staged = min(first + slot + 1 - first_staged(first), stage.inputs.walk - 1);
      float* const own = in_shared<float>(plan.tiling.sums_at) + threadIdx.x * kSumsPitch;
      walk.cross(first + slot, staged * stage.layer_bytes, own + slot * kGradientGroup, low, high);
    };
#pragma unroll 1
    for (int slot = 0; has_classes && slot < min(kGradientLayers, end - first); slot += 2) {
      cross(slot, even, odd);
      cross(slot + 1, odd, even);
    }
    __syncthreads();
  }
}

cudaError_t run(const GradientProblem& problem, cudaStream_t stream) {
  DeviceLimits device;
  if (cudaError_t error = query_device(&device)) return error;
  const auto tiling = plan_gradient(problem.logits, device);
  if (!tiling) return cudaErrorInvalidValue;
  const float smoothing = problem.labels.smoothing;
  const GradientPlan plan{problem, *tiling, 1 - smoothing, smoothing / problem.logits.classes};
  return with_constant<2, 4>(corners_of(problem.logits), [&](auto corners) {
    return launch(cross_entropy_gradient<corners()>, tiling->shape, stream, plan);
  });
}

}  // namespace jaxops::head
