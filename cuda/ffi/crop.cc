// The two calls of a crop, whose formats docs/custom_calls.md defines. An exported program can
// bring any attributes, so each is checked against the buffers.
#include <algorithm>

#include "ffi/errors.h"
#include "ffi/numbers.h"
#include "ffi/stream.h"
#include "ffi/targets.h"
#include "kernels/crop/problem.h"

namespace jaxops::crop {
namespace {

namespace ffi = xla::ffi;
using Integers = ffi::Span<const int64_t>;
using Indices = ffi::Buffer<ffi::S32>;

// What both calls have.
struct Call {
  ffi::AnyBuffer input, output;
  Indices first, count;
  ffi::RemainingArgs terms;
  bool planar;
  int64_t filter;
  float parameter;
  int64_t taps;
};

Pixels pixels_of(Integers shape, bool planar) {
  const int rows = shape[1 + planar], columns = shape[2 + planar];
  const int column_stride = planar ? 1 : shape[3];
  return {rows,
          columns,
          columns * column_stride,
          column_stride,
          planar ? int64_t{rows} * columns : 1,
          shape[1] * shape[2] * shape[3]};
}

// Each returns what is wrong, or null.
const char* decode_shapes(Integers images, Integers crops, bool planar, Problem* problem) {
  const int channel_axis = planar ? 1 : 3;
  if (images.size() != 4 || crops.size() != 4 || images[channel_axis] != crops[channel_axis])
    return "the images and the crops must have four axes, and the same channels";
  for (const Integers shape : {images, crops}) {
    const auto is_usable = [](int64_t length) { return length > 0 && length < kMaxLength; };
    if (!std::all_of(shape.begin(), shape.end(), is_usable) ||
        !is_usable(shape[2] * (planar ? 1 : shape[3])))
      return "every length, and the elements of a row, must be from 1 to 2**30 - 1";
  }
  problem->images = images[0];
  problem->boxes = crops[0];
  problem->channels = images[channel_axis];
  problem->planar = planar;
  problem->image = pixels_of(images, planar);
  problem->crop = pixels_of(crops, planar);
  return nullptr;
}

const char* decode_types(const Call& call, bool moves_bits, Problem* problem) {
  const ffi::DataType from = call.input.element_type(), to = call.output.element_type();
  problem->input = call.input.untyped_data();
  problem->output = call.output.untyped_data();
  problem->element_bytes = ffi::ByteWidth(from);
  if (moves_bits) {
    problem->element = Element::kBits;
    return problem->element_bytes > 0 ? nullptr : "the elements must be whole bytes";
  }
  const auto input = resize::number_of(from), output = resize::number_of(to);
  if (!input || !output || input->parts > 1 || output->parts > 1)
    return "this element type cannot be summed";
  if (from != to && (to == ffi::U8 || to == ffi::F64))
    return "the result must have the input's type, or be a float of 16 or 32 bits";
  problem->element = input->element;
  problem->epilogue = {output->element, static_cast<int>(ffi::ByteWidth(to)), from == to};
  return nullptr;
}

const char* decode_bands(const Call& call, Problem* problem) {
  if (call.filter < 0 || call.filter > static_cast<int>(Filter::kSamples))
    return "`filter` is out of range";
  if (call.taps < 0 || call.taps >= kMaxLength) return "`taps` is out of range";
  Bands& bands = problem->bands;
  bands = {call.first.typed_data(), call.count.typed_data(), {},
           Filter(call.filter),     call.parameter,          static_cast<int>(call.taps)};
  const size_t terms = call.terms.size();
  const bool has_inner_terms = bands.filter == Filter::kSamples
                                   ? terms == kSampleCount + 1
                                   : terms == kShift || terms == kTerms;
  if (call.taps == 1 || call.taps == 2 ? terms != kStart : !has_inner_terms)
    return "the number of terms does not suit `filter` and `taps`";
  const auto fits = [&](Integers shape) {
    return shape.size() == 2 && shape[0] == problem->boxes &&
           shape[1] == problem->crop.rows + problem->crop.columns;
  };
  bool all_fit = fits(call.first.dimensions()) && fits(call.count.dimensions());
  for (size_t i = 0; i < terms; ++i) {
    const auto term = call.terms.get<ffi::AnyBuffer>(i);
    if (!term ||
        term->element_type() != (problem->element == Element::kFloat64 ? ffi::F64 : ffi::F32))
      return "the terms must be float32, or float64 for sums of that";
    all_fit &= fits(term->dimensions());
    bands.terms[i] = term->untyped_data();
  }
  return all_fit ? nullptr : "the bands must have the shape [boxes, rows + columns]";
}

const char* decode(const Call& call, bool is_gradient, Problem* problem) {
  const ffi::AnyBuffer images = is_gradient ? call.output : call.input;
  const ffi::AnyBuffer crops = is_gradient ? call.input : call.output;
  const bool moves_bits =
      !is_gradient && call.taps == 1 && images.element_type() == crops.element_type();
  if (auto fault = decode_shapes(images.dimensions(), crops.dimensions(), call.planar, problem))
    return fault;
  if (auto fault = decode_types(call, moves_bits, problem)) return fault;
  return decode_bands(call, problem);
}

ffi::Error forward(cudaStream_t stream, ffi::AnyBuffer images, Indices first, Indices count,
                   Indices indices, ffi::RemainingArgs terms, ffi::Result<ffi::AnyBuffer> crops,
                   bool planar, int64_t filter, float parameter, int64_t taps) {
  constexpr Errors kErrors{"jaxops_crop_v1"};
  CropProblem problem{};
  const Call call{images, *crops, first, count, terms, planar, filter, parameter, taps};
  if (const char* fault = decode(call, false, &problem)) return kErrors.invalid(fault);
  const int64_t given = indices.element_count();
  if (given ? given != problem.boxes : problem.boxes % problem.images)
    return kErrors.invalid("each box needs an index, or each image an equal share of the boxes");
  problem.indices = given ? indices.typed_data() : nullptr;
  const auto number = resize::number_of(images.element_type());
  problem.has_nan = number && number->element != Element::kUint8;
  DeviceLimits device;
  if (cudaError_t error = query_device(&device)) return kErrors.of_launch(error);
  return kErrors.of_launch(run(problem, device, stream));
}

ffi::Error gradient(cudaStream_t stream, ffi::AnyBuffer crops, Indices first, Indices count,
                    Indices order, Indices starts, Indices footprints, ffi::RemainingArgs terms,
                    ffi::Result<ffi::AnyBuffer> images, bool planar, int64_t filter,
                    float parameter, int64_t taps) {
  constexpr Errors kErrors{"jaxops_crop_gradient_v1"};
  GradientProblem problem{};
  const Call call{crops, *images, first, count, terms, planar, filter, parameter, taps};
  if (const char* fault = decode(call, true, &problem)) return kErrors.invalid(fault);
  if (problem.element == Element::kUint8) return kErrors.invalid("the cotangent must be floats");
  const size_t boxes = problem.boxes;
  if (order.element_count() != boxes || starts.element_count() != problem.images + size_t{1} ||
      footprints.element_count() != 4 * boxes || !on_vectors(footprints.untyped_data(), nullptr))
    return kErrors.invalid("the order, the starts or the footprints do not suit the shapes");
  problem.order = order.typed_data();
  problem.starts = starts.typed_data();
  problem.footprints = static_cast<const int4*>(footprints.untyped_data());
  DeviceLimits device;
  if (cudaError_t error = query_device(&device)) return kErrors.of_launch(error);
  return kErrors.of_launch(run(problem, device, stream));
}

auto operands() {
  return ffi::Ffi::Bind().Ctx<Stream>().Arg<ffi::AnyBuffer>().Arg<Indices>().Arg<Indices>();
}

template <class Binding>
auto with_the_rest(Binding binding) {
  return std::move(binding)
      .RemainingArgs()
      .template Ret<ffi::AnyBuffer>()
      .template Attr<bool>("planar")
      .template Attr<int64_t>("filter")
      .template Attr<float>("parameter")
      .template Attr<int64_t>("taps");
}

auto forward_binding() { return with_the_rest(operands().Arg<Indices>()); }

auto gradient_binding() {
  return with_the_rest(operands().Arg<Indices>().Arg<Indices>().Arg<Indices>());
}

}  // namespace
}  // namespace jaxops::crop

JAXOPS_TARGET(jaxops_crop_v1, jaxops::crop::forward, jaxops::crop::forward_binding());
JAXOPS_TARGET(jaxops_crop_gradient_v1, jaxops::crop::gradient, jaxops::crop::gradient_binding());
