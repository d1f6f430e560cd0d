#include "kernels/resize/dispatch.cuh"
#include "kernels/resize/expand.cuh"
#include "kernels/resize/launch.h"

namespace jaxops::resize {
namespace {

template <class T>
cudaError_t launch_nearest(const ExpandPlan& plan, cudaStream_t stream) {
  if constexpr (sizeof(T) < kVectorBytes) {
    if (plan.access == Access::kRagged)
      return launch(nearest<T, Access::kRagged>, plan.launch, stream, plan);
  }
  return launch(nearest<T, Access::kRow>, plan.launch, stream, plan);
}

template <class T, int kAcross, Access kAccess>
cudaError_t launch_smooth(const ExpandPlan& plan, cudaStream_t stream) {
  return launch(plan.walk_taps == 1 ? expand<T, kAcross, 1, kAccess>
                                    : expand<T, kAcross, kAcross, kAccess>,
                plan.launch, stream, plan);
}

}  // namespace

cudaError_t launch_expand(const ExpandPlan& plan, cudaStream_t stream) {
  const Geometry& g = plan.geometry;
  if (g.element == Element::kBits) {
    return with_bits(g.element_bytes, [&](auto type) {
      return launch_nearest<typename decltype(type)::type>(plan, stream);
    });
  }
  return with_number(g.element, [&](auto type) {
    return with_access(plan.access, [&](auto access) {
      using T = typename decltype(type)::type;
      constexpr Access kAccess = decltype(access)::value;
      return plan.across_taps == 2 ? launch_smooth<T, 2, kAccess>(plan, stream)
                                   : launch_smooth<T, kMaxWindow, kAccess>(plan, stream);
    });
  });
}

}  // namespace jaxops::resize
