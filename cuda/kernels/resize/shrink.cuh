// For many taps, such as a thumbnail or the gradient of an upsample: bound by loads. A thread
// streams down its input columns, adding each row to the few output rows that it feeds. Finished
// rows gather in shared memory, where the block reduces them across.
#pragma once

#include <climits>

#include "kernels/resize/lookup.cuh"
#include "kernels/resize/plan.h"

namespace jaxops::resize {

// A block's share of the output, and the input that it needs.
struct Strip {
  int first_plane, planes;
  int first_pixel, pixels;
  int first_channel, channels;
  int first_input, end_input;  // Pixels.
  int lead;                    // Elements loaded before the first, to start on a vector.
  int depth, first_row, end_row;

  __device__ Strip(const ShrinkPlan& plan, int alignment) {
    const Geometry& g = plan.geometry;
    const auto [after_channels, channel_tile] = plan.channel_tiles.divide(blockIdx.x);
    const auto [after_strips, strip] = plan.strips.divide(after_channels);
    const auto [after_depths, depth_index] = plan.depths.divide(after_strips);
    const auto [plane_group, chunk] = plan.chunks.divide(after_depths);
    first_plane = plane_group * plan.planes;
    planes = min(plan.planes, static_cast<int>(g.planes) - first_plane);
    first_pixel = strip * plan.pixels.value();
    pixels = min(plan.pixels.value(), g.across.taps.outputs - first_pixel);
    first_channel = channel_tile * plan.channels.value();
    channels = min(plan.channels.value(), static_cast<int>(g.channels) - first_channel);
    first_input = band_of(g.across.taps, first_pixel).start;
    end_input = band_of(g.across.taps, first_pixel + pixels - 1).start + g.across.taps.width;
    lead = first_input * g.channels % alignment;
    depth = depth_index;
    first_row = chunk * plan.rows;
    end_row = first_row + min(plan.rows, g.walk.taps.outputs - first_row);
  }
};

// In bytes from the block's first step; negative past its last.
template <class T>
__device__ inline int64_t step_offset(const ShrinkPlan& plan, int step, int steps) {
  const Geometry& g = plan.geometry;
  const auto [row, tap] = plan.depth_taps.divide(step);
  if (step >= steps) return -1;
  return (row * g.walk.input_stride + tap * g.depth.input_stride) * sizeof(T);
}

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

// Finished rows in shared memory. Each run of 32 units has its rows together, so that they are a
// constant apart. Runs of single sums are also skewed by one, against bank conflicts.
template <class T, Access kAccess>
class RowBatch {
  using W = Sum<T>;
  static constexpr int N = kVectorBytes / sizeof(T);
  static constexpr bool kVectors = kAccess == Access::kChannels;
  static constexpr int kPerUnit = kVectors ? kVectorBytes / sizeof(W) : 1;
  static constexpr int kUnitsPerItem = kVectors ? N / kPerUnit : 1;
  using Unit = Pack<W, kPerUnit>;

 public:
  // Works out the items once; a barrier must follow.
  __device__ RowBatch(const ShrinkPlan& plan, const Strip& strip, int64_t origin) : plan_(plan) {
    const Geometry& g = plan.geometry;
    const Taps& taps = g.across.taps;
    const int channels = static_cast<int>(g.channels), pitch = plan.channel_items.value();
    const int per_item = kVectors ? N : 1;
    const int last = blockDim.x * (N / per_item) - 1 - (taps.width - 1) * pitch;
    // Planes are stored in ascending order, so no target is negative.
    const int64_t first_plane = plane_offsets(g, strip.first_plane).output;
    output_ = static_cast<T*>(g.output) + origin + first_plane +
              (strip.first_pixel * channels + strip.first_channel);
#pragma unroll 1
    for (int i = threadIdx.x; i < plan.row_items.value(); i += blockDim.x) {
      const auto [plane_pixel, channel] = plan.channel_items.divide(i);
      const auto [plane, pixel] = plan.pixels.divide(plane_pixel);
      items()[i].position = -1;
      if (plane >= strip.planes || pixel >= strip.pixels || channel * per_item >= strip.channels)
        continue;
      const Band band = band_of(taps, strip.first_pixel + pixel);
      const int position = (plane * plan.plane_pitch.value() + strip.lead) / per_item +
                           (band.start - strip.first_input) * pitch + channel;
      const int plane_step = plane_offsets(g, strip.first_plane + plane).output - first_plane;
      // `last` matters only to a table that breaks its own description.
      items()[i] = {min(position, last), band.entry,
                    plane_step + pixel * channels + channel * per_item};
    }
  }

  __device__ void put(int row, const W* values) const {
#pragma unroll
    for (int i = 0; i < N; i += kPerUnit) {
      Unit unit;
#pragma unroll
      for (int e = 0; e < kPerUnit; ++e) unit.at[e] = values[i + e];
      if constexpr (kVectors) {
        at(threadIdx.x)[(row * kUnitsPerItem + i / kPerUnit) * kWarp] = unit;
      } else {
        at(threadIdx.x * N)[row * kWarp + i] = unit;
      }
    }
  }

  // Reduces the first `rows` rows across, and writes them after those already written.
  __device__ void flush(int rows) {
    const int64_t row_stride = plan_.geometry.walk.output_stride;
    const int count = plan_.row_items.value() * (kVectors ? rows : 1);
#pragma unroll 1
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
      const auto [row, index] = kVectors ? plan_.row_items.divide(i) : QuotientRemainder{0, i};
      const Item item = items()[index];
      if (item.position < 0) continue;
      if constexpr (kVectors) {
        W sums[N] = {};
        reduce<kUnitsPerItem>(item, row * kUnitsPerItem, sums);
        store_pack(element_at(output_, item.target) + row * row_stride, narrow<T, N>(sums));
      } else {
        W sums[kBatchRows] = {};
        reduce<kBatchRows>(item, 0, sums);
        T* target = element_at(output_, item.target);
#pragma unroll
        for (int r = 0; r < kBatchRows; ++r, target += row_stride) {
          if (r < rows) store_pack(target, narrow<T, 1>(sums + r));
        }
      }
    }
    output_ += kBatchRows * row_stride;
  }

 private:
  __device__ Item* items() const {
    return reinterpret_cast<Item*>(shared_memory() + plan_.items_offset);
  }

  __device__ Unit* at(unsigned position) const {
    constexpr int kRunGap = (kBatchRows * kUnitsPerItem - 1) * kWarp + !kVectors;
    const unsigned bytes = position * sizeof(Unit) + position / kWarp * (kRunGap * sizeof(Unit));
    return reinterpret_cast<Unit*>(shared_memory() + plan_.batch_offset + bytes);
  }

  // Sums kUnits units of a run, from `first` on, over the item's taps in order.
  template <int kUnits>
  __device__ void reduce(const Item& item, int first, W* sums) const {
    const Taps& taps = plan_.geometry.across.taps;
    const int pitch = plan_.channel_items.value();
    const auto add = [&](W weight, int position, bool skip_zero) {
      if (skip_zero && weight == 0) return;
      const Unit* const units = at(position) + first * kWarp;
#pragma unroll
      for (int u = 0; u < kUnits; ++u) {
        const Unit unit = units[u * kWarp];
#pragma unroll
        for (int e = 0; e < kPerUnit; ++e)
          sums[u * kPerUnit + e] = fma(weight, unit.at[e], sums[u * kPerUnit + e]);
      }
    };
    Pack<W, kTapGroup> weights = first_weights<W, kTapGroup>(taps, item.entry);
    const W* address = static_cast<const W*>(taps.weights) + item.entry * kTapGroup;
    int left = taps.width, position = item.position;
#pragma unroll 1
    for (; left >= kTapGroup; left -= kTapGroup, position += kTapGroup * pitch) {
      // Weights are loaded a turn ahead: they come from L2 as often as from L1.
      const Pack<W, kTapGroup> current = weights;
      address += taps.stored * kTapGroup;
      if (left > kTapGroup) weights = load_pack<kTapGroup>(address);
#pragma unroll
      for (int k = 0; k < kTapGroup; ++k) add(current.at[k], position + k * pitch, false);
    }
#pragma unroll
    for (int k = 0; k < kTapGroup - 1; ++k) {
      if (k < left) add(weights.at[k], position + k * pitch, false);
    }

    if (!needs_second_sum<T, kUnits * kPerUnit>(sums)) return;
#pragma unroll
    for (int i = 0; i < kUnits * kPerUnit; ++i) sums[i] = 0;
#pragma unroll 1
    for (int k = 0; k < taps.width; ++k)
      add(weight_of<W>(taps, item.entry, k), item.position + k * pitch, true);
  }

  const ShrinkPlan& plan_;
  T* output_;
};

template <class T, int kWalk, Access kAccess>
__global__ void __launch_bounds__(kMaxShrinkThreads, sizeof(T) == 2 || sizeof(T) == 4 ? 2 : 1)
    shrink(const __grid_constant__ ShrinkPlan plan) {
  using W = Sum<T>;
  constexpr int N = kVectorBytes / sizeof(T);
  static_assert(sizeof(Step<W, kWalk>) == step_bytes(sizeof(T), kWalk));

  const Geometry& g = plan.geometry;
  const Strip strip(plan, kAccess == Access::kRow ? N : 1);
  const Band depth = band_of(g.depth.taps, strip.depth);
  const int first_input = band_of(g.walk.taps, strip.first_row).start;
  const int end_input = band_of(g.walk.taps, strip.end_row - 1).start + g.walk.taps.width;
  const int steps = max(0, min(end_input - first_input, plan.input_rows)) * g.depth.taps.width;

  const int64_t reach = (end_input - first_input) * g.walk.input_stride + g.depth.taps.width * g.depth.input_stride;
  RowStream<T, kAccess> stream(plan, strip, depth.start * g.depth.input_stride + first_input * g.walk.input_stride, reach * sizeof(T));
#pragma unroll 1
  for (int i = 0; i < kStages; ++i) stream.request(step_offset<T>(plan, i, steps));

  auto* step = reinterpret_cast<Step<W, kWalk>*>(shared_memory() + plan.steps_offset);
#pragma unroll 1
  for (int i = threadIdx.x; i < steps; i += blockDim.x) {
    const auto [row, tap] = plan.depth_taps.divide(i);
    const Band feeds = band_of(g.walk.transposed, first_input + row);
    const W gain = kWidenGain<T> * weight_of<W>(g.depth.taps, depth.entry, tap);
    const Pack<W, kWalk> weights = first_weights<W, kWalk>(g.walk.transposed, feeds.entry);
#pragma unroll
    for (int k = 0; k < kWalk; ++k) step[i].weights[k] = gain * weights.at[k];
    step[i].refill_offset = step_offset<T>(plan, i + kStages, steps);
    step[i].first_output = feeds.start;
    step[i].misalignment = step_offset<T>(plan, i, steps) % kVectorBytes;
  }
  if (threadIdx.x == 0) step[steps].first_output = INT_MAX;
  RowBatch<T, kAccess> batch(
      plan, strip, strip.depth * g.depth.output_stride + strip.first_row * g.walk.output_stride);
  __syncthreads();

  W window[kWalk][N] = {};  // The sums of output rows `row` and onward.
  int batched = 0, next_output = step->first_output;
#pragma unroll 1
  for (int row = min(strip.first_row, next_output); row < strip.end_row; ++row) {
#pragma unroll 1
    while (next_output <= row) {
      const Step<W, kWalk> current = *step++;
      next_output = step->first_output;
      W values[N];
      stream.take(current.misalignment, values);
#pragma unroll
      for (int k = 0; k < kWalk; ++k) add_tap<N>(window[k], current.weights[k], values);
      stream.request(current.refill_offset);
    }
    if (row >= strip.first_row) {
      if (batched == 0) __syncthreads();  // The previous batch has been read.
      batch.put(batched++, window[0]);
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
#pragma unroll
      for (int k = 0; k < kWalk; ++k) window[k][i] = k + 1 < kWalk ? window[k + 1][i] : 0;
    }
    if (batched == kBatchRows || row + 1 == strip.end_row) {
      __syncthreads();
      batch.flush(batched);
      batched = 0;
    }
  }
  await_copies<0>();
}

}  // namespace jaxops::resize
