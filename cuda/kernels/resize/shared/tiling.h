// What the plans of all tiled kernels share. A plan depends on shapes and the device alone.
#pragma once

#include <algorithm>

#include "common/device_limits.h"
#include "kernels/resize/shared/geometry.h"

namespace jaxops::resize {

// How the rows on a kernel's larger side are accessed.
enum class Access {
  kChannels,  // In vectors that lie within one pixel.
  kRow,       // In vectors that cross pixels.
  kRagged,    // The rows do not start on vectors.
};

// The most taps that a thread keeps in registers along one axis: Lanczos of radius 5 where they
// fit, 3 for bytes, whose vectors hold the most sums, and cubic for float64.
constexpr int kMaxWindow = 10;
constexpr int widest_window(int element_bytes) {
  return element_bytes == 1 ? 6 : element_bytes == 8 ? 4 : kMaxWindow;
}

// A thread adds the taps of an axis one by one, and more than this would drift by over 1e-5.
constexpr int kMaxSummedTaps = 480;

// The bound on 32-bit indices. It leaves room for the threads of a last, partly idle block.
constexpr int64_t kMaxIndex = int64_t{1} << 30;

constexpr int window_for(int taps) {
  return taps <= 2 ? taps : taps <= 4 ? 4 : taps <= 6 ? 6 : kMaxWindow;
}

inline bool fits_tiled_kernels(const Geometry& g) {
  return on_vectors(g.input, g.output) && g.planes < kMaxIndex && g.input_row() < kMaxIndex &&
         g.output_row() < kMaxIndex;
}

// Whether 32-bit offsets reach from any plane to the one `distance` later.
inline bool offsets_fit(const Geometry& g, int64_t distance) {
  if (g.planes == 1 || distance == 0) return true;
  const PlaneAxis& outermost = g.plane_axes[g.plane_axis_count - 1];
  const int64_t strides = std::min(outermost.size - 1, distance) + (g.plane_axis_count > 1);
  return strides * std::max(outermost.input_stride, outermost.output_stride) < kMaxIndex;
}

}  // namespace jaxops::resize
