#pragma once

#include "kernels/resize/downsample_u8/tile.cuh"

namespace jaxops::resize {

// A warp's columns, copied to shared memory a step at a time and kStages steps ahead, from one
// plane on into the next. Two lanes copy a sector into a sector: halves of sectors are far slower.
// Aligned rows trade their sectors' places, so that four rows are read from different banks.
template <bool kRagged>
class StepStream {
  using Plan = DownsampleU8Plan;
  static constexpr int kLanesPerRow = Plan::kWarpColumns / kVectorBytes;
  static constexpr int kPitch = Plan::stage_pitch(kRagged);
  static constexpr int kStageBytes = Plan::kStepRows * kPitch;

 public:
  __device__ StepStream(const Plan& plan, const DownsampleU8Tile& tile)
      : plan_(plan), planes_left_(tile.planes) {
    origin_ = tile.plane.input + int64_t{tile.first_input_row} * stride() +
              (tile.first_input_pixel * plan.channels.value() - tile.extra);
    left_ = extent_ = (tile.input_rows - 1) * stride() + tile.columns;

    const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
    const uint32_t stages = shared_address(warp * Plan::kStages * kStageBytes);
    const auto place = [&](int row, int vector) {
      return pinned(stages + row * kPitch + (kRagged ? vector : vector ^ row * 2) * kVectorBytes);
    };
    const auto source = [&](int row, int vector) {
      const int column =
          warp * Plan::kWarpColumns + (kRagged ? vector & -2 : vector) * kVectorBytes;
      const bool needed = column < tile.columns + kRagged * (kSectorBytes - 1);
      return pinned(needed ? row * stride() + column : kMaxIndex);
    };
    target_ = place(lane / kLanesPerRow, lane % kLanesPerRow);
    source_ = source(lane / kLanesPerRow, lane % kLanesPerRow);
    const int own_row = lane % 4 << (kRagged ? plan.lane_row_shift : 0);
    own_ = place(own_row, lane / 4);
    if constexpr (kRagged) {
      last_target_ = place(lane / 2, kLanesPerRow + lane % 2);
      last_source_ = source(lane / 2, kLanesPerRow);
      own_source_ = own_row * stride();
    }
  }

  // Replaces the oldest step. What is not copied keeps stale bytes, whose weights are zero.
  __device__ void request() {
    const int skip = kRagged ? origin_ & (kSectorBytes - 1) : 0;
    const uint8_t* const input =
        static_cast<const uint8_t*>(plan_.geometry.input) + (origin_ - skip);
    const auto copy = [&](uint32_t target, int source) {
      if constexpr (kRagged) source = ((source + skip) & -kSectorBytes) | (target & kVectorBytes);
      uint4* const shared = at_shared<uint4>(target + oldest_);
      const uint8_t* const global = element_at(input, source);
      if (source >= left_ + skip) return;
      if constexpr (kRagged) {
        copy_part_async(shared, global, min(kVectorBytes, left_ + skip - source));
      } else {
        copy_async(shared, global);
      }
    };
#pragma unroll
    for (int row = 0; row < Plan::kStepRows; row += kWarp / kLanesPerRow)
      copy(target_ + row * kPitch, source_ + row * stride());
    if constexpr (kRagged) copy(last_target_, last_source_);
    commit_copies();

    skips_ = skips_ >> 8 | skip << 8 * (Plan::kStages - 1);
    oldest_ = oldest_ == (Plan::kStages - 1) * kStageBytes ? 0 : oldest_ + kStageBytes;
    if (left_ > Plan::kStepRows * stride()) {
      origin_ += Plan::kStepRows * stride();
      left_ -= Plan::kStepRows * stride();
    } else {
      origin_ += plan_.geometry.plane_axes[0].input_stride - (extent_ - left_);
      left_ = --planes_left_ > 0 ? extent_ : -kSectorBytes;
    }
  }

  __device__ void await_oldest() const {
    await_copies<Plan::kStages - 1>();
    __syncwarp();
  }

  // The quad's vector of columns, in the lane's `index`th row.
  __device__ Pack<uint32_t, 4> read(int index) const {
    if constexpr (!kRagged)
      return *at_shared<Pack<uint32_t, 4>>(own_ + oldest_ + 4 * index * kPitch);
    const int row = plan_.lane_rows[index];
    const uint32_t skip = skips_ + own_source_ + row * stride();
    const uint32_t address = own_ + oldest_ + row * kPitch + (skip & (kSectorBytes - 4));
    Pack<uint32_t, 4> words;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      words.at[i] = __funnelshift_r(*at_shared<uint32_t>(address + 4 * i),
                                    *at_shared<uint32_t>(address + 4 * i + 4), 8 * skip);
    }
    return words;
  }

 private:
  __device__ int stride() const { return plan_.geometry.walk.input_stride; }

  const Plan& plan_;
  int planes_left_;
  int64_t origin_;     // Of the next step to request.
  int left_, extent_;  // To the end of the tile's last row: from there, and from its first.
  int source_, last_source_, own_source_;
  uint32_t target_, last_target_, own_;
  int oldest_ = 0;      // In bytes.
  uint32_t skips_ = 0;  // A byte for each stage, oldest first: how far into a sector it starts.
};

}  // namespace jaxops::resize
