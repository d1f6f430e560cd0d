// What the plans of all tiled kernels share. A plan depends on shapes and the device alone.
#pragma once

#include <algorithm>
#include <cmath>

#include "common/device_limits.h"
#include "kernels/resize/shared/geometry.h"
#include "kernels/resize/shared/offer.h"

namespace jaxops::resize {

// How the rows on a kernel's larger side are accessed.
enum class Access {
  kChannels,  // In vectors that lie within one pixel.
  kRow,       // In vectors that cross pixels.
  kRagged,    // The rows do not start on vectors.
};

constexpr std::string_view name_of(Access access) {
  return access == Access::kChannels ? "channels" : access == Access::kRow ? "row" : "ragged";
}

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

inline bool suits_tiled_kernels(const Problem& p) {
  const auto drifts = [](const ResizedAxis& axis) { return axis.taps.width > kMaxSummedTaps; };
  return p.alignment() == kVectorBytes && std::none_of(p.axes, p.axes + p.axis_count, drifts);
}

inline bool indices_fit(const Geometry& g) {
  return g.planes < kMaxIndex && g.input_row() < kMaxIndex && g.output_row() < kMaxIndex;
}

// Whether 32-bit offsets reach from any plane to the one `distance` later.
inline bool offsets_fit(const Geometry& g, int64_t distance) {
  if (g.planes == 1 || distance == 0) return true;
  const PlaneAxis& outermost = g.plane_axes[g.plane_axis_count - 1];
  const int64_t strides = std::min(outermost.size - 1, distance) + (g.plane_axis_count > 1);
  return strides * std::max(outermost.input_stride, outermost.output_stride) < kMaxIndex;
}

inline double growth(const Taps& taps) { return 1.0 * taps.outputs / taps.inputs; }

// The lines of the cache that `count` accesses touch, which lie `bytes` apart.
inline double lines_apart(double count, double bytes) {
  return std::clamp(count * bytes / kLineBytes, 1.0, std::max(1.0, count));
}

}  // namespace jaxops::resize
