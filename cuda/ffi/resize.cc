// jaxops_resize_v1 and jaxops_resize_stage_v1, whose formats docs/custom_calls.md defines. An
// exported program can bring any attributes, so each is checked against the buffers.
#include <climits>
#include <optional>
#include <string>

#include "ffi/errors.h"
#include "ffi/handlers.h"
#include "ffi/numbers.h"
#include "ffi/stream.h"
#include "ffi/tables.h"
#include "kernels/resize/dispatch.h"

namespace jaxops::resize {
namespace {

namespace ffi = xla::ffi;
using Integers = ffi::Span<const int64_t>;

// Null unless one type is narrow and the other float32.
std::optional<Stage> stage_of(ffi::DataType input, ffi::DataType output) {
  const auto is_narrow = [](ffi::DataType type) {
    return number_of(type) && ffi::ByteWidth(type) < 4;
  };
  if (is_narrow(input) && output == ffi::F32) return Stage::kFirst;
  if (input == ffi::F32 && is_narrow(output)) return Stage::kLast;
  return std::nullopt;
}

template <bool kIsStage>
ffi::Error resize(cudaStream_t stream, ffi::AnyBuffer input, ffi::Buffer<ffi::S32> starts,
                  ffi::AnyBuffer weights, ffi::Result<ffi::AnyBuffer> output, Integers axes,
                  Integers tables, bool nearest) {
  constexpr Errors kErrors{kIsStage ? "jaxops_resize_stage_v1" : "jaxops_resize_v1"};
  const Integers from = input.dimensions(), to = output->dimensions();
  const std::optional<Stage> stage =
      kIsStage ? stage_of(input.element_type(), output->element_type()) : Stage::kOnly;
  if (kIsStage && (from.size() != to.size() || !stage || nearest))
    return kErrors.invalid("a stage sums between float32 and a narrow type, and keeps the rank");
  if (!kIsStage && (from.size() != to.size() || input.element_type() != output->element_type()))
    return kErrors.invalid("the result must have the input's rank and type");
  if (input.element_count() == 0 || output->element_count() == 0)
    return kErrors.invalid("the input and the result must not be empty");

  Problem problem{input.untyped_data(), output->untyped_data(), Element::kBits};
  problem.stage = *stage;
  const ffi::DataType type = stage == Stage::kLast ? output->element_type() : input.element_type();
  int parts = 1;
  if (!nearest) {
    const std::optional<Number> number = number_of(type);
    if (!number) return kErrors.invalid("this element type cannot be summed");
    if (weights.element_type() != (number->element == Element::kFloat64 ? ffi::F64 : ffi::F32))
      return kErrors.invalid("the weights must have the type that the input is summed in");
    problem.element = number->element;
    parts = number->parts;
  }
  problem.element_bytes = ffi::ByteWidth(type) / parts;
  problem.epilogue = stage == Stage::kFirst ? Epilogue{Element::kFloat32, sizeof(float)}
                                            : Epilogue{problem.element, problem.element_bytes};
  if (reinterpret_cast<uintptr_t>(weights.untyped_data()) % kVectorBytes)
    return kErrors.invalid("the weights must be aligned to 16 bytes");
  if (problem.element_bytes == 0) return kErrors.invalid("elements must be whole bytes");
  if (axes.size() < 1 || axes.size() > kMaxAxes)
    return kErrors.invalid("`axes` must name 1 to 3 axes");

  TableReader reader(tables, starts, weights, nearest);
  int64_t untouched = 1;
  for (size_t i = 0; i < from.size(); ++i) {
    const size_t found = problem.axis_count;
    if (found == axes.size() || axes[found] != static_cast<int64_t>(i)) {
      if (from[i] != to[i]) return kErrors.invalid("axis " + std::to_string(i) + " has no table");
      untouched *= from[i];
      continue;
    }
    ResizedAxis& axis = problem.axes[problem.axis_count++];
    axis.before = untouched;
    untouched = 1;
    if (from[i] > INT_MAX || to[i] > INT_MAX || !reader.read(from[i], to[i], &axis.taps) ||
        (!nearest && !reader.read(to[i], from[i], &axis.transposed)))
      return kErrors.invalid("`tables` does not suit axis " + std::to_string(i));
  }
  problem.inner = untouched * parts;
  if (static_cast<size_t>(problem.axis_count) != axes.size())
    return kErrors.invalid("`axes` must ascend and lie within the rank");
  if (!reader.fits()) return kErrors.invalid("`tables` does not match the starts and weights");

  return kErrors.of_watched_launch(run(problem, stream));
}

auto binding() {
  return ffi::Ffi::Bind()
      .Ctx<Stream>()
      .Arg<ffi::AnyBuffer>()
      .Arg<ffi::Buffer<ffi::S32>>()
      .Arg<ffi::AnyBuffer>()
      .Ret<ffi::AnyBuffer>()
      .Attr<Integers>("axes")
      .Attr<Integers>("tables")
      .Attr<bool>("nearest");
}

}  // namespace
}  // namespace jaxops::resize

XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxops_resize_v1, jaxops::resize::resize<false>,
                              jaxops::resize::binding(), {xla::ffi::Traits::kCmdBufferCompatible});
XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxops_resize_stage_v1, jaxops::resize::resize<true>,
                              jaxops::resize::binding(), {xla::ffi::Traits::kCmdBufferCompatible});
