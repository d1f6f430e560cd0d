// Resizes an axis within the slices of one group. A thread sums the taps of one output column.
#pragma once

#include "kernels/resize/separable_tile/chunks.cuh"

namespace jaxops::resize {

template <class T>
constexpr int kGroupSlices = group_slices(sizeof(T));

template <class T>
using SliceGroup = Pack<Sum<T>, kGroupSlices<T>>;

// A group from elements of the input's chunk.
template <class T>
__device__ inline SliceGroup<T> gather_group(uint32_t address, int pitch) {
  SliceGroup<T> group;
#pragma unroll
  for (int s = 0; s < kGroupSlices<T>; ++s)
    group.at[s] = as_sum(*at_shared<T>(address + s * pitch));
  return group;
}

__device__ inline Column column_of(const TilePass& pass, Start start, int index) {
  const int position = pass.outputs.divide(pass.inner.divide(index).quotient).remainder;
  const Band band = band_of(pass.taps, start.output + position);
  // The clamp matters only to a table that breaks its own description.
  const int tap = max(0, min(band.start - start.input, pass.inputs - pass.taps.width));
  const Offsets offsets = pass.columns(index);
  return {static_cast<uint16_t>(offsets.from + tap * pass.tap_stride),
          static_cast<uint16_t>(offsets.to), band.entry};
}

__device__ inline Column& listed_column(const TilePass& pass, int index) {
  return *at_shared<Column>(shared_address(pass.list_start) + index * sizeof(Column));
}

// A barrier is not needed: each thread reads only what it lists.
__device__ inline void list_columns(const TilePass& pass, Start start) {
#pragma unroll 1
  for (int i = threadIdx.x; i < pass.columns.size; i += blockDim.x)
    listed_column(pass, i) = column_of(pass, start, i);
}

// Calls write(target, sums) for each column, with the taps that read(address) gives.
template <class T, class Read, class Write>
__device__ inline void run_pass(const TilePass& pass, uint32_t source, Read read, Write write) {
#pragma unroll 1
  for (int i = threadIdx.x; i < pass.columns.size; i += blockDim.x) {
    const Column column = listed_column(pass, i);
    uint32_t address = source + column.source;
    SliceGroup<T> sums{};
    for_taps<Sum<T>>(pass.taps, column.entry, [&](Sum<T> weight) {
      add_tap<T, kGroupSlices<T>>(sums.at, weight, read(address).at);
      address += pass.tap_stride;
    });
    write(column.target, sums);
  }
}

}  // namespace jaxops::resize
