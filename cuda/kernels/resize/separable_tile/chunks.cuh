// Where a block's box lies, and the way of its chunks to and from shared memory.
#pragma once

#include "kernels/resize/separable_tile/plan.h"
#include "kernels/resize/shared/epilogue.cuh"
#include "kernels/resize/shared/taps.cuh"

namespace jaxops::resize {

// Where a box starts along one axis.
struct Start {
  int output, input;
};

struct Origin {
  int64_t input = 0, output = 0;  // Bytes.
  Start walk, first_pass, last_pass;

  __device__ explicit Origin(const TilePlan& plan) {
#pragma unroll 1
    for (int a = 0, rest = blockIdx.x; a < plan.axis_count; ++a) {
      const TileAxis& axis = plan.axes[a];
      Start start{0, 0};
      if (axis.outputs < axis.taps.outputs || axis.inputs < axis.taps.inputs) {
        const auto [above, tile] = axis.tiles.divide(rest);
        rest = above;
        start.output = min(tile * axis.outputs, axis.taps.outputs - axis.outputs);
        start.input = min(band_of(axis.taps, start.output).start, axis.taps.inputs - axis.inputs);
        input += start.input * axis.input_stride;
        output += start.output * axis.output_stride;
      }
      if (a == plan.walk) walk = start;
      if (a == plan.first_pass.axis) first_pass = start;
      if (a == plan.last_pass.axis) last_pass = start;
    }
  }
};

// Goes through the chunks of each walk in turn.
template <class Byte>
struct ChunkCursor {
  Byte* address;
  int index = 0;

  __device__ const RowCopy& copy(const Chunks& chunks) const {
    return index + 1 == chunks.count ? chunks.last_copy : chunks.copy;
  }

  __device__ void advance(const Chunks& chunks) {
    const bool was_last = index + 1 == chunks.count;
    address += was_last ? chunks.rewind : chunks.stride;
    index = was_last ? 0 : index + 1;
  }
};

// Keeps one chunk of the input on its way while the block reads another.
class ChunkLoader {
 public:
  __device__ ChunkLoader(const TilePlan& plan, const Origin& origin)
      : plan_(plan), cursor_{plan.input + origin.input}, left_(plan.walks * plan.from.count) {
    request();
  }

  // The address of the next chunk. All threads must call this, once they have read the last.
  __device__ uint32_t next() {
    await_copies<0>();
    __syncthreads();
    const uint32_t arrived = requested_;
    if (left_ > 0) request();
    return arrived;
  }

 private:
  __device__ void request() {
    const Chunks& from = plan_.from;
    requested_ =
        aligned_as(cursor_.address, shared_address(from.start + (--left_ & 1) * from.bytes));
    load_rows(cursor_.copy(from), from.rows, cursor_.address, requested_,
              {plan_.input, plan_.input_end});
    cursor_.advance(from);
  }

  const TilePlan& plan_;
  ChunkCursor<const char> cursor_;
  int left_;
  uint32_t requested_;
};

template <class T>
class ChunkStorer {
 public:
  __device__ ChunkStorer(const TilePlan& plan, const Origin& origin)
      : plan_(plan), cursor_{plan.output + origin.output} {
    prefetch_addends<T>(plan.epilogue, rows());
  }

  // Where the block puts the next chunk.
  __device__ uint32_t address() const {
    return aligned_as(cursor_.address, shared_address(plan_.to.start));
  }

  // A barrier must come before and after.
  __device__ void store(bool is_last_walk) {
    store_staged_rows<T>(plan_.epilogue, rows());
    cursor_.advance(plan_.to);
    if (cursor_.index > 0 || !is_last_walk) prefetch_addends<T>(plan_.epilogue, rows());
  }

 private:
  __device__ StagedRows<Digits<kMaxTileAxes>> rows() const {
    return {cursor_.copy(plan_.to), plan_.to.rows, plan_.output, cursor_.address, address()};
  }

  const TilePlan& plan_;
  ChunkCursor<char> cursor_;
};

}  // namespace jaxops::resize
