// A call of jaxops_resize_v1 or jaxops_resize_stage_v1, apart from the addresses of its arrays.
#pragma once

#include <optional>
#include <string>

#include "kernels/resize/problem.h"
#include "xla/ffi/api/ffi.h"

namespace jaxops::resize {

using Integers = xla::ffi::Span<const int64_t>;

struct Call {
  Integers from, to;  // Shapes of the same rank.
  xla::ffi::DataType input_type, output_type;
  Integers axes, tables;
  bool nearest;
  const int32_t* starts;
  size_t start_count;
  const void* weights;
  size_t weight_count;
  xla::ffi::DataType weight_type;
};

// Fills in the problem, or says what is wrong with the call.
std::optional<std::string> decode(const Call& call, Problem& problem);

}  // namespace jaxops::resize
