#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>

#include "ffi/handlers.h"
#include "kernels/resize/watch.h"

namespace nb = nanobind;

namespace jaxops::resize {
namespace {

using Names = std::pair<std::string, std::string>;

nb::list watch_resizes(const std::optional<Names>& forced) {
  std::optional<Choice> choice;
  if (forced) choice = {forced->first, forced->second};
  nb::list launches;
  for (const Launch& launch : watch(choice)) {
    nb::list offered;
    for (const Choice& each : launch) offered.append(nb::make_tuple(each.kernel, each.tile));
    launches.append(offered);
  }
  return launches;
}

}  // namespace
}  // namespace jaxops::resize

NB_MODULE(_cuda, module) {
  module.def("handlers", [] {
    nb::dict handlers;
    handlers["jaxops_resize_v1"] = nb::capsule(reinterpret_cast<void*>(jaxops_resize_v1));
    handlers["jaxops_resize_stage_v1"] =
        nb::capsule(reinterpret_cast<void*>(jaxops_resize_stage_v1));
    handlers["jaxops_resize_line_v1"] = nb::capsule(reinterpret_cast<void*>(jaxops_resize_line_v1));
    handlers["jaxops_cumsum_v1"] = nb::capsule(reinterpret_cast<void*>(jaxops_cumsum_v1));
    handlers["jaxops_copy_v1"] = nb::capsule(reinterpret_cast<void*>(jaxops_copy_v1));
    handlers["jaxops_overlap_add_v1"] = nb::capsule(reinterpret_cast<void*>(jaxops_overlap_add_v1));
    return handlers;
  });
  module.def("watch_resizes", jaxops::resize::watch_resizes, nb::arg().none());
}
