// Turns run-time choices into template arguments.
#pragma once

#include <cuda_runtime_api.h>

#include <type_traits>

namespace jaxops {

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

}  // namespace jaxops
