// For whatever the tiled kernels decline: bands over kMaxSummedTaps, or indices beyond 32 bits.
#pragma once

#include "kernels/resize/shared/geometry.h"
#include "kernels/resize/shared/offer.h"

namespace jaxops::resize {

constexpr int kFallbackThreads = 256;

struct FallbackPlan {
  Geometry geometry;
  LaunchShape launch;
  int64_t size;
  // The threads that share an output. Each takes every so-many-th tap, of one axis or the other.
  int across_threads, walk_threads;
};

void offer_fallback(const Problem& problem, Offers& offers);

cudaError_t launch_fallback(const FallbackPlan& plan, cudaStream_t stream);

}  // namespace jaxops::resize
