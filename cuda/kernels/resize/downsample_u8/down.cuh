// The walk down, as products on tensor cores: 16 columns by a step's 16 rows, times those rows'
// weights for a group of 8 output rows. Bytes have no NaN for a zero weight to spread.
#pragma once

#include "kernels/resize/downsample_u8/stream.cuh"

namespace jaxops::resize {

// A byte is read as the subnormal float16 with the same bits, byte * 2^-24. A weight is the sum of
// two float16, scaled so that the smaller keeps its bits. Powers of two change no rounding.
constexpr float kHalfWeightGain = 0x1p8f;
constexpr float kFinishedGain = 0x1p24f / kHalfWeightGain;

class DownWeights {
  using Plan = DownsampleU8Plan;

 public:
  // A barrier must follow, and another after `fill`.
  __device__ DownWeights(const Plan& plan, const DownsampleU8Tile& tile) : plan_(plan) {
#pragma unroll 1
    for (int i = threadIdx.x; i < (tile.steps + tile.groups - 1) * Plan::kVisitVectors;
         i += blockDim.x)
      fragments()[i] = {};
    const Taps& feeds = plan.geometry.walk.transposed;
    const auto group_fed = [&](int row, int tap) {
      const int output = band_of(feeds, tile.first_input_row + min(row, tile.input_rows - 1)).start;
      return min(max(0, output + tap - tile.first_row) / Plan::kGroupRows, tile.groups - 1);
    };
#pragma unroll 1
    for (int step = threadIdx.x; step < tile.steps; step += blockDim.x) {
      const int row = step * Plan::kStepRows, next_row = row + Plan::kStepRows;
      steps()[step] = {max(group_fed(row, 0), group_fed(next_row - 1, feeds.width - 1) - 1),
                       step + 1 < tile.steps ? group_fed(next_row, 0) : tile.groups};
    }
  }

  __device__ void fill(const DownsampleU8Tile& tile) const {
    const Taps& feeds = plan_.geometry.walk.transposed;
#pragma unroll 1
    for (unsigned row = threadIdx.x; row < tile.input_rows; row += blockDim.x) {
      const int step = row / Plan::kStepRows, k = row % Plan::kStepRows;
      const int shift = plan_.lane_row_shift, reader = k >> shift & 3;
      const int index = (k & ((1 << shift) - 1)) | k >> (shift + 2) << shift;
      const int first_group = step ? steps()[step - 1].next_group : 0;
      const Band band = band_of(feeds, tile.first_input_row + row);
      const auto weights = first_weights<float, Plan::kGroupRows + 2>(feeds, band.entry);
#pragma unroll
      for (int tap = 0; tap <= Plan::kGroupRows; ++tap) {
        if (tap >= feeds.width) break;
        const unsigned output = band.start + tap - tile.first_row;
        if (output < first_group * Plan::kGroupRows || output >= tile.rows) continue;
        const int group = output / Plan::kGroupRows, visited = max(first_group, group - 1);
        const int lane = output % Plan::kGroupRows * 4 + reader;
        __half* const halves =
            reinterpret_cast<__half*>(fragments() + (step + visited) * Plan::kVisitVectors +
                                      (group - visited) * kWarp + lane);
        const float weight = kHalfWeightGain * weights.at[tap];
        const __half high = __float2half_rn(weight);
        halves[index] = high;
        halves[index + 4] = __float2half_rn(weight - __half2float(high));
      }
    }
  }

  __device__ StepVisits* steps() const {
    return reinterpret_cast<StepVisits*>(shared_memory() + plan_.steps_offset);
  }

  // [visit][group][lane]: the operand of the weights' high parts, and that of their low parts.
  __device__ uint4* fragments() const {
    return reinterpret_cast<uint4*>(shared_memory() + plan_.down_offset);
  }

 private:
  const Plan& plan_;
};

// Each quad of lanes has a vector of columns, and each of its lanes two rows of a group. A quad
// takes the bytes of a word in an order of its own, so that four quads store to different banks.
class DownSums {
  using Plan = DownsampleU8Plan;

 public:
  __device__ explicit DownSums(const Plan& plan) {
    const int quad = threadIdx.x / 4, row = threadIdx.x % 4 * 2;
    order_ = pinned(quad % 4 * 0x1111);
    fragments_ = pinned(shared_address(plan.down_offset + threadIdx.x % kWarp * kVectorBytes));
    finished_ = pinned(shared_address(plan.finished_offset + row * sizeof(float) +
                                      quad * kVectorBytes * Plan::kColumnBytes));
  }

  template <bool kRagged>
  __device__ void add(const StepStream<kRagged>& stream, int visit) {
    const Pack<uint32_t, 4> rows[] = {stream.read(0), stream.read(1), stream.read(2),
                                      stream.read(3)};
    // nvcc 13.0 never finishes if the visit is added to the pointer instead.
    const uint4* const fragments =
        at_shared<uint4>(fragments_ + visit * Plan::kVisitVectors * kVectorBytes);
    const uint4 weights[] = {fragments[0], fragments[kWarp]};
#pragma unroll
    for (int pair = 0; pair < kPairs; ++pair) {
      const uint32_t selector = (pair % 2 ? 0x7632 : 0x5410) ^ order_;
      const uint32_t upper = __byte_perm(rows[0].at[pair / 2], rows[1].at[pair / 2], selector);
      const uint32_t lower = __byte_perm(rows[2].at[pair / 2], rows[3].at[pair / 2], selector);
      const uint4 bytes = {upper & 0x00ff00ff, __byte_perm(upper, 0, 0x4341), lower & 0x00ff00ff,
                           __byte_perm(lower, 0, 0x4341)};
#pragma unroll
      for (int group = 0; group < 2; ++group) {
        add_matrix_product(sums_[group][pair], bytes, {weights[group].z, weights[group].w});
        add_matrix_product(sums_[group][pair], bytes, {weights[group].x, weights[group].y});
      }
    }
  }

  // Stores the first group as [column][row], and moves on by one.
  __device__ void finish_group() {
#pragma unroll
    for (int i = 0; i < kVectorBytes; ++i) {
      const uint32_t word = finished_ + (i % 4 ^ order_ % 4) * Plan::kColumnBytes;
      const float* const sums = sums_[0][i / 2] + i % 2 * 2;
      *at_shared<float2>(word + i / 4 * 4 * Plan::kColumnBytes) = {sums[0], sums[1]};
    }
#pragma unroll
    for (int i = 0; i < 4 * kPairs; ++i) {
      sums_[0][i / 4][i % 4] = sums_[1][i / 4][i % 4];
      sums_[1][i / 4][i % 4] = 0;
    }
  }

 private:
  static constexpr int kPairs = kVectorBytes / 2;
  float sums_[2][kPairs][4] = {};
  uint32_t order_, fragments_, finished_;
};

}  // namespace jaxops::resize
