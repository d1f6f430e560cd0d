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

// Keeps kStages rows of a thread's columns in flight. Its slots are private: no barrier is needed.
template <class T, Access kAccess>
class RowStream {
 public:
  static constexpr int kColumns = kVectorBytes / sizeof(T);
  static constexpr int kPerCopy = copy_elements(sizeof(T), kAccess);
  static constexpr int kCopies = kColumns / kPerCopy;

  // Where a copy's elements lie in the strip.
  static __device__ int position(int copy) {
    const int lane = threadIdx.x % kWarp;
    return ((threadIdx.x - lane) * kCopies + copy * kWarp + lane) * kPerCopy;
  }

  __device__ RowStream(const ShrinkPlan& plan, const Strip& strip, int64_t origin) {
    const Geometry& g = plan.geometry;
    const int channels = static_cast<int>(g.channels);
    const int row_end = strip.end_input * channels;
    const int row_start = strip.first_input * channels + strip.first_channel - strip.lead;
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      const auto [plane, in_plane] = plan.plane_pitch.divide(position(i));
      const auto [pixel, channel] = plan.channels.divide(in_plane);
      const int64_t column = row_start + int64_t{pixel} * channels + channel;
      const bool needed = plane < strip.planes && channel < strip.channels && column < row_end;
      bytes_[i] = needed ? min(row_end - static_cast<int>(column), kPerCopy) * sizeof(T) : 0;
      const int64_t offset = origin + plane_offsets(g, strip.first_plane + plane).input + column;
      source_[i] = static_cast<const char*>(g.input) + offset * sizeof(T);
    }
    const int lane = threadIdx.x % kWarp;
    slot_ = ((threadIdx.x - lane) * kStages * kCopies + lane) * sizeof(Slot);
  }

  // Reads the oldest row. `misalignment` is the low bits of the offset it was requested with.
  __device__ void take(int misalignment, Sum<T>* values) const {
    await_copies<kStages - 1>();
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      const Slot held = *slot(i);
      if constexpr (kCutsWords) {
        const uint32_t word = __funnelshift_r(held.x, held.y, 8 * skipped_bytes(i, misalignment));
        widen(bit_cast<Pack<T, kPerCopy>>(word), values + i * kPerCopy);
      } else {
        widen(bit_cast<Pack<T, kPerCopy>>(held), values + i * kPerCopy);
      }
    }
  }

  // Replaces the oldest row with the one at `offset`, or with nothing if that is negative.
  __device__ void request(int64_t offset) {
#pragma unroll
    for (int i = 0; i < kCopies; ++i) {
      if (offset < 0 || !bytes_[i]) continue;
      if constexpr (kCutsWords) {
        const int skip = skipped_bytes(i, offset), end = skip + bytes_[i];
        const char* const word = source_[i] + offset - skip;
        copy_prefix_async(&slot(i)->x, word, min(end, 4));
        if (end > 4) copy_prefix_async(&slot(i)->y, word + 4, end - 4);
      } else {
        copy_async(slot(i), source_[i] + offset);
      }
    }
    commit_copies();
    constexpr unsigned kStageBytes = kWarp * kCopies * sizeof(Slot);
    constexpr unsigned kWarpMask = kStages * kStageBytes - 1;
    slot_ = (slot_ & ~kWarpMask) | ((slot_ + kStageBytes) & kWarpMask);
  }

 private:
  using Slot = Bits<ring_slot_bytes(sizeof(T), kAccess) / kCopies>;
  static constexpr bool kCutsWords = sizeof(Slot) > kPerCopy * sizeof(T);

  __device__ Slot* slot(int copy) const {
    return reinterpret_cast<Slot*>(shared_memory() + slot_) + copy * kWarp;
  }

  __device__ int skipped_bytes(int copy, unsigned offset) const {
    return (static_cast<unsigned>(reinterpret_cast<uintptr_t>(source_[copy])) + offset) % 4;
  }

  const char* source_[kCopies];
  int bytes_[kCopies];
  unsigned slot_;
};

// Finished rows in shared memory. Each run of 32 units has its rows together, so that they are a
// constant apart. Runs of single sums are also skewed by one, against bank conflicts.
template <class T, Access kAccess>
class RowBatch {
  using W = Sum<T>;
  using Stream = RowStream<T, kAccess>;
  static constexpr int N = Stream::kColumns;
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
        at(Stream::position(i / Stream::kPerCopy))[row * kWarp + i % Stream::kPerCopy] = unit;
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
    return reinterpret_cast<Unit*>(shared_memory() + plan_.batch_offset) +
           (position + position / kWarp * kRunGap);
  }

  // Sums kUnits units of a run, from `first` on, over the item's taps in order.
  template <int kUnits>
  __device__ void reduce(const Item& item, int first, W* sums) const {
    const Taps& taps = plan_.geometry.across.taps;
    const auto add = [&](W weight, int tap) {
      const Unit* const units = at(item.position + tap * plan_.channel_items.value());
#pragma unroll
      for (int u = 0; u < kUnits; ++u) {
        const Unit unit = units[(first + u) * kWarp];
        add_tap<kPerUnit>(sums + u * kPerUnit, weight, unit.at);
      }
    };
    if (!taps.weights) return add(1, 0);
    const W* const weights = static_cast<const W*>(taps.weights);
    int entry = item.entry;
#pragma unroll 4
    for (int k = 0; k < taps.width; ++k, entry += taps.stored)
      add(__ldg(element_at(weights, entry)), k);
  }

  const ShrinkPlan& plan_;
  T* output_;
};

template <class T, int kWalk, Access kAccess>
__global__ void __launch_bounds__(kMaxShrinkThreads, sizeof(T) > 1 ? 2 : 1)
    shrink(const __grid_constant__ ShrinkPlan plan) {
  using W = Sum<T>;
  using Stream = RowStream<T, kAccess>;
  constexpr int N = Stream::kColumns;
  static_assert(sizeof(Step<W, kWalk>) == step_bytes(sizeof(T), kWalk));

  const Geometry& g = plan.geometry;
  const Strip strip(plan, kAccess == Access::kRow ? N : 1);
  const Band depth = band_of(g.depth.taps, strip.depth);
  const int first_input = band_of(g.walk.taps, strip.first_row).start;
  const int end_input = band_of(g.walk.taps, strip.end_row - 1).start + g.walk.taps.width;
  const int steps = max(0, min(end_input - first_input, plan.input_rows)) * g.depth.taps.width;

  Stream stream(plan, strip, depth.start * g.depth.input_stride + first_input * g.walk.input_stride);
#pragma unroll 1
  for (int i = 0; i < kStages; ++i) stream.request(step_offset<T>(plan, i, steps));

  auto* step = reinterpret_cast<Step<W, kWalk>*>(shared_memory() + plan.steps_offset);
#pragma unroll 1
  for (int i = threadIdx.x; i < steps; i += blockDim.x) {
    const auto [row, tap] = plan.depth_taps.divide(i);
    const Band feeds = band_of(g.walk.transposed, first_input + row);
    const W gain = kWidenGain<T> * weight_of<W>(g.depth.taps, depth.entry, tap);
#pragma unroll
    for (int k = 0; k < kWalk; ++k)
      step[i].weights[k] = gain * weight_of<W>(g.walk.transposed, feeds.entry, k);
    step[i].refill_offset = step_offset<T>(plan, i + kStages, steps);
    step[i].first_output = feeds.start;
    step[i].misalignment = step_offset<T>(plan, i, steps) & 3;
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
