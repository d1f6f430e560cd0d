// Tiles for flat.cu: a nearest resize whose blocks write aligned runs of the flattened output.
#pragma once

#include <optional>

#include "kernels/resize/shared/tiling.h"

namespace jaxops::resize {

constexpr int kFlatThreads = 128;
constexpr int kFlatStoreBytes = 8;

// Of one thread. Narrow elements need more, to spread its set-up over enough bytes.
constexpr int flat_elements(int element_bytes) { return std::max(8, 32 / element_bytes); }

struct FlatPlan {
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
  int level_count;
  Level levels[2 * kMaxAxes - 1];  // Innermost first.
};

std::optional<FlatPlan> plan_flat(const Problem& problem);

cudaError_t launch_flat(const FlatPlan& plan, cudaStream_t stream);

}  // namespace jaxops::resize
