#pragma once

#include <optional>
#include <string>

#include "common/platform.cuh"
#include "xla/ffi/api/ffi.h"

namespace jaxops {

// A handler's errors, which name its target.
struct Errors {
  const char* target;

  xla::ffi::Error invalid(const std::string& what) const {
    return xla::ffi::Error::InvalidArgument(std::string(target) + ": " + what);
  }

  xla::ffi::Error of_launch(cudaError_t error) const {
    if (error == cudaSuccess) return xla::ffi::Error::Success();
    return xla::ffi::Error::Internal(std::string(target) + ": " + describe(error));
  }

  // For a launch whose kernel can be forced, as in kernels/resize/watch.h.
  xla::ffi::Error of_watched_launch(std::optional<cudaError_t> error) const {
    return error ? of_launch(*error) : invalid("the forced kernel cannot run this call");
  }
};

}  // namespace jaxops
