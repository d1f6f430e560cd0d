// Lists a box's rows once, so that copying them takes no division.
#pragma once

#include "kernels/resize/passes/plan.h"
#include "kernels/resize/shared/epilogue.cuh"

namespace jaxops::resize {

struct ListedRows {
  uint32_t list;

  __device__ explicit ListedRows(const BoxCopy& box) : list(shared_address(box.list_offset)) {}

  __device__ Offsets& operator()(int row) const {
    return at_shared<Pack<Offsets, 1>>(list)[row].at[0];
  }
};

// Two tiles can round an output differently, so a tile that moved back leaves out the rows that it
// shares, and lists one of its own in their place. The first warps are busy elsewhere. A barrier
// must follow.
__device__ inline void list_rows(const BoxCopy& box, int overlapping) {
#pragma unroll 1
  for (int row = blockDim.x - 1 - threadIdx.x; row < box.rows.size; row += blockDim.x) {
    Offsets listed{0, 0};
#pragma unroll 1
    for (int d = 0, rest = row; d < box.rows.count; ++d) {
      const auto& digit = box.rows.digits[d];
      const auto [above, index] = digit.length.divide(rest);
      const int own = max(index, overlapping >> (d + 1) & 1 ? box.overlaps[d + 1] : 0);
      listed.from += own * digit.stride.from;
      listed.to += own * digit.stride.to;
      rest = above;
    }
    ListedRows{box}(row) = listed;
  }
}

// Calls visit(StagedRows) for the result that the block holds at `shared`, less the shared start of
// each row.
template <class Visit>
__device__ inline void with_own_rows(const PassesPlan& plan, const BoxPlace& place, uint32_t shared,
                                     Visit visit) {
  const int left_out = place.overlapping & 1 ? plan.to.overlaps[0] : 0;
  RowCopy copy = plan.to.copy;
  copy.row_bytes -= left_out;
  visit(StagedRows<ListedRows>{copy, ListedRows(plan.to), plan.output,
                               pinned(place.output + left_out), shared + left_out});
}

}  // namespace jaxops::resize
