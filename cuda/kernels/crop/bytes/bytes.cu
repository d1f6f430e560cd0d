// For uint8 with few channels, where multiply-adds take three times as long as memory does. Both
// passes run on tensor cores, and what lies between them stays in registers: a warp owns 16 columns
// of a crop, resizes 16 rows of the image across, and adds those down into two groups of 8 rows.
// A finished group is written, and the next takes its place.
//
// A byte is read as the subnormal float16 with the same bits. A weight, and a sum between the
// passes, is the sum of two float16. Bytes have no NaN for a zero weight to spread.
#include "kernels/crop/bytes/passes.cuh"
#include "kernels/crop/window.cuh"

namespace jaxops::crop {
namespace {

using namespace u8;

// For a box with no image, or one so much larger than its image that the tables cannot hold it.
__device__ __attribute__((noinline)) void sum_windows(const Plan& plan) {
  const Tile tile(plan);
  const int image = image_of(plan, tile.box);
  Channels<uint8_t, false> channels(plan, 0);
  channels.count = plan.crop.column_stride;
  const uint8_t* const source = static_cast<const uint8_t*>(plan.input) +
                                image * plan.image.stride + tile.plane * plan.image.channel_stride;
  const int column = tile.columns.first + threadIdx.x % kSide;
  if (column >= tile.columns.end) return;
#pragma unroll 1
  for (int row = tile.rows.first + threadIdx.x % kWarp / kSide; row < tile.rows.end; row += 2) {
    float sums[1][channels.kCount] = {};
    if (image >= 0) {
      add_window(sums[0], channels, source, plan.image,
                 Band<float>(plan.bands, rows_of(plan, tile.box), row),
                 Band<float>(plan.bands, columns_of(plan, tile.box), column));
    }
    channels.store(plan, plan.crop,
                   tile.box * plan.crop.stride + tile.plane * plan.crop.channel_stride +
                       int64_t{row} * plan.crop.row_stride + column * channels.count,
                   sums);
  }
}

}  // namespace

template <int C>
__global__ void __launch_bounds__(BytesPlan::kMaxWarps* kWarp, C < 4 ? 4 : 3)
    bytes(const __grid_constant__ BytesPlan plan) {
  const Tile tile(plan);
  if (tile.rows.count() <= 0) return;
  // All that comes from global memory is asked for before any of it is used.
  const int image = image_of(plan, tile.box), lane = threadIdx.x % kWarp;
  const Axis across = columns_of(plan, tile.box), down = rows_of(plan, tile.box);
  const Band<float> column_band(plan.bands, across, tile.columns.first + lane / 2);
  const Band<float> row_band(plan.bands, down, tile.rows.first + threadIdx.x);
  const Span taps = inputs_of(plan.bands, across, tile.columns.first, kSide);
  const Groups groups(plan, tile);
  const int rows = groups.count * Plan::kGroupRows;
  const Span pixels = to_stream(taps, plan.image.columns);

  const uint32_t own = shared_address(plan.warps_offset + warp_start() / kWarp * plan.warp_bytes);
  const bool has_work = from_lane(image >= 0 && tile.columns.count() > 0, 0);
  Stream<C> stream(plan, image * plan.image.stride + tile.plane * plan.image.channel_stride, pixels,
                   groups, own, has_work);
#pragma unroll 1
  for (int i = 0; i < 2; ++i) stream.request();

  if (threadIdx.x == 0) *at_shared<uint4>(shared_address(0)) = {};
  const Columns columns(plan, column_band, pixels.first, own + 2 * kSide * Plan::kPitch);
  bool fits = columns.fit && image >= 0;
#pragma unroll 1
  for (int row = threadIdx.x; row < rows; row += blockDim.x) {
    fits &= weigh_row(
        plan, groups,
        row < blockDim.x ? row_band : Band<float>(plan.bands, down, tile.rows.first + row), row);
  }
  if (__syncthreads_or(!fits)) {
    await_copies<0>();
    return sum_windows(plan);
  }

  const GroupWriter<C> writer(plan, tile);
  const uint32_t minus_one = pinned(lane / 8 == lane % 4 ? 0xbc00u << lane / 4 % 2 * 16 : 0);
  const int steps = (pixels.count() + kSide - 1) / kSide;
#pragma unroll 1
  for (int nth = has_work ? 0 : groups.count; nth < groups.count; nth += groups.per_turn) {
    const Span walk = groups.rows_from(nth);
    const int end = min(nth + groups.per_turn, groups.count);
    const uint32_t entries = shared_address(Plan::kEntriesOffset) + lane / 4 * sizeof(RowEntry);
    GroupSums<C> even(nth, end, entries), odd(nth + 1, end, entries);
#pragma unroll 1
    for (int y = walk.first; y < walk.end; y += kSide, stream.request()) {
      float sums[2][C][4] = {};
      sum_across(sums, plan, stream, y, columns.table, steps);
      const SummedRows<C> summed(sums, minus_one);
      const int quad = (y >> 2) + lane % 4;
      const int next_quad = y + kSide < walk.end ? (y + kSide) >> 2 : kMaxLength;
      even.add(summed, quad, next_quad, writer, stream.oldest_stage());
      odd.add(summed, quad, next_quad, writer, stream.oldest_stage());
    }
  }
}

cudaError_t launch_bytes(const BytesPlan& plan, cudaStream_t stream) {
  return with_constant<1, 3, 4>(plan.image.column_stride, [&](auto channels) {
    return launch(bytes<channels.value>, plan.launch, stream, plan);
  });
}

}  // namespace jaxops::crop
