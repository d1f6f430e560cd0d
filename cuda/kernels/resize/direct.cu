// One thread an output element, with 64-bit indices: for whatever the tiled kernels decline.
#include <climits>

#include "kernels/resize/direct.h"
#include "kernels/resize/shared/instantiate.cuh"
#include "kernels/resize/shared/taps.cuh"

namespace jaxops::resize {

constexpr int kDirectThreads = 256;

struct DirectPlan {
  Geometry geometry;
  int64_t size;
};

struct Site {
  PlaneOffsets offsets;     // Of the first tap, and of the output.
  int across, walk, depth;  // Table entries.
};

template <class Visit>
__device__ inline void for_each_site(const DirectPlan& plan, Visit visit) {
  const Geometry& g = plan.geometry;
  const int64_t grid = int64_t{gridDim.x} * blockDim.x;
  for (int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; index < plan.size;
       index += grid) {
    int64_t rest = index / g.channels;
    PlaneOffsets offsets{index % g.channels, index % g.channels};
    const auto enter = [&](const Axis& axis) {
      const int at = rest % axis.taps.outputs;
      const Band band = band_of(axis.taps, at);
      rest /= axis.taps.outputs;
      offsets.input += band.start * axis.input_stride;
      offsets.output += at * axis.output_stride;
      return band.entry;
    };
    const int across = enter(g.across), walk = enter(g.walk), depth = enter(g.depth);
#pragma unroll
    for (int i = 0; i < kMaxAxes; ++i) {
      const PlaneAxis& axis = g.plane_axes[i];
      offsets.input += rest % axis.size * axis.input_stride;
      offsets.output += rest % axis.size * axis.output_stride;
      rest /= axis.size;
    }
    visit(Site{offsets, across, walk, depth});
  }
}

template <class In, class Out>
__device__ inline void sum_sites(const DirectPlan& plan) {
  using W = Sum<In>;
  const Geometry& g = plan.geometry;
  // A band can have millions of taps, whose running sum would drift in float32.
  const auto sum_along = [](const Axis& axis, int entry, const In* first, auto term) {
    double sum = 0;
#pragma unroll 1
    for (int k = 0; k < axis.taps.width; ++k) {
      const double weight = weight_of<W>(axis.taps, entry, k);
      add_unless_zero(sum, weight, double{term(first + k * axis.input_stride)});
    }
    return sum;
  };
  for_each_site(plan, [&](const Site& site) {
    const In* const input = static_cast<const In*>(g.input) + site.offsets.input;
    const W sum = sum_along(g.depth, site.depth, input, [&](const In* slice) {
      return sum_along(g.walk, site.walk, slice, [&](const In* row) {
        return sum_along(g.across, site.across, row,
                         [](const In* element) { return as_sum(load_pack<1>(element).at[0]); });
      });
    });
    store_pack(static_cast<Out*>(g.output) + site.offsets.output, round_to<Out, 1>(&sum));
  });
}

template <class T>
__global__ void __launch_bounds__(kDirectThreads) direct(const DirectPlan plan) {
  if constexpr (sizeof(T) < sizeof(float)) {
    if (plan.geometry.stage == Stage::kFirst) return sum_sites<T, float>(plan);
    if (plan.geometry.stage == Stage::kLast) return sum_sites<float, T>(plan);
  }
  sum_sites<T, T>(plan);
}

__global__ void __launch_bounds__(kDirectThreads) direct_nearest(const DirectPlan plan) {
  const Geometry& g = plan.geometry;
  for_each_site(plan, [&](const Site& site) {
    const char* const input =
        static_cast<const char*>(g.input) + site.offsets.input * g.element_bytes;
    char* const output = static_cast<char*>(g.output) + site.offsets.output * g.element_bytes;
    for (int i = 0; i < g.element_bytes; ++i) output[i] = input[i];
  });
}

cudaError_t launch_direct(const Geometry& g, cudaStream_t stream) {
  const DirectPlan plan{g, g.output_size()};
  const LaunchShape shape{std::min<int64_t>(ceil_div(plan.size, kDirectThreads), INT_MAX),
                          kDirectThreads, 0};
  if (g.element == Element::kBits) return launch(direct_nearest, shape, stream, plan);
  return with_number(g.element, [&](auto type) {
    return launch(direct<typename decltype(type)::type>, shape, stream, plan);
  });
}

}  // namespace jaxops::resize
