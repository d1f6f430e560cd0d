// Sums each output tap by tap from global memory, with 64-bit indices.
#include "kernels/resize/fallback/plan.h"
#include "kernels/resize/shared/epilogue.cuh"
#include "kernels/resize/shared/instantiate.cuh"
#include "kernels/resize/shared/taps.cuh"

namespace jaxops::resize {

struct Site {
  PlaneOffsets offsets;     // Of the first tap, and of the output.
  int across, walk, depth;  // Table entries.
};

__device__ inline Site site_of(const Geometry& g, int64_t index) {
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
#pragma unroll 1
  for (int i = 0; i < g.plane_axis_count; ++i) {
    const PlaneAxis& axis = g.plane_axes[i];
    offsets.input += rest % axis.size * axis.input_stride;
    offsets.output += rest % axis.size * axis.output_stride;
    rest /= axis.size;
  }
  return {offsets, across, walk, depth};
}

// One thread's share of an output. A band can have millions of taps, whose running sum would drift
// in float32.
template <class T>
__device__ inline double sum_share(const FallbackPlan& plan, const Site& site, int share) {
  const Geometry& g = plan.geometry;
  const auto sum_along = [&](const Axis& axis, int entry, int threads, const T* first, auto term) {
    double sum = 0;
#pragma unroll 1
    for (unsigned k = share & (threads - 1); k < axis.taps.width; k += threads) {
      const double weight = weight_of<Sum<T>>(axis.taps, entry, k);
      add_unless_zero(sum, weight, double{term(first + k * axis.input_stride)});
    }
    return sum;
  };
  const T* const input = static_cast<const T*>(g.input) + site.offsets.input;
  return sum_along(g.depth, site.depth, 1, input, [&](const T* slice) {
    return sum_along(g.walk, site.walk, plan.walk_threads, slice, [&](const T* row) {
      return sum_along(g.across, site.across, plan.across_threads, row,
                       [](const T* element) { return as_sum(load_pack<1>(element).at[0]); });
    });
  });
}

template <class T>
__global__ void __launch_bounds__(kFallbackThreads)
    fallback(const __grid_constant__ FallbackPlan plan) {
  const Geometry& g = plan.geometry;
  const int outputs = kFallbackThreads / (plan.across_threads * plan.walk_threads);
  const int share = threadIdx.x / outputs;
  double* const shares = reinterpret_cast<double*>(shared_memory()) + threadIdx.x;
#pragma unroll 1
  for (int64_t first = int64_t{blockIdx.x} * outputs; first < plan.size;
       first += int64_t{gridDim.x} * outputs) {
    const int64_t index = first + threadIdx.x % outputs;
    const Site site = site_of(g, min(index, plan.size - 1));
    char* const target =
        static_cast<char*>(g.output) + site.offsets.output * g.epilogue.element_bytes;
    if constexpr (kIsOpaque<T>) {
      const char* const source =
          static_cast<const char*>(g.input) + site.offsets.input * g.element_bytes;
      for (int i = 0; i < g.element_bytes; ++i) target[i] = source[i];
    } else {
      *shares = sum_share<T>(plan, site, share);
#pragma unroll 1
      for (int half = kFallbackThreads / 2; half >= outputs; half /= 2) {
        __syncthreads();
        if (threadIdx.x < half) *shares += shares[half];
      }
      const Sum<T> sum = *shares;
      if (share == 0 && index < plan.size)
        with_writer<T>(g.epilogue, [&](auto writer) { writer.template store<1>(target, &sum); });
      __syncthreads();
    }
  }
}

cudaError_t launch_fallback(const FallbackPlan& plan, cudaStream_t stream) {
  if (plan.geometry.element == Element::kBits)
    return launch(fallback<Opaque<uint8_t>>, plan.launch, stream, plan);
  return with_number(plan.geometry.element, [&](auto type) {
    return launch(fallback<typename decltype(type)::type>, plan.launch, stream, plan);
  });
}

}  // namespace jaxops::resize
