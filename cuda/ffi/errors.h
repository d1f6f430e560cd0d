#pragma once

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
    if (error == cudaErrorNotSupported) return invalid("the forced kernel cannot run this call");
    return xla::ffi::Error::Internal(std::string(target) + ": " + describe(error));
  }
};

}  // namespace jaxops
