// Where a handler gets its stream. The tests' emulator replaces this header.
#pragma once

#include <cuda_runtime_api.h>

#include "xla/ffi/api/ffi.h"

namespace jaxops {

using Stream = xla::ffi::PlatformStream<cudaStream_t>;

}  // namespace jaxops
