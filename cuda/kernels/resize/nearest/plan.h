// Tiles for nearest.cu: a nearest resize whose blocks write aligned runs of the flattened output.
#pragma once

#include "kernels/resize/shared/tiling.h"

namespace jaxops::resize {

constexpr int kNearestThreads = 128;
constexpr int kNearestStoreBytes = 8;

// Of one thread. Narrow elements need more, to spread its set-up over enough bytes.
constexpr int nearest_elements(int element_bytes) { return std::max(8, 32 / element_bytes); }

struct NearestPlan {
  // An axis before the row, resized or not.
  struct Level {
    Taps taps;
    FastDivisor length;
    int64_t input_stride;
  };

  const void* input;
  void* output;
  int element_bytes;
  LaunchShape launch;
  int64_t size;
  Taps across;
  FastDivisor row_length, channels;
  bool whole_pixels;  // An element is a pixel, and a store spans two rows at most.
  int level_count;
  Level levels[2 * kMaxAxes - 1];  // Innermost first.
};

void offer_nearest(const Problem& problem, const DeviceLimits& device, Offers& offers);

cudaError_t launch_nearest(const NearestPlan& plan, cudaStream_t stream);

}  // namespace jaxops::resize
