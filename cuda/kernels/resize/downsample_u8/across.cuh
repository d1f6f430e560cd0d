#pragma once

#include "kernels/resize/downsample_u8/down.cuh"
#include "kernels/resize/shared/epilogue.cuh"

namespace jaxops::resize {

// Reduces a finished group across. A thread sums four rows of one output, so the eight lanes that
// share a pass of shared memory read four columns, which must differ modulo 4 to be on different
// banks. They do if every pixel begins at an input that equals it modulo 4. So a band begins up to
// three inputs early, and in their place takes its last taps.
class AcrossPass {
  using Plan = DownsampleU8Plan;
  using Four = Pack<float, 4>;

 public:
  // A barrier must follow.
  __device__ AcrossPass(const Plan& plan, const DownsampleU8Tile& tile)
      : plan_(plan), rows_(tile.rows) {
    const Geometry& g = plan.geometry;
    const Taps& taps = g.across.taps;
    const int channels = plan.channels.value();
    outputs_ = tile.pixels * channels;
    output_ =
        static_cast<char*>(g.output) +
        (tile.plane.output + tile.first_row * g.walk.output_stride + tile.first_pixel * channels) *
            g.epilogue.element_bytes;
    // The bounds matter only to a table that breaks its own description.
    const int last_column = blockDim.x / kWarp * Plan::kWarpColumns - plan.across_taps * channels;
#pragma unroll 1
    for (int i = threadIdx.x; i < plan.pixels.value() * plan.across_taps / kTapGroup;
         i += blockDim.x) {
      const auto [tap_group, pixel] = plan.pixels.divide(i);
      if (pixel >= tile.pixels) continue;
      const Band band = band_of(taps, tile.first_pixel + pixel);
      const int start = band.start - tile.first_input_pixel, early = (start - pixel) & 3;
      Four four;
#pragma unroll
      for (int k = 0; k < kTapGroup; ++k) {
        const int tap = tap_group * kTapGroup + k - early;
        four.at[k] = kFinishedGain *
                     weight_of<float>(taps, band.entry, tap < 0 ? tap + plan.across_taps : tap);
      }
      weights()[i] = four;
      if (tap_group == 0)
        bands()[pixel] = max(0, min(tile.extra + start * channels, last_column)) * 4 + early;
    }
  }

  // The plane and the group's first row count from the tile's.
  __device__ void write_group(int plane, int group_row) const {
    const Geometry& g = plan_.geometry;
    const int64_t row_bytes = g.walk.output_stride * g.epilogue.element_bytes;
    const int first_row = threadIdx.x % 2 * 4;
    const int rows = rows_ - group_row - first_row;
    char* const origin = output_ +
                         plane * g.plane_axes[0].output_stride * g.epilogue.element_bytes +
                         (group_row + first_row) * row_bytes;
    const int tap_bytes = plan_.channels.value() * Plan::kColumnBytes;
#pragma unroll 1
    for (int output = threadIdx.x / 2; output < outputs_; output += blockDim.x / 2) {
      const auto [pixel, channel] = plan_.channels.divide(output);
      const int band = bands()[pixel], early = band & 3;
      uint32_t address = shared_address(plan_.finished_offset) + first_row * sizeof(float) +
                         ((band >> 2) + channel) * Plan::kColumnBytes - early * tap_bytes;
      const Four* weight = weights() + pixel;
      float sums[4] = {};
      const auto add_taps = [&](int wrapped) {
        const Four four = *weight;
        weight += plan_.pixels.value();
#pragma unroll
        for (int k = 0; k < kTapGroup; ++k, address += tap_bytes) {
          const Four values =
              *at_shared<Four>(address + (k < wrapped ? plan_.across_taps * tap_bytes : 0));
          add_tap<uint8_t, 4>(sums, four.at[k], values.at);
        }
      };
      add_taps(early);
#pragma unroll 1
      for (int tap = kTapGroup; tap < plan_.across_taps; tap += kTapGroup) add_taps(0);
      with_writer<uint8_t>(g.epilogue, [&](auto writer) {
        char* target = writer.advanced(origin, output);
#pragma unroll
        for (int r = 0; r < 4; ++r, target += row_bytes) {
          if (r < rows) writer.template store<1>(target, sums + r);
        }
      });
    }
  }

 private:
  // [group of taps][pixel]
  __device__ Four* weights() const {
    return reinterpret_cast<Four*>(shared_memory() + plan_.across_offset);
  }

  // Four times a pixel's first column, plus how early it begins.
  __device__ int* bands() const {
    return reinterpret_cast<int*>(shared_memory() + plan_.bands_offset);
  }

  const Plan& plan_;
  char* output_;
  int outputs_, rows_;
};

}  // namespace jaxops::resize
