#pragma once

#include <nanobind/nanobind.h>

namespace jaxops::resize {

// Lets Python estimate a resize call before it emits one, and watch what then runs.
void bind_choice(nanobind::module_& module);

}  // namespace jaxops::resize
