// The types that a scan reads, sums in and writes.
#pragma once

#include "common/dispatch.h"
#include "common/elements.cuh"
#include "kernels/scan/problem.h"

namespace jaxops::scan {

template <class T>
using Total = std::conditional_t<std::is_integral_v<T>,
                                 std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>, Sum<T>>;

// Calls visit(input type, result type).
template <class Visit>
cudaError_t with_types(const Problem& p, Visit visit) {
  const auto same = [&](auto type) { return visit(type, type); };
  const auto same_or_bool = [&](auto type) {
    return p.counts ? visit(Type<uint8_t>{}, type) : same(type);
  };
  switch (p.element) {
    case Element::kInt8:
      return same(Type<uint8_t>{});
    case Element::kInt16:
      return same(Type<uint16_t>{});
    case Element::kInt32:
      return same_or_bool(Type<uint32_t>{});
    case Element::kInt64:
      return same_or_bool(Type<uint64_t>{});
    case Element::kFloat16:
      return same(Type<__half>{});
    case Element::kBfloat16:
      return same(Type<__nv_bfloat16>{});
    case Element::kFloat32:
      return same(Type<float>{});
    case Element::kFloat64:
      return same(Type<double>{});
  }
  return cudaErrorInvalidValue;
}

}  // namespace jaxops::scan
