// What Python sees: the handlers, and the choice among the resize kernels.
#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <stdexcept>

#include "ffi/handlers.h"
#include "ffi/resize.h"
#include "kernels/resize/dispatch.h"

namespace jaxops::resize {
namespace {

namespace nb = nanobind;
using Vector = std::vector<int64_t>;
using Names = std::pair<std::string, std::string>;

nb::list list_candidates(const Vector& from, const Vector& to, int input_type, int output_type,
                         const Vector& axes, const Vector& tables, bool nearest) {
  using xla::ffi::DataType;
  // Plans depend on shapes alone, so the tables need only an address.
  alignas(kVectorBytes) static constexpr int32_t kUnread[1] = {};
  const DataType type = static_cast<DataType>(input_type);
  const bool is_double = type == DataType::F64 || type == DataType::C128;
  const Call call{from, to, type, static_cast<DataType>(output_type), axes, tables, nearest,
                  kUnread, SIZE_MAX, kUnread, SIZE_MAX, is_double ? DataType::F64 : DataType::F32};
  Problem problem{};
  if (const auto fault = decode(call, problem)) throw std::invalid_argument(*fault);
  nb::list found;
  for (const Candidate& candidate : candidates_for(problem, {132, 227 * 1024}))
    found.append(nb::make_tuple(candidate.kernel, candidate.tile));
  return found;
}

std::vector<Names> watch_launches(const std::optional<Names>& forced) {
  std::vector<Names> launches;
  for (const Choice& launch : watch(forced ? std::optional(Choice{forced->first, forced->second}) : std::nullopt))
    launches.emplace_back(launch.kernel, launch.tile);
  return launches;
}

}  // namespace
}  // namespace jaxops::resize

NB_MODULE(_cuda, module) {
  namespace nb = nanobind;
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
  module.def("resize_candidates", jaxops::resize::list_candidates);
  module.def("watch_resizes", jaxops::resize::watch_launches, nb::arg().none());
}
