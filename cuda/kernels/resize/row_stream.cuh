#pragma once

#include "kernels/resize/strip.cuh"

namespace jaxops::resize {

// Keeps kStages rows of a thread's 16 bytes in flight. Its slots are private: no barrier is needed.
template <class T, Access kAccess>
class RowStream {
  static constexpr int N = kVectorBytes / sizeof(T);
  static constexpr int kCopies = copies_per_row(kAccess);

 public:
  // `reach` bounds the offsets that will be requested.
  __device__ RowStream(const ShrinkPlan& plan, const Strip& strip, int64_t origin, int64_t reach)
      : input_end_(static_cast<const char*>(plan.input_end)) {
    const Geometry& g = plan.geometry;
    const auto [plane, in_plane] = plan.plane_pitch.divide(threadIdx.x * N);
    const auto [pixel, channel] = plan.channels.divide(in_plane);
    const int64_t column =
        (strip.first_input + pixel) * g.channels + strip.first_channel + channel - strip.lead;
    needed_ =
        plane < strip.planes && channel < strip.channels && column < strip.end_input * g.channels;
    const int64_t offset = origin + plane_offsets(g, strip.first_plane + plane).input + column;
    source_ = pinned(static_cast<const char*>(g.input) + offset * sizeof(T));
    may_overrun_ = input_end_ - source_ < reach + kCopies * kVectorBytes;
    const int lane = threadIdx.x % kWarp;
    slot_ = ((threadIdx.x - lane) * kStages * kCopies + lane) * kVectorBytes;
  }

  // Reads the oldest row. `misalignment` is the low bits of the offset it was requested with.
  __device__ void take(unsigned misalignment, Sum<T>* values) const {
    await_copies<kStages - 1>();
    uint4 vector = *slot(0);
    if constexpr (kCopies == 2) {
      const unsigned skip = misalignment + reinterpret_cast<uintptr_t>(source_);
      vector = cut_vector(vector, *slot(1), skip & -sizeof(T));
    }
    widen(bit_cast<Pack<T, N>>(vector), values);
  }

  // Replaces the oldest row with the one at `offset`, or with nothing if that is negative.
  __device__ void request(int64_t offset) {
    if (needed_ && offset >= 0) {
      const char* source = source_ + offset;
      if constexpr (kCopies == 1) {
        copy_async<false>(slot(0), source);
      } else {
        source -= reinterpret_cast<uintptr_t>(source) % kVectorBytes;
        if (may_overrun_ && input_end_ - source < 2 * kVectorBytes) {
          copy_last_bytes(source);
        } else {
          copy_async<true>(slot(0), source);
          copy_async<true>(slot(1), source + kVectorBytes);
        }
      }
    }
    commit_copies();
    constexpr unsigned kStageBytes = kWarp * kCopies * kVectorBytes;
    constexpr unsigned kWarpMask = kStages * kStageBytes - 1;
    slot_ = (slot_ & ~kWarpMask) | ((slot_ + kStageBytes) & kWarpMask);
  }

 private:
  __device__ uint4* slot(int copy) const {
    return reinterpret_cast<uint4*>(shared_memory() + slot_) + copy * kWarp;
  }

  __device__ void copy_last_bytes(const char* source) const {
#pragma unroll 1
    for (unsigned i = 0; i < input_end_ - source; ++i)
      reinterpret_cast<char*>(slot(i / kVectorBytes))[i % kVectorBytes] = source[i];
  }

  const char* const input_end_;
  const char* source_;
  bool needed_, may_overrun_;
  unsigned slot_;
};

}  // namespace jaxops::resize
