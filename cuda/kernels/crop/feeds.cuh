// For the gradient: the boxes that touch a tile of an image, and which of their outputs it feeds.
#pragma once

#include "kernels/crop/band.cuh"
#include "kernels/crop/plan.h"

namespace jaxops::crop {

// The outputs that have one of `inputs` among their taps. Bands ascend, or in a flipped box
// descend.
__device__ inline Span outputs_fed(const Bands& bands, const Axis& axis, Span inputs) {
  const Span head = taps_of(bands, axis, 0), tail = taps_of(bands, axis, axis.outputs - 1);
  if (!inputs.meets({min(head.first, tail.first), max(head.end, tail.end)})) return {0, 0};
  const bool flipped = head.first > tail.first || head.end > tail.end;
  // Two searches side by side: for the bands that end before the inputs, and that start by them.
  int ended = 0, started = 0;
#pragma unroll 1
  for (int left = axis.outputs + 1; left > 1; left -= left / 2) {
    const auto nth = [&](int n) {
      return taps_of(bands, axis, flipped ? axis.outputs - n : n - 1);
    };
    const int end = nth(ended + left / 2).end, first = nth(started + left / 2).first;
    ended += end <= inputs.first ? left / 2 : 0;
    started += first < inputs.end ? left / 2 : 0;
  }
  return flipped ? Span{axis.outputs - started, axis.outputs - ended} : Span{ended, started};
}

struct Tile {
  int image, channel_group;
  Span rows, columns;

  __device__ explicit Tile(const GradientPlan& plan) {
    const auto [tile, group] = plan.channel_groups.divide(blockIdx.x);
    const auto [strip, across] = plan.tiles_across.divide(tile);
    const auto [nth, down] = plan.tiles_down.divide(strip);
    const int width = plan.columns.value(), height = plan.groups.value() * kGroupRows;
    image = nth;
    channel_group = group;
    rows = {down * height, min((down + 1) * height, plan.image.rows)};
    columns = {across * width, min((across + 1) * width, plan.image.columns)};
  }
};

__device__ inline BoxList& box_list() { return *reinterpret_cast<BoxList*>(shared_memory()); }

// After the list come the groups' feeds and then the columns', each for the `nth` box of a batch.
template <class W>
__device__ inline GroupFeeds<W>* group_feeds(const GradientPlan& plan, int nth) {
  return reinterpret_cast<GroupFeeds<W>*>(&box_list() + 1) + nth * plan.groups.value();
}

template <class W>
__device__ inline ColumnFeeds<W>* column_feeds(const GradientPlan& plan, int nth) {
  return reinterpret_cast<ColumnFeeds<W>*>(group_feeds<W>(plan, plan.batch)) +
         nth * plan.columns.value();
}

// Appends the boxes that touch the tile, from kThreads of `left`. Returns the list's new length.
__device__ inline int list_boxes(const GradientPlan& plan, const Tile& tile, Span left,
                                 int length) {
  BoxList& list = box_list();
  const int place = left.first + threadIdx.x, warp = threadIdx.x / kWarp;
  int box = -1;
  if (place < left.end) {
    const int4 covered = __ldg(plan.footprints + place);
    const int found = __ldg(plan.order + place);
    if (tile.rows.meets({covered.x, covered.y}) && tile.columns.meets({covered.z, covered.w}))
      box = found;
  }
  const bool touches = unsigned(box) < unsigned(plan.boxes);
  const unsigned lanes = lanes_where(touches), lane = threadIdx.x % kWarp;
  if (lane == 0) list.found[warp] = __popc(lanes);
  __syncthreads();
#pragma unroll
  for (int other = 0; other < GradientPlan::kThreads / kWarp; ++other) {
    if (touches && other == warp) list.boxes[length + __popc(lanes & ((1u << lane) - 1))] = box;
    length += list.found[other];
  }
  __syncthreads();
  return length;
}

// kGroupRows threads call this, and share the outputs.
template <class W>
__device__ inline void find_group_feeds(const GradientPlan& plan, int box, int row, int share,
                                        GroupFeeds<W>& feeds) {
  const Axis axis = rows_of(plan, box);
  const Span fed = outputs_fed(plan.bands, axis, {row, row + kGroupRows});
#pragma unroll 1
  for (int k = share; k < min(fed.count(), feeds.kStored); k += kGroupRows) {
    const Band<W> band(plan.bands, axis, fed.first + k);
    feeds.weights[k] = bit_cast<GroupWeights<W>>(band.template weights<kGroupRows>(row));
  }
  if (share == 0) feeds.first = fed.first, feeds.count = fed.count();
}

template <class W>
__device__ inline void find_column_feeds(const GradientPlan& plan, int box, int column,
                                         ColumnFeeds<W>& feeds) {
  const Axis axis = columns_of(plan, box);
  const Span fed = outputs_fed(plan.bands, axis, {column, column + 1});
  bool any = fed.count() > feeds.kStored;
#pragma unroll 1
  for (int k = 0; k < min(fed.count(), feeds.kStored); ++k) {
    const W weight = Band<W>(plan.bands, axis, fed.first + k).weight(column);
    feeds.weights[k] = weight;
    any |= weight != 0;
  }
  feeds.first = fed.first;
  feeds.count = any ? fed.count() : 0;
}

// Of one group or column, whose feeds lie `stride` apart from box to box.
template <class AnyFeeds>
__device__ inline Touching touching_of(const AnyFeeds* feeds, int stride, int count) {
  Touching touching{};
#pragma unroll 1
  for (int nth = 0; nth < count; ++nth, feeds += stride) {
    touching.at_all |= unsigned(feeds->count > 0) << nth;
    touching.widely |= unsigned(feeds->count > AnyFeeds::kStored) << nth;
  }
  return touching;
}

// The whole block calls this, for the first `count` boxes of the list. Returns whether any is wide.
template <class W>
__device__ inline bool find_feeds(const GradientPlan& plan, const Tile& tile, int count) {
  BoxList& list = box_list();
  const int groups = plan.groups.value(), columns = plan.columns.value();
  const int for_rows = count * groups * kGroupRows;
#pragma unroll 1
  for (int i = threadIdx.x; i < for_rows + count * columns; i += GradientPlan::kThreads) {
    if (i < for_rows) {
      const auto [nth, group] = plan.groups.divide(i / kGroupRows);
      find_group_feeds(plan, list.boxes[nth], tile.rows.first + group * kGroupRows, i % kGroupRows,
                       group_feeds<W>(plan, nth)[group]);
    } else {
      const auto [nth, column] = plan.columns.divide(i - for_rows);
      find_column_feeds(plan, list.boxes[nth], tile.columns.first + column,
                        column_feeds<W>(plan, nth)[column]);
    }
  }
  __syncthreads();
  Touching own{};
  if (const int column = threadIdx.x; column < columns) {
    own = list.columns[column] = touching_of(column_feeds<W>(plan, 0) + column, columns, count);
  } else if (const int group = GradientPlan::kThreads - 1 - column; group < groups) {
    own = list.groups[group] = touching_of(group_feeds<W>(plan, 0) + group, groups, count);
  }
  return __syncthreads_or(own.widely != 0);
}

}  // namespace jaxops::crop
