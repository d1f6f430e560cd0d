// For the shapes that suit no walk: one axis up and another down, tiny planes, short lines. A block
// stages a box of the input, and resizes one axis after another in shared memory.
#include "common/side.cuh"
#include "kernels/resize/dispatch.cuh"
#include "kernels/resize/lookup.cuh"
#include "kernels/resize/passes_plan.h"

namespace jaxops::resize {
namespace {

struct BoxStart {
  int output, input;

  __device__ explicit BoxStart(const BoxAxis& axis) {
    const int tile = axis.tiles.divide(axis.tiles_below.divide(blockIdx.x).quotient).remainder;
    output = min(tile * axis.outputs, axis.taps.outputs - axis.outputs);
    input = min(band_of(axis.taps, output).start, axis.taps.inputs - axis.inputs);
  }
};

// One output along the pass's axis, at the first of the places that the steps take it to.
struct Item {
  const char* first_tap;
  char* result;
  int entry;
};

// The loop is the same for a whole warp, so that the steps' offsets stay in uniform registers and
// cost no addition. Spare lanes repeat the last item.
template <class Visit>
__device__ inline void for_items(const BoxAxis& axis, const Pass& pass, const char* from, char* to,
                                 Visit visit) {
  const BoxStart start(axis);
#pragma unroll 1
  for (int first = warp_start(); first < pass.items; first += kTileThreads) {
    const int item = min(first + static_cast<int>(threadIdx.x % kWarp), pass.items - 1);
    const auto [rest, below] = pass.places_below.divide(item);
    const auto [above, output] = pass.outputs.divide(rest);
    const Band band = band_of(axis.taps, start.output + output);
    const Offsets place = locate(pass.places, above * pass.places_below.value() + below);
    // The clamp matters only to a table that breaks its own description.
    const int tap = max(0, min(band.start - start.input, axis.inputs - axis.taps.width));
    const Item found{from + place.from + tap * pass.stride.from,
                     to + place.to + output * pass.stride.to, band.entry};
    if (pass.group == kPassGroup) {
      visit(found, std::integral_constant<int, kPassGroup>{});
    } else {
      visit(found, std::integral_constant<int, 2>{});
    }
  }
}

template <class T, class In, class Out, int kGroup>
__device__ inline void blend(const Pass& pass, const Taps& taps, const Item& item) {
  using W = Sum<T>;
  const W* const weights = static_cast<const W*>(taps.weights) + item.entry * kTapGroup;
  const Pack<W, kTapGroup> first_group = load_pack<kTapGroup>(weights);
#pragma unroll 1
  for (int s = 0; s < pass.step_count; s += kGroup) {
    W sums[kGroup] = {};
    Pack<W, kTapGroup> group = first_group;
    const char* tap = item.first_tap;
#pragma unroll 1
    for (int done = 0;;) {
#pragma unroll
      for (int k = 0; k < kTapGroup; ++k, tap += pass.stride.from) {
        if (k && done + k >= taps.width) break;
        W values[kGroup];
#pragma unroll
        for (int i = 0; i < kGroup; ++i) {
          // Volatile, or the compiler would branch around the loads for a zero weight.
          using Word = std::conditional_t<sizeof(In) == 8, uint64_t, Bits<sizeof(In)>>;
          const Word word = *reinterpret_cast<const volatile Word*>(tap + pass.steps[s + i].from);
          widen(bit_cast<Pack<In, 1>>(word), values + i);
        }
        add_tap<T, kGroup>(sums, kWidenGain<In> * group.at[k], values);
      }
      if ((done += kTapGroup) >= taps.width) break;
      group = load_pack<kTapGroup>(weights + done * taps.stored);
    }
#pragma unroll
    for (int i = 0; i < kGroup; ++i)
      *reinterpret_cast<Pack<Out, 1>*>(item.result + pass.steps[s + i].to) =
          narrow<Out, 1>(sums + i);
  }
}

template <class T, class In, class Out>
__device__ inline void blend_pass(const BoxAxis& axis, const Pass& pass, const char* from,
                                  char* to) {
  for_items(axis, pass, from, to, [&](const Item& item, auto group) {
    blend<T, In, Out, decltype(group)::value>(pass, axis.taps, item);
  });
}

}  // namespace

template <class T>
__global__ void __launch_bounds__(kTileThreads, 4) passes(const __grid_constant__ PassesPlan plan) {
  const char* input = plan.input;
  char* output = plan.output;
#pragma unroll 1
  for (int a = 0; a < plan.axis_count; ++a) {
    if (plan.axes[a].outputs == plan.axes[a].taps.outputs &&
        plan.axes[a].inputs == plan.axes[a].taps.inputs)
      continue;
    const BoxStart start(plan.axes[a]);
    input += start.input * plan.axes[a].input_stride;
    output += start.output * plan.axes[a].output_stride;
  }
  request_tile(plan.from, input, plan.input, plan.input_end);
  const char* from = in_shared(plan.from, input);
  await_copies<0>();
#pragma unroll 1
  for (int p = 0; p < plan.pass_count; ++p) {
    const Pass& pass = plan.passes[p];
    const bool last = p + 1 == plan.pass_count;
    char* const to = last ? in_shared(plan.to, output) : shared_memory() + pass.shared_start;
    __syncthreads();
    if (std::is_same_v<T, Sum<T>> || (p == 0 && last)) {
      blend_pass<T, T, T>(plan.axes[pass.axis], pass, from, to);
    } else if (p == 0) {
      blend_pass<T, T, Sum<T>>(plan.axes[pass.axis], pass, from, to);
    } else if (last) {
      blend_pass<T, Sum<T>, T>(plan.axes[pass.axis], pass, from, to);
    } else {
      blend_pass<T, Sum<T>, Sum<T>>(plan.axes[pass.axis], pass, from, to);
    }
    from = to;
  }
  __syncthreads();
  store_tile<T>(plan.to, output);
}

cudaError_t launch_passes(PassesPlan plan, const Problem& problem, cudaStream_t stream) {
  plan.input = static_cast<const char*>(problem.input);
  plan.output = static_cast<char*>(problem.output);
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
