// Turns run-time choices into template arguments.
#pragma once

#include <type_traits>

#include "common/elements.cuh"
#include "kernels/resize/tiling.h"

namespace jaxops::resize {

template <class T>
struct Type {
  using type = T;
};

template <auto kFirst, auto... kRest, class Visit>
cudaError_t with_constant(decltype(kFirst) value, Visit visit) {
  if (value == kFirst) return visit(std::integral_constant<decltype(kFirst), kFirst>{});
  if constexpr (sizeof...(kRest) > 0) return with_constant<kRest...>(value, visit);
  return cudaErrorInvalidValue;
}

template <class Visit>
cudaError_t with_access(Access access, Visit visit) {
  return with_constant<Access::kChannels, Access::kRow, Access::kRagged>(access, visit);
}

template <int... kSizes, class Visit>
cudaError_t with_bits(int bytes, Visit visit) {
  return with_constant<kSizes...>(
      bytes, [&](auto size) { return visit(Type<Bits<decltype(size)::value>>{}); });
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
