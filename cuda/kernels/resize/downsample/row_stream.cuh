#pragma once

#include "kernels/resize/downsample/strip.cuh"

namespace jaxops::resize {

// Keeps kStages rows of a thread's 16 bytes in flight, with no barrier beyond a warp.
//
// In ragged rows a thread cuts its bytes from two aligned vectors, which it and the next threads
// load; the last thread of a run fills the spare slots after it. With two of those, even lanes load
// the first half of a sector and odd lanes the second.
template <class T, Access kAccess>
class RowStream {
  static constexpr int N = kVectorBytes / sizeof(T);
  static constexpr bool kRagged = kAccess == Access::kRagged;
  static constexpr int kSpareSlots = spare_slots(sizeof(T));
  static constexpr unsigned kSpanBytes = kSpareSlots * kVectorBytes;

 public:
  // `reach` bounds the offsets that will be requested.
  __device__ RowStream(const DownsamplePlan& plan, const Strip& strip, int64_t origin,
                       int64_t reach)
      : plan_(plan) {
    const Geometry& g = plan.geometry;
    const auto [line, in_line] = plan.line_pitch.divide(threadIdx.x * N);
    const auto [plane, layer] = plan.input_layers.divide(line);
    const auto [pixel, channel] = plan.channels.divide(in_line);
    const int64_t pixel_stride = g.across.input_stride;
    const int64_t column =
        (strip.first_input + pixel) * pixel_stride + strip.first_channel + channel - strip.extra;
    const int64_t columns_left = (strip.end_input - 1) * pixel_stride + g.channels - column;
    vectors_ = plane < strip.planes && strip.depth.start + layer < g.depth.taps.inputs &&
               channel < strip.channels && columns_left > 0;
    const int64_t offset = origin + plane_offsets(g, strip.first_plane + plane).input +
                           layer * g.depth.input_stride + column;
    const char* const input = static_cast<const char*>(g.input);
    source_ = input + offset * sizeof(T);
    slot_ = threadIdx.x;
    if constexpr (kRagged) {
      const auto [run, in_run] = plan.run_threads.divide(threadIdx.x);
      const bool ends_tile = plan.pixels_apart && channel + N >= strip.channels;
      if (in_run + 1 == plan.run_threads.value() || columns_left <= N || ends_tile ||
          threadIdx.x % kWarp == kWarp - 1)
        vectors_ *= 1 + kSpareSlots;
      if (source_ - input < kSectorBytes || plan.input_end - source_ < reach + 3 * kVectorBytes)
        vectors_ = -vectors_;
      vectors_ = pinned(vectors_);
      source_ -= threadIdx.x % kSpareSlots * kVectorBytes;
      slot_ += kSpareSlots * (run + threadIdx.x / kWarp);
    }
    source_ = pinned(source_);
    slot_ = pinned(slot_ * kVectorBytes);
  }

  // Reads the oldest row, from the place that its Step gives.
  __device__ void take(unsigned place, Sum<T>* values) const {
    await_copies<kStages - 1>();
    uint4 vector;
    if constexpr (kRagged) {
      __syncwarp();
      const unsigned skip = place + reinterpret_cast<uintptr_t>(source_);
      const uint4* const pair = slot(place) + skip / kVectorBytes % kSpareSlots;
      vector = cut_vector(pair[0], pair[1], skip & -sizeof(T));
      __syncwarp();
    } else {
      vector = *slot(place);
    }
    widen(bit_cast<Pack<T, N>>(vector), values);
  }

  // Replaces that row with the one at `offset`, or with nothing if that is negative.
  __device__ void request(unsigned place, int64_t offset) {
    const char* source = source_ + offset;
    if constexpr (kRagged) {
      const uintptr_t span = reinterpret_cast<uintptr_t>(source) / kSpanBytes * kSpanBytes;
      source = reinterpret_cast<const char*>(span | slot_ % kSpanBytes);
    }
    if (offset >= 0 && vectors_ > 0) copy_async(slot(place), source);
    if constexpr (kRagged) {
#pragma unroll
      for (int v = 1; v <= kSpareSlots; ++v) {
        if (offset >= 0 && vectors_ > 1) copy_async(slot(place) + v, source + v * kVectorBytes);
      }
      if (vectors_ < 0 && offset >= 0) copy_within_input(slot(place), source);
    }
    commit_copies();
  }

 private:
  __device__ uint4* slot(unsigned place) const {
    const unsigned stage = kRagged ? place / kSectorBytes * kSectorBytes : place;
    return reinterpret_cast<uint4*>(shared_memory() + slot_ + stage);
  }

  __device__ void copy_within_input(uint4* target, const char* source) const {
#pragma unroll 1
    for (int v = vectors_; v < 0; ++v, ++target, source += kVectorBytes) {
      if (source >= plan_.geometry.input && source < plan_.input_end)
        copy_part_async(target, source, min(plan_.input_end - source, ptrdiff_t{kVectorBytes}));
    }
  }

  const DownsamplePlan& plan_;
  const char* source_;
  int vectors_;  // That this thread loads; negated where they may lie outside the input.
  unsigned slot_;
};

}  // namespace jaxops::resize
