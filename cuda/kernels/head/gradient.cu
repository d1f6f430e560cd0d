// The gradient of the cross entropy. A block owns a tile of the small logits, for a chunk of the
// classes, and recomputes the probabilities of every pixel that they feed. Each thread sums its
// column's share of a few layers, and the block gathers the columns with the transposed weights.
#include "kernels/head/stage.cuh"

namespace jaxops::head {

struct GradientPlan : GradientProblem {
  GradientTiling tiling;
};

// A block's part of the problem.
struct Region {
  Tile tile;
  Extent owned;  // Inputs whose gradient it writes, from tile.first on.
  Extent first_pixel, first_input;
  int first_class, classes;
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
          min(t.stage.classes, logits.classes - first_class)};
}

__device__ inline void list_steps(const GradientPlan& plan, const Region& region) {
  const Taps& taps = plan.logits.walk.taps;
  const int count = min(plan.tiling.pixels.walk, taps.outputs - region.first_pixel.walk);
  const int stride = pixel_index(plan.logits, 0, {1, 0, 0});
#pragma unroll 1
  for (int s = threadIdx.x; s <= count; s += blockDim.x) {
    const Pair pair = pair_of(taps, region.first_pixel.walk + min(s, count - 1));
    // One more step, which no layer reaches, ends the walk.
    in_shared<GradientStep>(0)[s] = {{pair.weights[0], pair.weights[1]},
                                     s < count ? pair.start : INT_MAX,
                                     s + 1 < count ? stride : 0};
  }
}

__device__ inline void list_owned(const GradientPlan& plan, const Region& region) {
  const Extent pixels = plan.tiling.pixels, first = region.tile.first;
  const Taps &middle = plan.logits.middle.transposed, &across = plan.logits.across.transposed;
#pragma unroll 1
  for (int i = threadIdx.x; i < region.owned.middle * region.owned.across; i += blockDim.x) {
    const Extent at{0, first.middle + i / region.owned.across,
                    first.across + i % region.owned.across};
    const resize::Band y = resize::band_of(middle, at.middle),
                       x = resize::band_of(across, at.across);
    const int row = within(y.start - region.first_pixel.middle, pixels.middle - middle.width + 1);
    const int column =
        within(x.start - region.first_pixel.across, pixels.across - across.width + 1);
    in_shared<Owned>(plan.tiling.owned_at)[i] = {input_offset(plan.logits, region.tile.image, at) +
                                                     region.first_class * plan.logits.class_stride,
                                                 row * pixels.across + column, y.entry, x.entry};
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
        column_(plan.logits, plan.tiling.stage, region.first_input, place_of(column), kLog2E),
        group_bytes_(pinned(group * kGradientGroup * sizeof(float))),
        first_class_(pinned(region.first_class + group * kGradientGroup)),
        own_at_(pinned(shared_address(plan.tiling.sums_at + group_bytes_ +
                                      column * plan.tiling.stage.pitch * sizeof(float)))),
        step_at_(pinned(shared_address(0))) {
    pixel_bytes_ = pixel_index(plan.logits, region.tile.image, place_of(column)) * sizeof(float);
    load_ahead(0);
  }

  // Takes the steps from `layer` to the next, which is at `staged` in the stage, and leaves the
  // finished sums of `layer` at `slot` of the block's.
  __device__ void cross(int layer, int staged, int slot, Layer& low, Layer& high) {
    const GradientTiling& t = plan_.tiling;
    float* const own = at_shared<float>(own_at_) + slot * t.columns.value() * t.stage.pitch;
    high = {};
    column_.read(staged * layer_bytes(t.stage) + group_bytes_, high.logits);
#pragma unroll 1
    for (GradientStep step; (step = *at_shared<const GradientStep>(step_at_)).layer <= layer;
         step_at_ += sizeof(GradientStep)) {
      const int label = label_;
      const unsigned hit = __funnelshift_lc(0, 1, label - first_class_);
      const float log_sum_exp = log_sum_exp_, cotangent = cotangent_;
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
    if (plan_.labels.smoothing) {
      const float share = plan_.labels.smoothing * fast_reciprocal(plan_.logits.classes);
#pragma unroll
      for (float& sum : low.sums) sum = fma(-share, low.weight, sum);
    }
#pragma unroll
    for (int k = 0; k < kGradientGroup; k += kQuad)
      *reinterpret_cast<Quad*>(own + k) = {low.sums[k], low.sums[k + 1], low.sums[k + 2],
                                           low.sums[k + 3]};
  }

 private:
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

  // As bits, the compiler moves a byte of them into predicates at once.
  __device__ void take_label(unsigned hit, float (&errors)[kGradientGroup]) const {
#pragma unroll
    for (int k = 0; k < kGradientGroup; ++k) {
      if (hit >> k & 1) errors[k] += plan_.labels.smoothing - 1;
    }
  }

  __device__ void slow_probabilities(float log_sum_exp, float* probabilities) const {
    Extent at = place_of(plan_.tiling.columns.divide(pinned(threadIdx.x)).remainder);
    at.walk += (step_at_ - shared_address(0)) / sizeof(GradientStep);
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
  const uint32_t group_bytes_, first_class_, own_at_;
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
  const int layer_floats = t.columns.value() * t.stage.pitch;
#pragma unroll 1
  for (int i = threadIdx.x; i < inputs * t.quads.value(); i += blockDim.x) {
    const auto [input, quad] = t.quads.divide(i);
    const Owned owned = in_shared<const Owned>(t.owned_at)[input];
    const int first = quad * kQuad;
    float totals[kGradientLayers][kQuad] = {};
#pragma unroll 1
    for (int tap = 0; tap < middle.width; ++tap) {
      const float outer = resize::weight_of<float>(middle, owned.middle_entry, tap);
      const float* term = in_shared<float>(t.sums_at) + first +
                          (owned.first_column + tap * t.pixels.across) * t.stage.pitch;
      resize::for_taps<float>(across, owned.across_entry, [&](float inner) {
        if (const float weight = outer * inner; weight != 0) {
#pragma unroll
          for (int slot = 0; slot < kGradientLayers; ++slot) {
            const Quad sums = *reinterpret_cast<const Quad*>(term + slot * layer_floats);
#pragma unroll
            for (int k = 0; k < kQuad; ++k)
              totals[slot][k] = fma(weight, sums.at[k], totals[slot][k]);
          }
        }
        term += t.stage.pitch;
      });
    }
    with_element(logits.element, [&](auto type) {
      using T = typename decltype(type)::type;
      T* target = static_cast<T*>(plan.gradient) + owned.offset + first * logits.class_stride +
                  first_layer * logits.walk.stride;
#pragma unroll
      for (int slot = 0; slot < kGradientLayers; ++slot, target += logits.walk.stride) {
        if (unsigned(first_layer + slot - region.tile.first.walk) >= unsigned(region.owned.walk))
          continue;
#pragma unroll
        for (int k = 0; k < kQuad; ++k) {
          if (first + k < region.classes)
            target[k * logits.class_stride] = static_cast<T>(totals[slot][k]);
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
  list_inputs(logits, stage);
  list_owned(plan, region);
  const auto [group, column] = plan.tiling.columns.divide(threadIdx.x);
  GradientWalk<kCorners> walk(plan, region, group, column);
  const bool has_classes = group * kGradientGroup < region.classes;
  __syncthreads();

  // The two change places at each layer, so that nothing is copied. The walk starts a layer early,
  // where it has no steps, to read the first.
  Layer even, odd;
  const int end = region.tile.first.walk + region.owned.walk;
#pragma unroll 1
  for (int first = region.first_input.walk - 1; first < end; first += kGradientLayers) {
    Extent origin = region.first_input;
    origin.walk = min(first + 1, logits.walk.taps.inputs - stage.inputs.walk);
    const int64_t offset = input_offset(logits, region.tile.image, origin);
    load_stage(logits, stage, offset + region.first_class * logits.class_stride, region.classes);
    __syncthreads();
    const auto cross = [&](int slot, Layer& low, Layer& high) {
      const int layer = first + slot;
      walk.cross(layer, min(layer + 1 - origin.walk, stage.inputs.walk - 1), slot, low, high);
    };
#pragma unroll 1
    for (int slot = 0; has_classes && slot < min(kGradientLayers, end - first); slot += 2) {
      cross(slot, even, odd);
      cross(slot + 1, odd, even);
    }
    __syncthreads();
    gather(plan, region, first);
  }
}

cudaError_t run(const GradientProblem& problem, cudaStream_t stream) {
  DeviceLimits device;
  if (cudaError_t error = query_device(&device)) return error;
  const auto tiling = plan_gradient(problem.logits, device);
  if (!tiling) return cudaErrorInvalidValue;
  return with_constant<2, 4>(corners_of(problem.logits), [&](auto corners) {
    return launch(cross_entropy_gradient<corners()>, tiling->shape, stream,
                  GradientPlan{problem, *tiling});
  });
}

}  // namespace jaxops::head
