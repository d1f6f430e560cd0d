// jaxops_resize_v1 and jaxops_resize_stage_v1, whose formats docs/custom_calls.md defines. An
// exported program can bring any attributes, so each is checked against the buffers.
#include "ffi/resize.h"

#include <climits>
#include <optional>
#include <string>

#include "ffi/errors.h"
#include "ffi/handlers.h"
#include "ffi/numbers.h"
#include "ffi/stream.h"
#include "kernels/resize/dispatch.h"

namespace jaxops::resize {
namespace {

namespace ffi = xla::ffi;

enum Field { kWidth, kHead, kPeriod, kStep, kFolds, kLead, kFieldCount };

// Hands out the tables that lie end to end in `starts` and `weights`.
class TableReader {
 public:
  explicit TableReader(const Call& call) : call_(call) {}

  // False if the next description does not suit an `outputs` by `inputs` matrix.
  bool read(int64_t inputs, int64_t outputs, Taps* taps) {
    if (next_field_ + kFieldCount > call_.tables.size()) return false;
    const int64_t* f = call_.tables.begin() + next_field_;
    for (const Field field : {kWidth, kHead, kPeriod, kStep, kFolds}) {
      if (f[field] < 0 || f[field] > INT_MAX) return false;
    }
    if (!f[kWidth] || !f[kPeriod] || !f[kStep] || f[kWidth] > (call_.nearest ? 1 : inputs)) return false;
    if (f[kLead] < 0 || f[kLead] > inputs * f[kPeriod]) return false;
    const int64_t stored = outputs - f[kFolds] * f[kPeriod];
    if (f[kFolds] && (stored < f[kHead] + f[kPeriod] || f[kFolds] * f[kStep] > inputs))
      return false;
    const int64_t weight_count = stored * round_up(f[kWidth], kTapGroup);
    if (!call_.nearest && weight_count > INT_MAX) return false;

    taps->starts = call_.starts + next_start_;
    if (!call_.nearest) {
      taps->weights = static_cast<const char*>(call_.weights) +
                      next_weight_ * ffi::ByteWidth(call_.weight_type);
      next_weight_ += weight_count;
    }
    taps->inputs = inputs;
    taps->outputs = outputs;
    taps->width = f[kWidth];
    taps->stored = stored;
    taps->head = f[kHead];
    taps->folds = f[kFolds];
    taps->step = f[kStep];
    taps->period = FastDivisor(f[kPeriod]);
    taps->lead = f[kLead];
    next_field_ += kFieldCount;
    next_start_ += stored;
    return true;
  }

  bool fits() const {
    return next_field_ == call_.tables.size() && next_start_ <= call_.start_count &&
           next_weight_ <= call_.weight_count;
  }

 private:
  const Call& call_;
  size_t next_field_ = 0, next_start_ = 0, next_weight_ = 0;
};

bool is_stage(ffi::DataType input, ffi::DataType output) {
  const auto is_narrow = [](ffi::DataType type) {
    return number_of(type) && ffi::ByteWidth(type) < 4;
  };
  return (is_narrow(input) && output == ffi::F32) || (input == ffi::F32 && is_narrow(output));
}

template <bool kIsStage>
ffi::Error resize(cudaStream_t stream, ffi::AnyBuffer input, ffi::Buffer<ffi::S32> starts,
                  ffi::AnyBuffer weights, ffi::Result<ffi::AnyBuffer> output, Integers axes,
                  Integers tables, bool nearest) {
  constexpr Errors kErrors{kIsStage ? "jaxops_resize_stage_v1" : "jaxops_resize_v1"};
  const Call call{input.dimensions(), output->dimensions(), input.element_type(), output->element_type(), axes, tables, nearest,
                  starts.typed_data(), starts.element_count(), weights.untyped_data(), weights.element_count(), weights.element_type()};
  const bool same_rank = call.from.size() == call.to.size();
  if (kIsStage && (!same_rank || !is_stage(call.input_type, call.output_type) || nearest))
    return kErrors.invalid("a stage sums between float32 and a narrow type, and keeps the rank");
  if (!kIsStage && (!same_rank || call.input_type != call.output_type))
    return kErrors.invalid("the result must have the input's rank and type");
  if (input.element_count() == 0 || output->element_count() == 0)
    return kErrors.invalid("the input and the result must not be empty");

  Problem problem{input.untyped_data(), output->untyped_data()};
  if (const auto fault = decode(call, problem)) return kErrors.invalid(*fault);
  return kErrors.of_launch(run(problem, stream));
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

std::optional<std::string> decode(const Call& call, Problem& problem) {
  const Integers from = call.from, to = call.to, axes = call.axes;
  int parts = 1;
  problem.element = problem.epilogue.element = Element::kBits;
  if (!call.nearest) {
    const std::optional<Number> input = number_of(call.input_type), output = number_of(call.output_type);
    if (!input || !output) return "this element type cannot be summed";
    if (call.weight_type != (input->element == Element::kFloat64 ? ffi::F64 : ffi::F32))
      return "the weights must have the type that the input is summed in";
    problem.element = input->element;
    problem.epilogue.element = output->element;
    parts = input->parts;
  }
  problem.element_bytes = ffi::ByteWidth(call.input_type) / parts;
  problem.epilogue.element_bytes = ffi::ByteWidth(call.output_type) / parts;
  if (reinterpret_cast<uintptr_t>(call.weights) % kVectorBytes)
    return "the weights must be aligned to 16 bytes";
  if (problem.element_bytes == 0) return "elements must be whole bytes";
  if (axes.size() < 1 || axes.size() > kMaxAxes) return "`axes` must name 1 to 3 axes";

  TableReader reader(call);
  int64_t untouched = 1;
  for (size_t i = 0; i < from.size(); ++i) {
    const size_t found = problem.axis_count;
    if (found == axes.size() || axes[found] != static_cast<int64_t>(i)) {
      if (from[i] != to[i]) return "axis " + std::to_string(i) + " has no table";
      untouched *= from[i];
      continue;
    }
    ResizedAxis& axis = problem.axes[problem.axis_count++];
    axis.before = untouched;
    untouched = 1;
    if (from[i] > INT_MAX || to[i] > INT_MAX || !reader.read(from[i], to[i], &axis.taps) ||
        (!call.nearest && !reader.read(to[i], from[i], &axis.transposed)))
      return "`tables` does not suit axis " + std::to_string(i);
  }
  problem.inner = untouched * parts;
  if (static_cast<size_t>(problem.axis_count) != axes.size())
    return "`axes` must ascend and lie within the rank";
  if (!reader.fits()) return "`tables` does not match the starts and weights";
  if (call.input_type != call.output_type) { problem.stage = call.output_type == ffi::F32 ? Stage::kFirst : Stage::kLast; }
  return std::nullopt;
}

}  // namespace jaxops::resize

XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxops_resize_v1, jaxops::resize::resize<false>,
                              jaxops::resize::binding(), {xla::ffi::Traits::kCmdBufferCompatible});
XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxops_resize_stage_v1, jaxops::resize::resize<true>,
                              jaxops::resize::binding(), {xla::ffi::Traits::kCmdBufferCompatible});
