// A tile's logits in shared memory, and how a column of pixels reads them.
#pragma once

#include "kernels/head/pixel.cuh"

namespace jaxops::head {

// Stands for -inf in the stage, where a zero weight would turn that into NaN. It is no round
// number, so that no logit cancels it.
constexpr float kMasked = -0x1.234568p120f;
// What is interpolated from it stays below this.
constexpr float kTainted = -1e12f;

using Quad = Pack<float, kQuad>;

template <class T>
__device__ inline T* in_shared(int bytes) {
  return reinterpret_cast<T*>(shared_memory() + bytes);
}

struct Tile {
  int image, chunk;
  Extent first;
};

__device__ inline Tile tile_of(const Tiling& t) {
  const auto [column, chunk] = t.chunks.divide(blockIdx.x);
  const auto [row, across] = t.across_tiles.divide(column);
  const auto [layer, middle] = t.middle_tiles.divide(row);
  const auto [image, walk] = t.walk_tiles.divide(layer);
  return {image, chunk, {walk * t.tile.walk, middle * t.tile.middle, across * t.tile.across}};
}

// A tile is sized by an attribute, which nothing holds to the table on the device.
__device__ inline int within(int index, int count) { return max(0, min(index, count - 1)); }

__device__ inline int layer_bytes(const Stage& stage) {
  return stage.area.value() * stage.pitch * sizeof(float);
}

// The first of `count` inputs that lie within the axis, and hold the taps from `output` on.
__device__ inline int first_input(const Taps& taps, int output, int count) {
  return min(resize::band_of(taps, output).start, taps.inputs - count);
}

// Notes how many elements into global memory each staged input lies, once for all classes.
__device__ inline void list_inputs(const Logits& logits, const Stage& stage) {
#pragma unroll 1
  for (int i = threadIdx.x; i < stage.bundles * kBundle; i += blockDim.x) {
    const int input = i % kBundle * stage.bundles + i / kBundle;
    const auto [layer, in_layer] = stage.area.divide(input);
    const auto [middle, across] = stage.across.divide(in_layer);
    const int64_t offset = input_offset(logits, 0, {layer, middle, across});
    in_shared<uint32_t>(stage.offsets_at)[i] = layer < stage.inputs.walk ? offset : 0;
  }
}

// Stages `count` classes from the logit at `first` on, and masks the rest of their last quad. True
// if this thread met a NaN or a huge logit, which it made finite.
__device__ inline bool load_stage(const Logits& logits, const Stage& stage, int64_t first,
                                  int count) {
  const uint32_t offsets_at = pinned(shared_address(stage.offsets_at));
  const uint32_t values_at = pinned(shared_address(stage.values_at));
  const int apart = stage.bundles * stage.pitch;
  return with_element(logits.element, [&](auto type) {
    using T = typename decltype(type)::type;
    int irregular = 0;
#pragma unroll 1
    for (int i = threadIdx.x; i < stage.bundles * stage.classes; i += blockDim.x) {
      const auto [slow, fast] = stage.dense.divide(i);
      const int c = stage.classes_are_dense ? fast : slow;
      const int bundle = stage.classes_are_dense ? slow : fast;
      if (c >= count + kQuad - 1) continue;
      // A masked class rereads the last one, and keeps none of it.
      const float ceiling = c < count ? -kMasked : kMasked;
      const T* const source = pinned(static_cast<const T*>(logits.data) + first +
                                     min(c, count - 1) * logits.class_stride);
      const auto offsets = at_shared<const Pack<uint32_t, kBundle>>(offsets_at)[bundle];
      T elements[kBundle];
#pragma unroll
      for (int k = 0; k < kBundle; ++k)
        elements[k] = load_pack<1>(element_at(source, offsets.at[k])).at[0];
      float* const target = at_shared<float>(values_at) + bundle * stage.pitch + c;
#pragma unroll
      for (int k = 0; k < kBundle; ++k) {
        const float value = static_cast<float>(elements[k]);
        if (!(value < -kMasked)) irregular = 1;
        target[k * apart] = fminf(fmaxf(value, kMasked), ceiling);
      }
    }
    return irregular;
  });
}

// The taps that a column of pixels has in every layer.
template <int kCorners>
class Column {
 public:
  // `origin` is the first staged input. All that is read is multiplied by `scale`.
  __device__ Column(const Logits& logits, const Stage& stage, Extent origin, Extent at,
                    float scale) {
    const Taps &middle = logits.middle.taps, &across = logits.across.taps;
    const Pair y = pair_of(middle, at.middle), x = pair_of(across, at.across);
#pragma unroll
    for (int k = 0; k < kCorners; ++k) {
      const int row = within(y.start + k / 2 - origin.middle, stage.inputs.middle);
      const int input = within(x.start + k % 2 - origin.across, stage.inputs.across);
      const int floats = (row * stage.inputs.across + input) * stage.pitch;
      addresses_[k] = shared_address(stage.values_at + floats * sizeof(float));
      weights_[k] = y.weights[k / 2] * x.weights[k % 2] * scale;
    }
  }

  // N classes of a layer. The first lies `bytes` into the stage, at that layer's first input.
  template <int N>
  __device__ void read(int bytes, float (&values)[N]) const {
    constexpr int kLanes = N % kQuad ? 1 : kQuad;
#pragma unroll
    for (int k = 0; k < kCorners; ++k) {
      const auto* packs = at_shared<const Pack<float, kLanes>>(addresses_[k] + bytes);
#pragma unroll
      for (int i = 0; i < N; i += kLanes) {
        const Pack<float, kLanes> pack = packs[i / kLanes];
#pragma unroll
        for (int j = 0; j < kLanes; ++j)
          values[i + j] =
              k ? fma(weights_[k], pack.at[j], values[i + j]) : weights_[k] * pack.at[j];
      }
    }
  }

 private:
  uint32_t addresses_[kCorners];
  float weights_[kCorners];
};

}  // namespace jaxops::head
