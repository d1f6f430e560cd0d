// From the sums of a block's columns to the gradient of its inputs.
#pragma once

#include "kernels/head/gradient/region.cuh"

namespace jaxops::head {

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

// The first `count`. Each lane of a store costs L2 a request, so neighbours go in pairs.
template <class T>
__device__ inline void store_classes(T* target, int64_t stride, const float (&values)[kQuad],
                                     int count) {
  if (stride == 1 && count >= kQuad && reinterpret_cast<uintptr_t>(target) % (2 * sizeof(T)) == 0) {
#pragma unroll
    for (int k = 0; k < kQuad; k += 2) {
      using Word = Bits<2 * sizeof(T)>;
      *reinterpret_cast<Word*>(target + k) = bit_cast<Word>(round_to<T, 2>(values + k));
    }
    return;
  }
#pragma unroll
  for (int k = 0; k < kQuad; ++k, target = pinned(target + stride)) {
    if (k < count) *target = static_cast<T>(values[k]);
  }
}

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
        store_classes(pinned(layer), logits.class_stride, totals[slot], count);
      }
    });
  }
}

}  // namespace jaxops::head
