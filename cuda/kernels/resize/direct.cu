#include <climits>

#include "kernels/resize/direct.cuh"
#include "kernels/resize/dispatch.cuh"
#include "kernels/resize/launch.h"

namespace jaxops::resize {

cudaError_t launch_direct(const Geometry& g, cudaStream_t stream) {
  const DirectPlan plan{g, g.output_size()};
  const LaunchShape shape{std::min<int64_t>(ceil_div(plan.size, kDirectThreads), INT_MAX),
                          kDirectThreads, 0};
  if (g.element == Element::kBits) {
    return with_bits<1, 2, 4, 8, 16>(g.element_bytes, [&](auto type) {
      return launch(direct<typename decltype(type)::type, true>, shape, stream, plan);
    });
  }
  return with_number(g.element, [&](auto type) {
    return launch(direct<typename decltype(type)::type, false>, shape, stream, plan);
  });
}

}  // namespace jaxops::resize
