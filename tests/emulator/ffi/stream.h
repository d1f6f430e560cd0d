// Stands in for cuda/ffi/stream.h: XLA's CPU platform has no stream.
#pragma once

#include <cuda_runtime_api.h>

#include "xla/ffi/api/ffi.h"

namespace jaxops {
struct Stream {};
}  // namespace jaxops

template <>
struct xla::ffi::CtxDecoding<jaxops::Stream> {
  using Type = cudaStream_t;

  template <class... Ignored>
  static std::optional<Type> Decode(Ignored&&...) {
    return Type{};
  }
};
