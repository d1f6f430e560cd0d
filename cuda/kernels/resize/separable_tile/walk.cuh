// The walk takes a step for each slice on its longer side. A thread holds a window of slices of the
// shorter side in registers, and moves it on by a group at a time, so that its indices are
// constants.
#pragma once

#include "kernels/resize/separable_tile/passes.cuh"

namespace jaxops::resize {

// The outputs of tile_up with their table, or the inputs of tile_down with the transposed one.
struct WalkedAxis {
  const Taps& taps;
  int first, count;              // On the longer side.
  int other_first, other_count;  // On the shorter.
  int due_tap;                   // A step is due when the shorter side reaches this tap.
  int due_weight;                // That tap's place in the window.
  int chunk_slices;
  bool ends_chunk;  // Whether the last step does.

  // The clamp drops taps outside the box, and keeps any table within it.
  __device__ int due_at(const Band& band) const {
    return max(0, min(band.start + due_tap - other_first, other_count - 1));
  }
};

template <class T, int kWindow>
class Steps {
  using W = Sum<T>;
  using Listed = TileStep<W, kWindow>;
  static_assert(sizeof(Listed) == tile_step_bytes(sizeof(T), kWindow));

 public:
  // Lists the steps; a barrier must follow.
  __device__ Steps(const TilePlan& plan, const WalkedAxis& walk)
      : start_(shared_address(plan.steps_start)),
        first_due_(walk.due_at(band_of(walk.taps, walk.first))) {
#pragma unroll 1
    for (int i = blockDim.x - 1 - threadIdx.x; i < walk.count; i += blockDim.x) {
      const bool is_last = i + 1 == walk.count;
      const Band band = band_of(walk.taps, walk.first + i);
      const Band following = band_of(walk.taps, walk.first + i + !is_last);
      const int first_tap = walk.other_first + walk.due_at(band) - walk.due_weight - band.start;
      Listed step;
#pragma unroll
      for (int k = 0; k < kWindow; ++k) {
        const unsigned tap = first_tap + k;
        step.weights[k] = tap < walk.taps.width ? weight_of<W>(walk.taps, band.entry, tap) : 0;
      }
      const bool ends_chunk = is_last ? walk.ends_chunk : (i + 1) % walk.chunk_slices == 0;
      step.next = (is_last ? kNever : walk.due_at(following)) + ends_chunk * kChunkEnds;
      *at_shared<Listed>(start_ + i * sizeof(Listed)) = step;
    }
  }

  __device__ void restart() {
    address_ = start_;
    due_ = first_due_;
  }

  // Calls take(s, weights) for each step that is due at slice s of the group, until a chunk ends.
  template <class Take>
  __device__ void take_due(int first_slice, Take take) {
#pragma unroll
    for (int s = 0; s < kGroupSlices<T>; ++s) {
#pragma unroll 1
      for (; due_ <= first_slice + s; address_ += sizeof(Listed)) {
        const Listed step = *at_shared<Listed>(address_);
        take(s, step.weights);
        due_ = step.next;
      }
    }
  }

  // True once after each chunk's last step. The group may then have more steps.
  __device__ bool chunk_ended() {
    const bool ended = due_ >= kChunkEnds;
    due_ &= kNever;
    return ended;
  }

 private:
  // Added to `next`, it stops the loops above with no test of its own.
  static constexpr int kChunkEnds = 1 << 30;
  static constexpr int kNever = kChunkEnds - 1;

  uint32_t start_, address_;
  int first_due_, due_;
};

// Lanczos of radius 3 shares the widest window, and skips the taps that only radius 5 has.
constexpr int kLanczos3Taps = 6;

}  // namespace jaxops::resize
