// For the shapes that suit no walk: one axis up and another down, tiny planes, short lines. A block
// stages a box of the input, and resizes one axis after another in shared memory.
#include "kernels/resize/box_side.cuh"
#include "kernels/resize/shared/instantiate.cuh"
#include "kernels/resize/sheets.cuh"

namespace jaxops::resize {
namespace {

__device__ inline void find_place(const PassesPlan& plan, BoxPlace& place) {
  const char* input = plan.input;
  char* output = plan.output;
  int overlapping = 0;
#pragma unroll 1
  for (int a = 0, rest = blockIdx.x; a < plan.axis_count; ++a) {
    const BoxAxis& axis = plan.axes[a];
    place.starts[a] = {0, 0};
    if (axis.outputs == axis.taps.outputs && axis.inputs == axis.taps.inputs) continue;
    const auto [above, tile] = axis.tiles.divide(rest);
    const int first = min(tile * axis.outputs, axis.taps.outputs - axis.outputs);
    const int first_input = min(band_of(axis.taps, first).start, axis.taps.inputs - axis.inputs);
    place.starts[a] = {first, first_input};
    input += first_input * axis.input_stride;
    output += first * axis.output_stride;
    if (first < tile * axis.outputs) overlapping |= axis.overlap_bit;
    rest = above;
  }
  place.input = input;
  place.output = output;
  place.overlapping = overlapping;
}

template <class W>
__device__ inline void stage_bands(const BoxAxis& axis, const Pass& pass, const BoxPlace& place) {
  const int items = axis.outputs * pass.tap_groups.value();
#pragma unroll 1
  for (int i = threadIdx.x; i < items; i += blockDim.x) {
    const auto start = place.starts[pass.axis];
    const auto [output, group] = pass.tap_groups.divide(i);
    const Band band = band_of(axis.taps, start.output + output);
    // The clamp matters only to a table that breaks its own description.
    if (group == 0)
      at_shared<int>(shared_address(pass.starts_offset))[output] =
          max(0, min(band.start - start.input, axis.inputs - axis.taps.width));
    W* const staged =
        at_shared<W>(shared_address(pass.weights_offset) + output * pass.weight_pitch) +
        group * kTapGroup;
    if (!axis.taps.weights) {
      *staged = 1;
      continue;
    }
    const W* const stored = static_cast<const W*>(axis.taps.weights) +
                            (group * axis.taps.stored + band.entry) * kTapGroup;
#pragma unroll
    for (int k = 0; k < kTapGroup; k += kVectorBytes / sizeof(W))
      copy_cached_async(reinterpret_cast<uint4*>(staged + k), stored + k);
  }
}

template <class T, class In, class Out>
__device__ inline void run_pass(const BoxAxis& axis, const Pass& pass, uint32_t from, uint32_t to) {
  const auto run_items = [&](auto count) {
    constexpr int kSheets = decltype(count)::value;
#pragma unroll 1
    for (int item = warp_start() / kWarp; item < pass.items; item += blockDim.x / kWarp) {
      const auto [chunk, part] = pass.parts.divide(item);
      const Sheets<In, Out, kSheets> sheets(axis, pass, chunk * kSheets * kSheetLines, from, to);
      const int first = part * pass.part_outputs,
                end = min(first + pass.part_outputs, axis.outputs);
      if constexpr (sizeof(T) < 4) {
        if (kMultipliesFloats && pass.steps && sheets.multiply(first, end)) continue;
      }
      sheets.add_taps(first, end);
    }
  };
  if (pass.sheets == 2) return run_items(std::integral_constant<int, 2>{});
  run_items(std::integral_constant<int, most_sheets(sizeof(T))>{});
}

}  // namespace

template <class T>
__global__ void __launch_bounds__(kMaxBoxThreads, 2)
    passes(const __grid_constant__ PassesPlan plan) {
  using W = Sum<T>;
  BoxPlace& place = *at_shared<BoxPlace>(shared_address(plan.place_offset));
  if (threadIdx.x == 0) find_place(plan, place);
  list_rows(plan.from, 0);
  __syncthreads();
  request_box(plan.from, pinned(place.input), plan.input_end);
  list_rows(plan.to, place.overlapping);
#pragma unroll 1
  for (int p = 0; p < plan.pass_count; ++p)
    stage_bands<W>(plan.axes[plan.passes[p].axis], plan.passes[p], place);
  commit_copies();
  await_copies<0>();

  uint32_t from = shared_address(reinterpret_cast<uintptr_t>(place.input) % kVectorBytes);
#pragma unroll 1
  for (int p = 0; p < plan.pass_count; ++p) {
    const Pass& pass = plan.passes[p];
    const BoxAxis& axis = plan.axes[pass.axis];
    const bool last = p + 1 == plan.pass_count;
    const uint32_t to = shared_address(
        pass.result_offset + (last ? reinterpret_cast<uintptr_t>(place.output) % kVectorBytes : 0));
    __syncthreads();
    const bool reads_elements = p == 0 && plan.stage != Stage::kLast;
    const bool writes_elements = last && plan.stage != Stage::kFirst;
    if (std::is_same_v<T, W> || (reads_elements && writes_elements)) {
      run_pass<T, T, T>(axis, pass, from, to);
    } else if (reads_elements) {
      run_pass<T, T, W>(axis, pass, from, to);
    } else if (writes_elements) {
      run_pass<T, W, T>(axis, pass, from, to);
    } else {
      run_pass<T, W, W>(axis, pass, from, to);
    }
    from = to;
  }
  __syncthreads();
  store_box(plan.to, place.overlapping, from, place.output);
}

cudaError_t launch_passes(PassesPlan plan, const Problem& problem, cudaStream_t stream) {
  plan.input = static_cast<const char*>(problem.input);
  plan.output = static_cast<char*>(problem.output);
  const BoxAxis& outermost = plan.axes[plan.axis_count - 1];
  plan.input_end = plan.input + outermost.taps.inputs * outermost.input_stride;
  for (int a = 0, resized = problem.axis_count; a < plan.axis_count; ++a) {
    if (plan.axes[a].taps.starts) plan.axes[a].taps = problem.axes[--resized].taps;
  }
  const Element element = problem.element == Element::kBits ? Element::kUint8 : problem.element;
  return with_number(element, [&](auto type) {
    return launch(passes<typename decltype(type)::type>, plan.launch, stream, plan);
  });
}

}  // namespace jaxops::resize
