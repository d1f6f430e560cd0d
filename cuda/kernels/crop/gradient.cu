// The gradient in the images. A block owns a tile of an image, and lists the boxes that touch it. A
// thread takes a column of a group of rows. For each box in turn, it sums across each row of the
// crop that the group feeds, and adds that sum to the group's rows.
#include "kernels/crop/feeds.cuh"
#include "kernels/crop/plan.h"
#include "kernels/crop/store.cuh"
#include "kernels/crop/window.cuh"
#include "kernels/resize/shared/instantiate.cuh"

namespace jaxops::crop {
namespace {

using Plan = GradientPlan;

// The weights of one input, as add_window takes them.
template <class W>
struct Transposed {
  const Bands& bands;
  Axis axis;
  int input;
  Span taps;

  __device__ W weight(int output) const {
    return output < taps.end ? Band<W>(bands, axis, output).weight(input) : 0;
  }

  template <int N>
  __device__ Pack<W, N> weights(int output) const {
    Pack<W, N> found;
#pragma unroll
    for (int i = 0; i < N; ++i) found.at[i] = weight(output + i);
    return found;
  }
};

// A thread's part of the tile: a column of some groups, and its first channel.
template <int V>
struct Column {
  int place, channel;
  Span groups;

  __device__ Column(const Plan& plan, const Tile& tile) {
    const auto [layer, thread] = plan.layer_threads.divide(threadIdx.x);
    const auto [slow, fast] = (plan.planar ? plan.columns : plan.lanes).divide(thread);
    place = plan.planar ? fast : slow;
    channel = (tile.channel_group * plan.lanes.value() + (plan.planar ? slow : fast)) * V;
    const bool exists = channel < plan.channels && place < tile.columns.count();
    groups = Span{layer * plan.layer_groups, (layer + 1) * plan.layer_groups}.within(
        {0, exists ? (tile.rows.count() + kGroupRows - 1) / kGroupRows : 0});
  }
};

// For the boxes to which a pixel feeds more outputs than have their weights stored. Out of line, so
// that it takes no registers from the others.
template <class T, bool kIsVector>
__device__ __attribute__((noinline)) void add_wide_boxes(Sum<T>* target, const Plan& plan, int row,
                                                         unsigned boxes) {
  using W = Sum<T>;
  constexpr int V = Channels<T, kIsVector>::kCount;
  const Tile tile(plan);
  const Column<V> column(plan, tile);
  W sums[V] = {};
  for (; boxes; boxes &= boxes - 1) {
    const int nth = __ffs(boxes) - 1, box = box_list().boxes[nth];
    const auto weights = [&](const Axis& axis, const auto& feeds, int input) {
      return Transposed<W>{plan.bands, axis, input, {feeds.first, feeds.first + feeds.count}};
    };
    add_window(sums, Channels<T, kIsVector>(plan, column.channel),
               static_cast<const T*>(plan.input) + box * plan.crop.stride +
                   column.channel * plan.crop.channel_stride,
               plan.crop,
               weights(rows_of(plan, box), group_feeds<W>(plan, nth)[row / kGroupRows],
                       tile.rows.first + row),
               weights(columns_of(plan, box), column_feeds<W>(plan, nth)[column.place],
                       tile.columns.first + column.place));
  }
#pragma unroll
  for (int i = 0; i < V; ++i) target[i] += sums[i];
}

template <class W, int V>
__device__ void add_to_group(W (&sums)[kGroupRows][V], GroupWeights<W> weights, const W* line) {
#pragma unroll
  for (int row = 0; row < kGroupRows; ++row) {
#pragma unroll
    for (int i = 0; i < V; ++i) add_unless_zero(sums[row][i], weights.at[row], line[i]);
  }
}

template <class T, bool kIsVector, class W, int V>
__device__ void add_box(W (&sums)[kGroupRows][V], Channels<T, kIsVector> channels, const T* crop,
                        const Pixels& pixels, const GroupFeeds<W>& down,
                        const ColumnFeeds<W>& across) {
  // The rows of the crop whose loads are in flight together, as registers allow.
  constexpr int kLines = V > 4 ? 1 : 2;
  const int rows = down.count, columns = across.count;
  crop += int64_t{down.first} * pixels.row_stride + across.first * pixels.column_stride;
  int i = 0;
#pragma unroll 1
  do {
    W lines[kLines][V] = {};
    const T* source = crop;
    int j = 0;
#pragma unroll 1
    do {
      const W weight = across.weights[j];
      typename Channels<T, kIsVector>::Loaded packs[kLines];
#pragma unroll
      for (int k = 0; k < kLines; ++k) {
        packs[k] = channels.load_if(weight != 0 && (k == 0 || i + k < rows),
                                    k ? element_at(source, pixels.row_stride) : source, pixels);
      }
#pragma unroll
      for (int k = 0; k < kLines; ++k) channels.add(lines[k], weight, packs[k]);
      source = element_at(source, pixels.column_stride);
    } while (++j < columns);
#pragma unroll
    for (int k = 0; k < kLines; ++k) {
      if (k == 0 || i + k < rows) add_to_group(sums, down.weights[i + k], lines[k]);
    }
    crop = element_at(crop, kLines * uint32_t(pixels.row_stride));
  } while ((i += kLines) < rows);
}

}  // namespace

template <class T, bool kIsVector>
__global__ void __launch_bounds__(GradientPlan::kThreads, 4)
    gradient(const __grid_constant__ GradientPlan plan) {
  using W = Sum<T>;
  constexpr int V = Channels<T, kIsVector>::kCount;
  BoxList& list = box_list();
  const Tile tile(plan);
  Span left = Span{__ldg(plan.starts + tile.image), __ldg(plan.starts + tile.image + 1)}.within(
      {0, plan.boxes});
  // In local memory, and only used if the boxes take several batches, or some are wide.
  W carried[Plan::kMostLayerGroups][kGroupRows][V];
  bool carries = false;
  for (int length = 0;;) {
    for (; left.first < left.end && length < plan.batch; left.first += Plan::kThreads)
      length = list_boxes(plan, tile, left, length);
    const int count = min(length, plan.batch);
    const bool is_last = left.first >= left.end && length == count;
    const bool has_wide = find_feeds<W>(plan, tile, count);

    const Column<V> column(plan, tile);
    const Touching own = list.columns[column.place];
    if (has_wide) {
#pragma unroll 1
      for (int n = 0; n < column.groups.count() * kGroupRows; ++n) {
        const int row = column.groups.first * kGroupRows + n;
        const Touching other = list.groups[row / kGroupRows];
        W* const kept = carried[n / kGroupRows][n % kGroupRows];
        for (int i = 0; i < V && !carries; ++i) kept[i] = 0;
        if (const unsigned boxes = own.at_all & other.at_all & (own.widely | other.widely))
          add_wide_boxes<T, kIsVector>(kept, plan, row, boxes);
      }
      carries = true;
    }

    const Channels<T, kIsVector> channels(plan, column.channel);
    const T* const crops =
        pinned(static_cast<const T*>(plan.input) + column.channel * plan.crop.channel_stride);
    int64_t origin =
        tile.image * plan.image.stride + column.channel * plan.image.channel_stride +
        int64_t{tile.rows.first + column.groups.first * kGroupRows} * plan.image.row_stride +
        (tile.columns.first + column.place) * plan.image.column_stride;
#pragma unroll 1
    for (int group = column.groups.first; group < column.groups.end; ++group) {
      const Touching other = list.groups[group];
      W sums[kGroupRows][V] = {};
#pragma unroll 1
      for (unsigned boxes = own.at_all & ~own.widely & other.at_all & ~other.widely; boxes;
           boxes &= boxes - 1) {
        const int nth = __ffs(boxes) - 1;
        add_box(sums, channels, crops + list.boxes[nth] * plan.crop.stride, plan.crop,
                group_feeds<W>(plan, nth)[group], column_feeds<W>(plan, nth)[column.place]);
      }
      auto& kept = carried[group - column.groups.first];
      if (carries) {
#pragma unroll
        for (int i = 0; i < kGroupRows * V; ++i) sums[i / V][i % V] += kept[i / V][i % V];
      }
      if (is_last) {
        channels.store(plan, plan.image, origin, sums, tile.rows.count() - group * kGroupRows);
        origin += kGroupRows * int64_t{plan.image.row_stride};
      } else {
#pragma unroll
        for (int i = 0; i < kGroupRows * V; ++i) kept[i / V][i % V] = sums[i / V][i % V];
      }
    }
    if (is_last) return;

    carries = true;
    length -= count;
    const int later = int(threadIdx.x) < length ? list.boxes[count + threadIdx.x] : 0;
    __syncthreads();
    list.boxes[threadIdx.x] = later;
    __syncthreads();
  }
}

cudaError_t run(const GradientProblem& problem, const DeviceLimits& device, cudaStream_t stream) {
  const GradientPlan plan = plan_gradient(problem, device);
  return resize::with_number(plan.element, [&](auto type) {
    using T = typename decltype(type)::type;
    if constexpr (std::is_integral_v<T>) {
      return cudaErrorInvalidValue;
    } else {
      const auto kernel = plan.has_vectors ? gradient<T, (sizeof(T) < 8)> : gradient<T, false>;
      return launch(kernel, plan.launch, stream, plan);
    }
  });
}

}  // namespace jaxops::crop
