// The template arguments of the resize kernels.
#pragma once

#include "common/dispatch.h"
#include "common/elements.cuh"
#include "kernels/resize/shared/tiling.h"

namespace jaxops::resize {

template <class Visit>
cudaError_t with_access(Access access, Visit visit) {
  return with_constant<Access::kChannels, Access::kRow, Access::kRagged>(access, visit);
}

// The given narrow windows, and the wide ones that T has.
template <class T, int... kNarrow, class Visit>
cudaError_t with_window(int taps, Visit visit) {
  if constexpr (widest_window(sizeof(T)) == kMaxWindow) {
    return with_constant<kNarrow..., 6, kMaxWindow>(taps, visit);
  } else if constexpr (widest_window(sizeof(T)) == 6) {
    return with_constant<kNarrow..., 6>(taps, visit);
  } else {
    return with_constant<kNarrow...>(taps, visit);
  }
}

template <class Visit>
cudaError_t with_number(Element element, Visit visit) {
  switch (element) {
    case Element::kUint8:
      return visit(Type<uint8_t>{});
    case Element::kFloat16:
      return visit(Type<__half>{});
    case Element::kBfloat16:
      return visit(Type<__nv_bfloat16>{});
    case Element::kFloat32:
      return visit(Type<float>{});
    case Element::kFloat64:
      return visit(Type<double>{});
    default:
      return cudaErrorInvalidValue;
  }
}

}  // namespace jaxops::resize
