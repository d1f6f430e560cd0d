// A thread sums the window of one vector of channels, for a few rows of a crop. It suits pixels of
// many channels, and filters of few taps, which may skip most of a box.
#include "kernels/crop/plan.h"
#include "kernels/crop/store.cuh"
#include "kernels/crop/window.cuh"
#include "kernels/resize/shared/instantiate.cuh"

namespace jaxops::crop {
namespace {

// A thread's outputs. Offsets count elements, to its first plane.
struct Run {
  int box, plane, place;
  Span rows{0, 0};
  int64_t source, target;
  bool has_image;

  __device__ explicit Run(const GatherPlan& plan) {
    const unsigned thread = blockIdx.x * GatherPlan::kThreads + threadIdx.x;
    const auto [line, nth_place] = plan.places.divide(at_most(thread, plan.threads - 1));
    const auto [planes_of_box, run] = plan.runs.divide(line);
    const auto [nth_box, nth_planes] = plan.planes.divide(planes_of_box);
    box = plan.first_box + nth_box;
    plane = nth_planes * plan.thread_channels;
    place = nth_place;
    if (thread < unsigned(plan.threads))
      rows = {run * plan.run_rows, min((run + 1) * plan.run_rows, plan.crop.rows)};
    const int image = image_of(plan, box);
    has_image = image >= 0;
    source = image * plan.image.stride + plane * plan.image.channel_stride;
    target = box * plan.crop.stride + plane * plan.crop.channel_stride;
  }
};

// A band of up to two taps.
template <class W>
struct Pair {
  int first;
  W weights[2];

  __device__ Pair(const Bands& bands, const Axis& axis, int output) {
    const Span taps = taps_of(bands, axis, output);
    const W head = term_of<W>(bands, kHead, axis, output);
    const W tail = term_of<W>(bands, kTail, axis, output);
    first = taps.first;
    weights[0] = taps.count() > 0 ? head : 0;
    weights[1] = taps.count() > 1 ? tail : 0;
  }
};

}  // namespace

template <class T, bool kIsVector, bool kTwoTaps>
__global__ void __launch_bounds__(GatherPlan::kThreads)
    gather(const __grid_constant__ GatherPlan plan) {
  using W = Sum<T>;
  using Taps = std::conditional_t<kTwoTaps, Pair<W>, Band<W>>;
  using Own = Channels<T, kIsVector>;
  const Run run(plan);
  const auto [column, part] = plan.parts.divide(run.place);
  const Own channels(plan, run.plane + part * Own::kCount);
  const T* const source = static_cast<const T*>(plan.input) + run.source + part * Own::kCount;
  const int64_t target = run.target + (column * plan.crop.column_stride + part * Own::kCount);
  const Taps across(plan.bands, columns_of(plan, run.box), column);
#pragma unroll 1
  for (int row = run.rows.first; row < run.rows.end; ++row) {
    const Taps down(plan.bands, rows_of(plan, run.box), row);
    W sums[1][Own::kCount] = {};
    if constexpr (kTwoTaps) {
      const T* const corner = source + int64_t{down.first} * plan.image.row_stride +
                              across.first * plan.image.column_stride;
      typename Own::Loaded packs[4];
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        packs[k] = channels.load_if(
            run.has_image && down.weights[k / 2] != 0 && across.weights[k % 2] != 0,
            corner + k / 2 * plan.image.row_stride + k % 2 * plan.image.column_stride, plan.image);
      }
#pragma unroll
      for (int k = 0; k < 4; ++k)
        channels.add(sums[0], down.weights[k / 2] * across.weights[k % 2], packs[k]);
    } else if (run.has_image) {
      add_window(sums[0], channels, source, plan.image, down, across);
    }
    channels.store(plan, plan.crop, target + int64_t{row} * plan.crop.row_stride, sums);
  }
}

// Nearest, which moves bits: N adjacent words of a row.
template <class Word, int N>
__global__ void __launch_bounds__(GatherPlan::kThreads)
    pick(const __grid_constant__ GatherPlan plan) {
  using Part = std::conditional_t<sizeof(Word) < 4, Word, uint32_t>;
  constexpr int kParts = sizeof(Word) / sizeof(Part);
  const Run run(plan);
  int offsets[N];  // In a row of the image, or -1.
  bool gives_nan[N];
#pragma unroll
  for (int i = 0; i < N; ++i) {
    const auto [column, part] = plan.parts.divide(run.place * N + i);
    const Pair<float> across(plan.bands, columns_of(plan, run.box), column);
    const bool is_nan = across.weights[0] != across.weights[0];
    const bool is_tap = run.has_image && across.weights[0] != 0 && !is_nan;
    offsets[i] = is_tap ? across.first * plan.parts.value() + part : -1;
    gives_nan[i] = is_nan && plan.has_nan;
  }
  const int bytes = plan.element_bytes;
  const char* const source = static_cast<const char*>(plan.input) + run.source * bytes;
  char* const target = static_cast<char*>(plan.output) + run.target * bytes;
#pragma unroll 2
  for (int row = run.rows.first; row < run.rows.end; ++row) {
    const Span down = taps_of(plan.bands, rows_of(plan, run.box), row);
    const Word* const from =
        reinterpret_cast<const Word*>(source + int64_t{down.first} * plan.image.row_stride * bytes);
    Pack<Part, N * kParts> words;
#pragma unroll
    for (int i = 0; i < N; ++i) {
      Pack<Part, kParts> word;
#pragma unroll
      for (int k = 0; k < kParts; ++k) word.at[k] = gives_nan[i] ? ~Part{0} : 0;
      if (offsets[i] >= 0 && down.count() > 0)
        word = load_pack<kParts>(reinterpret_cast<const Part*>(element_at(from, offsets[i])));
#pragma unroll
      for (int k = 0; k < kParts; ++k) words.at[i * kParts + k] = word.at[k];
    }
    Word* const to = reinterpret_cast<Word*>(target + int64_t{row} * plan.crop.row_stride * bytes);
    store_pack(reinterpret_cast<Part*>(to + run.place * N), words);
  }
}

cudaError_t launch_gather(GatherPlan plan, cudaStream_t stream) {
  const auto in_pieces = [&](void (*kernel)(GatherPlan)) {
    const int64_t per_box = plan.threads_per_box(), most_boxes = INT32_MAX / per_box;
    if (most_boxes == 0) return cudaErrorInvalidConfiguration;
    for (int64_t box = 0; box < plan.boxes; box += most_boxes) {
      plan.first_box = box;
      plan.threads = std::min(most_boxes, plan.boxes - box) * per_box;
      const LaunchShape shape{ceil_div(plan.threads, plan.kThreads), plan.kThreads, 0};
      if (cudaError_t error = launch(kernel, shape, stream, plan)) return error;
    }
    return cudaSuccess;
  };
  if (plan.element == Element::kBits) {
    return with_bits<1, 2, 4, 8, 16>(plan.word_bytes, [&](auto type) {
      using Word = typename decltype(type)::type;
      return in_pieces(plan.words > 1 ? pick < Word, sizeof(Word) <= 4 ? 4 : 1 > : pick<Word, 1>);
    });
  }
  return resize::with_number(plan.element, [&](auto type) {
    using T = typename decltype(type)::type;
    constexpr bool kHasVectors = sizeof(T) < 8;
    if (plan.bands.taps == 1 || plan.bands.taps == 2)
      return in_pieces(plan.has_vectors ? gather<T, kHasVectors, true> : gather<T, false, true>);
    return in_pieces(plan.has_vectors ? gather<T, kHasVectors, false> : gather<T, false, false>);
  });
}

}  // namespace jaxops::crop
