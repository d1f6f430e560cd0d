// jaxops_scan_v1 and jaxops_cumsum_v1, whose formats docs/custom_calls.md defines. An exported
// program can bring any attributes, so each is checked against the buffers.
#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/device_limits.h"
#include "ffi/errors.h"
#include "ffi/stream.h"
#include "ffi/targets.h"
#include "kernels/scan/problem.h"

namespace jaxops::scan {
namespace {

namespace ffi = xla::ffi;

using Buffers = std::vector<ffi::AnyBuffer>;
using Shape = std::vector<int64_t>;

struct Call {
  Buffers inputs;
  std::optional<ffi::AnyBuffer> initial, reset;
  Buffers results;
  ffi::Buffer<ffi::U8> scratch;
  std::string_view name;
  int64_t axis;
  bool exclusive, reverse;
};

std::optional<Element> element_of(ffi::DataType type) {
  switch (type) {
    case ffi::PRED:
    case ffi::S8:
    case ffi::U8:
      return Element::kInt8;
    case ffi::S16:
    case ffi::U16:
      return Element::kInt16;
    case ffi::S32:
    case ffi::U32:
      return Element::kInt32;
    case ffi::S64:
    case ffi::U64:
      return Element::kInt64;
    case ffi::F16:
      return Element::kFloat16;
    case ffi::BF16:
      return Element::kBfloat16;
    case ffi::F32:
      return Element::kFloat32;
    case ffi::F64:
      return Element::kFloat64;
    case ffi::C64:
      return Element::kComplex64;
    case ffi::C128:
      return Element::kComplex128;
    default:
      return std::nullopt;
  }
}

// Integers are compared without a sign, and floats in 32 bits or more.
uint64_t flips_of(ffi::DataType type, bool is_minimum) {
  const uint64_t sign = uint64_t{1} << (8 * std::min<size_t>(ffi::ByteWidth(type), 8) - 1);
  if (type == ffi::PRED) return is_minimum;
  if (type == ffi::S8 || type == ffi::S16 || type == ffi::S32 || type == ffi::S64)
    return is_minimum ? sign - 1 : sign;
  if (type == ffi::U8 || type == ffi::U16 || type == ffi::U32 || type == ffi::U64)
    return is_minimum ? 2 * sign - 1 : 0;
  return is_minimum ? std::max(sign, uint64_t{1} << 31) : 0;
}

Shape shape_of(const ffi::AnyBuffer& buffer) {
  return {buffer.dimensions().begin(), buffer.dimensions().end()};
}

// Over the axes from `first` up to `end`. Those that the operand has must be neighbours.
std::optional<Broadcast> broadcast_of(const Shape& own, const Shape& whole, size_t first,
                                      size_t end) {
  Broadcast found{1, 1};
  int64_t indices = 1;
  bool ended = false;
  for (size_t i = end; i-- > first;) {
    indices *= whole[i];
    if (whole[i] == 1 && own[i] == 1) continue;
    if (own[i] == whole[i] && !ended) {
      found.count *= whole[i];
    } else if (own[i] != 1) {
      return std::nullopt;
    } else if (found.count == 1) {
      found.repeats *= whole[i];
    } else {
      ended = true;
    }
  }
  if (indices > 1 << 30 && found.count != 1 && found.count != indices) return std::nullopt;
  return found;
}

std::optional<Operand> operand_of(const ffi::AnyBuffer& buffer, const Shape& whole, size_t axis) {
  const Shape own = shape_of(buffer);
  if (own.size() != whole.size() || (own[axis] != 1 && own[axis] != whole[axis]))
    return std::nullopt;
  const auto lines = broadcast_of(own, whole, 0, axis);
  const auto inner = broadcast_of(own, whole, axis + 1, whole.size());
  if (!lines || !inner) return std::nullopt;
  const int bytes = ffi::ByteWidth(buffer.element_type());
  return Operand{buffer.untyped_data(), bytes, *lines, *inner, own[axis]};
}

// A complex sum is two real ones, in columns side by side.
void split_into_parts(Problem& p) {
  p.element = p.element == Element::kComplex64 ? Element::kFloat32 : Element::kFloat64;
  p.element_bytes = p.operands[0].element_bytes /= 2;
  p.inner = p.operands[0].inner.count *= 2;
  p.operands[1].inner.repeats *= 2;
}

// Of the bundles that would give sums of this shape.
std::optional<int> bundle_bits_of(const Problem& p, Shape whole, size_t axis, const Shape& sums) {
  whole.resize(axis + 2);
  for (int bits = 0; p.element_bytes << bits <= kLineBytes && p.inner % (1 << bits) == 0; ++bits) {
    whole.back() = p.inner >> bits;
    if (whole == sums) return bits;
  }
  return std::nullopt;
}

// Returns what is wrong with the call, if anything.
const char* decode(const Call& call, Problem& p) {
  const Shape shape = shape_of(call.results[0]);
  const ffi::DataType type = call.results[0].element_type();
  const ffi::DataType wide = type == ffi::F16 || type == ffi::BF16 ? ffi::F32 : type;
  if (shape != shape_of(call.inputs[0])) return "the result must have the input's shape";
  if (call.results[0].element_count() == 0) return "the input must not be empty";
  if (call.axis < 0 || call.axis >= static_cast<int64_t>(shape.size()))
    return "`axis` must lie within the rank";
  if (!element_of(type) || (type == ffi::PRED && call.name != "max" && call.name != "min"))
    return "this element type cannot be scanned";
  if (call.inputs.size() > kMaxInputs) return "there are too many operands";

  p.element = *element_of(type);
  p.element_bytes = ffi::ByteWidth(type);
  p.flips = flips_of(type, call.name == "min");
  p.exclusive = call.exclusive;
  p.reverse = call.reverse;
  p.resets = call.reset.has_value();
  p.scratch = call.scratch.untyped_data();

  const bool is_sum = p.is_sum = call.name == "sum";
  const bool counts = is_sum && call.inputs[0].element_type() == ffi::PRED;
  const bool takes_wide_gate = call.name != "linear_gradient";
  Buffers operands = call.inputs;
  if (call.reset) operands.push_back(*call.reset);
  for (size_t i = 0; i < operands.size(); ++i) {
    const ffi::DataType given = operands[i].element_type();
    const bool is_reset = i == call.inputs.size(), is_factor = i == 1 && !is_reset;
    if (is_reset) {
      if (given != ffi::PRED) return "`reset` must be bool";
    } else if (given != type && !counts && !(takes_wide_gate && is_factor && given == wide)) {
      return "the result must have the input's type, or 32 or 64 bits for bool";
    }
    const std::optional<Operand> operand = operand_of(operands[i], shape, call.axis);
    if (!operand || (!is_factor && operand->length != shape[call.axis]) ||
        (!is_factor && !is_reset && shape_of(operands[i]) != shape))
      return "an operand does not broadcast to the result as the format allows";
    p.operands[i] = *operand;
  }
  p.lines = p.operands[0].lines.count;
  p.length = shape[call.axis];
  p.inner = p.operands[0].inner.count;
  if (is_sum && (type == ffi::C64 || type == ffi::C128)) {
    if (p.inner > 1 << 30 && p.operands[1].inner.count > 1) return "a row has too many resets";
    split_into_parts(p);
  }

  const std::optional<Operator> op = find_operator(counts ? "count" : call.name, p.element);
  if (!op || call.name == "count") return "there is no such operator for this element type";
  p.op = *op;
  if (static_cast<int>(call.inputs.size()) != op->inputs ||
      static_cast<int>(call.results.size()) != op->results + op->sums_lines + op->sums_bundles)
    return "the operator has another number of operands or results";
  if (call.exclusive && op->inputs > 1) return "this operator cannot be exclusive";
  for (int i = 0; i < op->results; ++i) {
    if (shape_of(call.inputs[i]) != shape || shape_of(call.results[i]) != shape ||
        call.results[i].element_type() != type)
      return "each result must be like the first, and have its input's shape";
    p.results[i] = call.results[i].untyped_data();
  }
  if (call.initial) {
    Shape one_row = shape;
    one_row[call.axis] = 1;
    const bool takes_initial = op->takes_initial && call.name != "linear_transpose";
    if (!takes_initial || shape_of(*call.initial) != one_row ||
        call.initial->element_type() != wide)
      return "`initial` must be one row of a linear scan, of 32 bits or more";
    p.initial = call.initial->untyped_data();
  }

  const int ahead = call.reverse ? -1 : 1;
  if (call.name == "linear_transpose") p.operands[1].shift = -ahead;
  if (op->is_gradient) p.operands[2].shift = ahead;
  // A reset marks a segment's first row in memory, and the kernels ask for its last in the scan.
  if (call.reset) p.operands[op->inputs].shift = call.reverse ? 0 : 1;
  if (op->sums_bundles) {
    const ffi::AnyBuffer& sums = call.results.back();
    const std::optional<int> bits = bundle_bits_of(p, shape, call.axis, shape_of(sums));
    if (!bits || sums.element_type() != wide)
      return "the sums must be of whole bundles of 2^k columns, in 32 bits or more";
    p.bundle_bits = *bits;
    p.sums = sums.untyped_data();
  }
  if (static_cast<int64_t>(call.scratch.size_bytes()) < scratch_needed(p))
    return "the scratch is too small";
  if (op->sums_lines) {
    const ffi::AnyBuffer& sums = call.results.back();
    Shape sums_shape = shape_of(sums);
    if (sums_shape.size() == shape.size())
      p.sum_rows = std::exchange(sums_shape[call.axis], p.length);
    if (sums_shape != shape || sums.element_type() != wide || p.sum_rows < sum_rows_needed(p))
      return "the sums must have the result's lines, enough rows, and 32 bits or more";
    p.sums = sums.untyped_data();
  }
  return nullptr;
}

ffi::Error start(const Errors& errors, const Call& call, cudaStream_t stream) {
  Problem problem{};
  if (const char* fault = decode(call, problem)) return errors.invalid(fault);
  return errors.of_launch(run(problem, stream));
}

ffi::Error cumsum(cudaStream_t stream, ffi::AnyBuffer input, ffi::Result<ffi::AnyBuffer> output,
                  ffi::ResultBuffer<ffi::U8> scratch, int64_t axis, bool exclusive, bool reverse) {
  return start({"jaxops_cumsum_v1"},
               {{input}, {}, {}, {*output}, *scratch, "sum", axis, exclusive, reverse}, stream);
}

ffi::Error scan(cudaStream_t stream, ffi::RemainingArgs operands,
                ffi::ResultBuffer<ffi::U8> scratch, ffi::RemainingRets results,
                std::string_view name, int64_t axis, bool exclusive, bool reverse, bool has_initial,
                bool has_reset) {
  constexpr Errors kErrors{"jaxops_scan_v1"};
  if (operands.size() < 1u + has_initial + has_reset || results.empty())
    return kErrors.invalid("an operand or a result is missing");
  Call call{{}, {}, {}, {}, *scratch, name, axis, exclusive, reverse};
  for (size_t i = 0; i < operands.size(); ++i)
    call.inputs.push_back(*operands.get<ffi::AnyBuffer>(i));
  for (size_t i = 0; i < results.size(); ++i)
    call.results.push_back(**results.get<ffi::AnyBuffer>(i));
  if (has_reset) call.reset = call.inputs.back(), call.inputs.pop_back();
  if (has_initial) call.initial = call.inputs.back(), call.inputs.pop_back();
  return start(kErrors, call, stream);
}

}  // namespace
}  // namespace jaxops::scan

JAXOPS_TARGET(jaxops_cumsum_v1, jaxops::scan::cumsum,
              xla::ffi::Ffi::Bind()
                  .Ctx<jaxops::Stream>()
                  .Arg<xla::ffi::AnyBuffer>()
                  .Ret<xla::ffi::AnyBuffer>()
                  .Ret<xla::ffi::Buffer<xla::ffi::U8>>()
                  .Attr<int64_t>("axis")
                  .Attr<bool>("exclusive")
                  .Attr<bool>("reverse"));

JAXOPS_TARGET(jaxops_scan_v1, jaxops::scan::scan,
              xla::ffi::Ffi::Bind()
                  .Ctx<jaxops::Stream>()
                  .RemainingArgs()
                  .Ret<xla::ffi::Buffer<xla::ffi::U8>>()
                  .RemainingRets()
                  .Attr<std::string_view>("operator")
                  .Attr<int64_t>("axis")
                  .Attr<bool>("exclusive")
                  .Attr<bool>("reverse")
                  .Attr<bool>("initial")
                  .Attr<bool>("reset"));
