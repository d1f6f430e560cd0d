// For the shapes that suit no walk: one axis up and another down, tiny planes, short lines. A block
// stages a box of the input, and resizes one axis after another in shared memory.
#include "kernels/resize/passes/fragments.cuh"
#include "kernels/resize/passes/rows.cuh"
#include "kernels/resize/shared/instantiate.cuh"
#include "kernels/resize/shared/taps.cuh"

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
    constexpr int kFragments = decltype(count)::value;
#pragma unroll 1
    for (int item = warp_start() / kWarp; item < pass.items; item += blockDim.x / kWarp) {
      const auto [chunk, part] = pass.parts.divide(item);
      const Fragments<In, Out, kFragments> fragments(axis, pass,
                                                     chunk * kFragments * kFragmentLines, from, to);
      const int first = part * pass.part_outputs,
                end = min(first + pass.part_outputs, axis.outputs);
      if constexpr (sizeof(T) < 4) {
        if (kMultipliesFloats && pass.steps && fragments.multiply(first, end)) continue;
      }
      fragments.add_taps(first, end);
    }
  };
  if (pass.fragments == 2) return run_items(std::integral_constant<int, 2>{});
  run_items(std::integral_constant<int, most_fragments(sizeof(T))>{});
}

}  // namespace

template <class T>
__global__ void __launch_bounds__(kMaxBoxThreads, kResidentBoxThreads / kMaxBoxThreads)
    passes(const __grid_constant__ PassesPlan plan) {
  using W = Sum<T>;
  BoxPlace& place = *at_shared<BoxPlace>(shared_address(plan.place_offset));
  if (threadIdx.x == 0) find_place(plan, place);
  list_rows(plan.from, 0);
  __syncthreads();
  uint32_t from = aligned_as(place.input, shared_address(0));
  load_rows(plan.from.copy, ListedRows(plan.from), pinned(place.input), from,
            {plan.input, plan.input_end});
  list_rows(plan.to, place.overlapping);
#pragma unroll 1
  for (int p = 0; p < plan.pass_count; ++p)
    stage_bands<W>(plan.axes[plan.passes[p].axis], plan.passes[p], place);
  commit_copies();
  if (plan.epilogue.adds) {
    __syncthreads();
    with_own_rows(plan, place, 0,
                  [&](const auto& rows) { prefetch_addends<T>(plan.epilogue, rows); });
  }
  await_copies<0>();

#pragma unroll 1
  for (int p = 0; p < plan.pass_count; ++p) {
    const Pass& pass = plan.passes[p];
    const BoxAxis& axis = plan.axes[pass.axis];
    const bool last = p + 1 == plan.pass_count;
    const uint32_t to = shared_address(
        pass.result_offset + (last ? reinterpret_cast<uintptr_t>(place.output) % kVectorBytes : 0));
    __syncthreads();
    const bool writes_sums = !last || !plan.epilogue.is_plain;
    if (std::is_same_v<T, W> || (p == 0 && !writes_sums)) {
      run_pass<T, T, T>(axis, pass, from, to);
    } else if (p == 0) {
      run_pass<T, T, W>(axis, pass, from, to);
    } else if (writes_sums) {
      run_pass<T, W, W>(axis, pass, from, to);
    } else {
      run_pass<T, W, T>(axis, pass, from, to);
    }
    from = to;
  }
  __syncthreads();
  with_own_rows(plan, place, from,
                [&](const auto& rows) { store_staged_rows<T>(plan.epilogue, rows); });
}

cudaError_t launch_passes(PassesPlan plan, const Problem& problem, cudaStream_t stream) {
  plan.input = static_cast<const char*>(problem.input);
  plan.output = static_cast<char*>(problem.output);
  plan.epilogue = problem.epilogue;
  const BoxAxis& outermost = plan.axes[plan.axis_count - 1];
  plan.input_end = plan.input + outermost.taps.inputs * outermost.input_stride;
  for (int a = 0, resized = problem.axis_count; a < plan.axis_count; ++a) {
    if (plan.axes[a].taps.starts) plan.axes[a].taps = problem.axes[--resized].taps;
  }
  return with_number(problem.element, [&](auto type) {
    return launch(passes<typename decltype(type)::type>, plan.launch, stream, plan);
  });
}

}  // namespace jaxops::resize
