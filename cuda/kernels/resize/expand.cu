#include "kernels/resize/dispatch.cuh"
#include "kernels/resize/expand.cuh"
#include "kernels/resize/launch.h"
#include "kernels/resize/nearest.cuh"

namespace jaxops::resize {
namespace {

template <class T, int kAcross, Access kAccess>
cudaError_t launch_smooth(const ExpandPlan& plan, cudaStream_t stream) {
  return launch(plan.walk_taps == 1 ? expand<T, kAcross, 1, kAccess>
                                    : expand<T, kAcross, kAcross, kAccess>,
                plan.launch, stream, plan);
}

}  // namespace

cudaError_t launch_flat(const FlatPlan& plan, cudaStream_t stream) {
  return with_bits<1, 2, 4, 8>(plan.element_bytes, [&](auto type) {
    return launch(nearest_flat<typename decltype(type)::type>, plan.launch, stream, plan);
  });
}

cudaError_t launch_expand(const ExpandPlan& plan, cudaStream_t stream) {
  const Geometry& g = plan.geometry;
  if (g.element == Element::kBits) {
    return with_bits<1, 2, 4, 8, 16>(g.element_bytes, [&](auto type) {
      return launch(nearest<typename decltype(type)::type>, plan.launch, stream, plan);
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
