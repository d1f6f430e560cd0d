// A thread's kSteps pixels, class by class: what the loss and the argmax share.
#pragma once

#include "kernels/head/stage.cuh"

namespace jaxops::head {

// The steps are unrolled, so that what a caller keeps for each stays in registers.
template <int kCorners>
class Walk {
 public:
  __device__ Walk(const Logits& logits, const Tiling& tiling, float scale)
      : logits_(logits),
        stage_(tiling.stage),
        tile_(tile_of(tiling)),
        origin_{first_input(logits.walk.taps, tile_.first.walk, stage_.inputs.walk),
                first_input(logits.middle.taps, tile_.first.middle, stage_.inputs.middle),
                first_input(logits.across.taps, tile_.first.across, stage_.inputs.across)},
        place_(place_of(tiling)),
        column_(logits, stage_, origin_, place_.at, scale),
        steps_(min(kSteps, logits.walk.taps.outputs - tile_.first.walk)) {
    if (threadIdx.x < kSteps) list_step(threadIdx.x);
    list_inputs<kForwardBundle>(logits, stage_);
    __syncthreads();
    const int lane = threadIdx.x % kWarp;
    const Step now = step(min(lane, kSteps - 1)), before = step(max(0, min(lane, kSteps) - 1));
    odd_turns_ = lanes_where(now.layers[1] != before.layers[1]);
    turns_ = odd_turns_ | lanes_where(now.layers[0] != before.layers[0]) | 1u << steps_;
  }

  // How many of its pixels the thread writes.
  __device__ int owned() const { return place_.is_owner ? steps_ : 0; }

  // A step's element in an array of all pixels. Past the end of the walk it is the last one's.
  template <class T>
  __device__ auto column_in(T* array) const {
    T* const first = pinned(array + pixel_index(logits_, tile_.image, place_.at));
    const uint32_t stride = pixel_index(logits_, 0, {1, 0, 0});
    return
        [=, last = steps_ - 1](int s) -> T& { return *element_at(first, min(s, last) * stride); };
  }

  __device__ Pixel pixel(int s) const {
    return {logits_, tile_.image, {place_.at.walk + s, place_.at.middle, place_.at.across}};
  }

  // Stages each chunk of classes and calls visit(first class, count). The whole block must call
  // it. True if the tile had logits that only `Pixel` can handle.
  template <class Visit>
  __device__ bool for_chunks(Visit visit) const {
    const int64_t origin = input_offset(logits_, tile_.image, origin_);
    int irregular = 0;
    const auto clean = [&](float logit) {
      if (!(logit < -kMasked)) irregular = 1;
      return fmaxf(logit, kMasked);
    };
#pragma unroll 1
    for (int first = 0; first < logits_.classes; first += stage_.classes) {
      const int count = min(stage_.classes, logits_.classes - first), next = first + count;
      if (first) __syncthreads();
      load_stage<kForwardBundle>(logits_, stage_, origin + first * logits_.class_stride, count,
                                 clean);
      if (next < logits_.classes) {
        prefetch_stage<kForwardBundle>(logits_, stage_, origin + next * logits_.class_stride,
                                       min(stage_.classes, logits_.classes - next));
      }
      irregular = __syncthreads_or(irregular);
      visit(first, count);
    }
    return irregular;
  }

  // Calls visit(s, first class within the chunk, logits) for each group of classes and each step.
  template <class Visit>
  __device__ void for_groups(int count, Visit visit) const {
    int first = 0;
#pragma unroll 1
    for (; first + kForwardGroup - kQuad < count; first += kForwardGroup)
      walk_group<kForwardGroup>(first, visit);
#pragma unroll 1
    for (; first < count; first += kQuad) walk_group<kQuad>(first, visit);
  }

  // The same values, to the bit, for any one step.
  template <int N>
  __device__ void read(int s, int first, float (&logits)[N]) const {
    const Step at = step(s);
    float even[N], odd[N];
    column_.read(at.layers[0] + first * sizeof(float), even);
    column_.read(at.layers[1] + first * sizeof(float), odd);
    blend(at, even, odd, logits);
  }

 private:
  struct Place {
    Extent at;
    bool is_owner;
  };

  // A thread beyond the tile repeats another's column, so that warps never diverge.
  __device__ Place place_of(const Tiling& tiling) const {
    const auto [row, column] = tiling.across_columns.divide(threadIdx.x);
    const int rows = min(tiling.tile.middle, logits_.middle.taps.outputs - tile_.first.middle);
    const int columns = logits_.across.taps.outputs - tile_.first.across;
    return {{tile_.first.walk, tile_.first.middle + min(row, rows - 1),
             tile_.first.across + min(column, columns - 1)},
            row < rows && column < columns};
  }

  __device__ Step step(int s) const { return at_shared<const Step>(steps_at_)[s]; }

  // A step lists its even layer first. A new layer then replaces the old one in its registers.
  __device__ void list_step(int s) const {
    const Pair pair = pair_of(logits_.walk.taps, tile_.first.walk + min(s, steps_ - 1));
    Step* const step = in_shared<Step>(0) + s;
#pragma unroll
    for (int tap = 0; tap < kMaxTaps; ++tap) {
      const int layer = pair.start - origin_.walk + tap;
      step->weights[layer & 1] = pair.weights[tap];
      step->layers[layer & 1] = within(layer, stage_.inputs.walk) * stage_.layer_bytes;
    }
  }

  template <int N>
  __device__ static void blend(const Step& at, const float (&even)[N], const float (&odd)[N],
                               float (&logits)[N]) {
#pragma unroll
    for (int k = 0; k < N; ++k) logits[k] = fma(at.weights[1], odd[k], at.weights[0] * even[k]);
  }

  template <int N, class Visit>
  __device__ void walk_group(int first, Visit visit) const {
    const int bytes = first * sizeof(float);
    // Unpinned, each of their bits would keep a register.
    const unsigned turns = pinned(turns_), odd_turns = pinned(odd_turns_);
    float even[N], odd[N], logits[N];
    column_.read(step(0).layers[0] + bytes, even);
    column_.read(step(0).layers[1] + bytes, odd);
#pragma unroll
    for (int s = 0; s < kSteps; ++s) {
      const Step at = step(s);
      if (s && turns >> s & 1) {
        if (odd_turns >> s & 1) {
          column_.read(at.layers[1] + bytes, odd);
        } else {
          if (s == steps_) break;
          column_.read(at.layers[0] + bytes, even);
        }
      }
      blend(at, even, odd, logits);
      visit(s, first, logits);
    }
  }

  const Logits& logits_;
  const Stage& stage_;
  const Tile tile_;
  const Extent origin_;
  const Place place_;
  const Column<kCorners> column_;
  const int steps_;
  const uint32_t steps_at_ = from_lane(shared_address(0), 0);
  // A bit for each step that enters a new layer, and one for the end of the walk.
  unsigned turns_, odd_turns_;
};

}  // namespace jaxops::head
