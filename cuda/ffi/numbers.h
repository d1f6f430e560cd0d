// The element types that resizes sum.
#pragma once

#include <optional>

#include "kernels/resize/problem.h"
#include "xla/ffi/api/ffi.h"

namespace jaxops::resize {

struct Number {
  Element element;
  int parts;  // Complex numbers are resized as two channels.
};

inline std::optional<Number> number_of(xla::ffi::DataType type) {
  switch (type) {
    case xla::ffi::U8:
      return Number{Element::kUint8, 1};
    case xla::ffi::F16:
      return Number{Element::kFloat16, 1};
    case xla::ffi::BF16:
      return Number{Element::kBfloat16, 1};
    case xla::ffi::F32:
      return Number{Element::kFloat32, 1};
    case xla::ffi::F64:
      return Number{Element::kFloat64, 1};
    case xla::ffi::C64:
      return Number{Element::kFloat32, 2};
    case xla::ffi::C128:
      return Number{Element::kFloat64, 2};
    default:
      return std::nullopt;
  }
}

}  // namespace jaxops::resize
