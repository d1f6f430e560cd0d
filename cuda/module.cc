#include <nanobind/nanobind.h>

#include "ffi/handlers.h"
#include "resize_choice.h"

namespace nb = nanobind;

NB_MODULE(_cuda, module) {
  module.def("handlers", [] {
    nb::dict handlers;
    handlers["jaxops_resize_v1"] = nb::capsule(reinterpret_cast<void*>(jaxops_resize_v1));
    handlers["jaxops_resize_fused_v1"] =
        nb::capsule(reinterpret_cast<void*>(jaxops_resize_fused_v1));
    handlers["jaxops_resize_stage_v1"] =
        nb::capsule(reinterpret_cast<void*>(jaxops_resize_stage_v1));
    handlers["jaxops_resize_line_v1"] = nb::capsule(reinterpret_cast<void*>(jaxops_resize_line_v1));
    handlers["jaxops_cumsum_v1"] = nb::capsule(reinterpret_cast<void*>(jaxops_cumsum_v1));
    handlers["jaxops_copy_v1"] = nb::capsule(reinterpret_cast<void*>(jaxops_copy_v1));
    handlers["jaxops_overlap_add_v1"] = nb::capsule(reinterpret_cast<void*>(jaxops_overlap_add_v1));
    handlers["jaxops_resize_cross_entropy_v1"] =
        nb::capsule(reinterpret_cast<void*>(jaxops_resize_cross_entropy_v1));
    handlers["jaxops_resize_cross_entropy_gradient_v1"] =
        nb::capsule(reinterpret_cast<void*>(jaxops_resize_cross_entropy_gradient_v1));
    handlers["jaxops_resize_argmax_v1"] =
        nb::capsule(reinterpret_cast<void*>(jaxops_resize_argmax_v1));
    return handlers;
  });
  jaxops::resize::bind_choice(module);
}
