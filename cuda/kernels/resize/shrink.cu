#include "kernels/resize/dispatch.cuh"
#include "kernels/resize/launch.h"
#include "kernels/resize/shrink.cuh"

namespace jaxops::resize {

cudaError_t launch_shrink(const ShrinkPlan& plan, cudaStream_t stream) {
  return with_number(plan.geometry.element, [&](auto type) {
    return with_access(plan.access, [&](auto access) {
      return with_constant<1, 2, kMaxWindow>(plan.walk_taps, [&](auto taps) {
        using T = typename decltype(type)::type;
        return launch(shrink<T, decltype(taps)::value, decltype(access)::value>, plan.launch,
                      stream, plan);
      });
    });
  });
}

}  // namespace jaxops::resize
