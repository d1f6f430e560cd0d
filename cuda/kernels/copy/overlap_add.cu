// The gradient of a view, as a gather: a thread works out from an element's position which parts of
// the source land on it, and adds them in a fixed order.
#include <algorithm>
#include <functional>
#include <optional>

#include "common/arithmetic.h"
#include "common/elements.cuh"
#include "kernels/copy/overlap_add.h"
#include "kernels/copy/overlap_plan.h"

namespace jaxops::copy {

constexpr int kThreads = 128;
constexpr int kMaxLevels = 32, kMaxRepeats = 32;

struct WideDivisor {
  WideDivisor() = default;
  explicit WideDivisor(int64_t divisor) : divisor(divisor) {}
  __device__ int64_t value() const { return divisor; }
  __device__ std::pair<int64_t, int64_t> divide(int64_t n) const {
    return {n / divisor, n % divisor};
  }
  int64_t divisor = 1;
};

// Positions count vectors, or elements where those do not fit.
template <class Index>
struct OverlapAddPlan {
  using Divisor = std::conditional_t<sizeof(Index) == 4, FastDivisor, WideDivisor>;
  using Offset = std::make_unsigned_t<Index>;  // Wraps on the way to a place within the source.

  enum Kind { kLone, kWindows, kWrapped };
  struct Digit {
    Kind kind;
    Divisor stride, step;
    Divisor rotation;
    Index places, windows;
    Index most_terms, last_with_most;  // Later places within a step have one term fewer.
    Offset window_stride, element_stride;
  };
  struct Repeat {
    Divisor length;
    Offset source_stride;
    Index target_stride;
  };
  struct Sweep {
    Index most_terms = 1;
    Offset stride = 0;
  };

  const void* source;
  void* target;
  bool widens;
  Index size, target_offset, repeat_size;
  Offset source_offset;
  int digit_count, repeat_count;
  Sweep sweeps[kMaxSummingLevels];  // Innermost first.
  Digit digits[kMaxLevels];
  Repeat repeats[kMaxRepeats];
};

// What lands on one position: `terms[s]` parts along each sweep, from `first` on.
template <class Index>
struct Landing {
  using Plan = OverlapAddPlan<Index>;
  Index rest;  // Of the position. Negative if nothing lands.
  typename Plan::Offset first;
  Index terms[kMaxSummingLevels];
  Index rotation;

  __device__ void take(const typename Plan::Digit& digit) {
    const auto [place, below] = digit.stride.divide(max(rest, Index{0}));
    rest = rest >= 0 && place < digit.places ? below : -1;
    if (digit.kind == Plan::kLone) {
      first += place * digit.element_stride;
      return;
    }
    terms[2] = terms[1];
    terms[1] = terms[0];
    if (digit.kind == Plan::kWrapped) {
      first += place * digit.element_stride;
      terms[0] = digit.most_terms - (place > digit.last_with_most);
      rotation = 0;
      return;
    }
    const auto [latest, within] = digit.step.divide(place);
    const Index window = min(latest, digit.windows - 1);
    const Index earliest = latest + 1 - digit.most_terms + (within > digit.last_with_most);
    first +=
        window * digit.window_stride + (place - window * digit.step.value()) * digit.element_stride;
    terms[0] = window + 1 - max(earliest, Index{0});
    // Neighbouring threads then read the same window at the same time.
    const auto [turns, turn] = digit.rotation.divide(window);
    rotation = turn;
  }
};

template <class T, int N, class Index, int kEach>
__global__ void __launch_bounds__(kThreads)
    overlap_add(const __grid_constant__ OverlapAddPlan<Index> plan) {
  using Offset = typename OverlapAddPlan<Index>::Offset;
  const Index first = Index{kThreads * kEach} * blockIdx.x + threadIdx.x;
  const auto* const source = static_cast<const Pack<T, N>*>(plan.source);
  Sum<T> sums[kEach][N] = {};
#pragma unroll 1
  for (Index repeat = 0; repeat < plan.repeat_size; ++repeat) {
    Offset origin = plan.source_offset;
    Index shift = plan.target_offset, rest = repeat;
#pragma unroll 1
    for (int r = 0; r < plan.repeat_count; ++r) {
      const auto [above, index] = plan.repeats[r].length.divide(rest);
      origin += index * plan.repeats[r].source_stride;
      shift += index * plan.repeats[r].target_stride;
      rest = above;
    }
    Landing<Index> landings[kEach];
#pragma unroll
    for (int i = 0; i < kEach; ++i) landings[i] = {first + i * kThreads - shift, origin, {1, 1, 1}};
#pragma unroll 1
    for (int d = 0; d < plan.digit_count; ++d) {
#pragma unroll
      for (int i = 0; i < kEach; ++i) landings[i].take(plan.digits[d]);
    }

    const auto& [inner, middle, outer] = plan.sweeps;
#pragma unroll 1
    for (Index o = 0; o < outer.most_terms; ++o) {
#pragma unroll 1
      for (Index m = 0; m < middle.most_terms; ++m) {
        const Offset moved = o * outer.stride + m * middle.stride;
        Index terms[kEach];
#pragma unroll
        for (int i = 0; i < kEach; ++i) {
          const Landing<Index>& l = landings[i];
          terms[i] = l.rest == 0 && o < l.terms[2] && m < l.terms[1] ? l.terms[0] : 0;
        }
#pragma unroll 1
        for (Index k = 0; k < inner.most_terms; ++k) {
          Bits<sizeof(T) * N> loaded[kEach] = {};
#pragma unroll
          for (int i = 0; i < kEach; ++i) {
            const Offset turned = k + landings[i].rotation;
            const Index term = min(turned, static_cast<Offset>(turned - inner.most_terms));
            const Offset offset = landings[i].first + moved + term * inner.stride;
            if (term < terms[i])
              loaded[i] = bit_cast<Bits<sizeof(T) * N>>(load_pack<N>(source[offset].at));
          }
#pragma unroll
          for (int i = 0; i < kEach; ++i) {
            Sum<T> values[N];
            widen(bit_cast<Pack<T, N>>(loaded[i]), values);
#pragma unroll
            for (int e = 0; e < N; ++e) sums[i][e] += values[e];
          }
        }
      }
    }
  }

#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    const Index position = first + i * kThreads;
    if (position >= plan.size) break;
    if constexpr (sizeof(T) == 2) {
      if (plan.widens) {
        constexpr int kPart = N > 1 ? N / 2 : 1;
        float* const target = static_cast<float*>(plan.target) + int64_t{position} * N;
#pragma unroll
        for (int e = 0; e < N; e += kPart)
          store_pack(target + e, round_to<float, kPart>(sums[i] + e));
        continue;
      }
    }
    store_pack(static_cast<T*>(plan.target) + int64_t{position} * N, round_to<T, N>(sums[i]));
  }
}

// Where nothing overlaps, an element has one term or none. On an H100 the gradient of a bfloat16
// crop reaches a third of the limit through `overlap_add`, which is bound by instructions.
template <class T, int kEach>
__global__ void __launch_bounds__(kThreads)
    spread(const __grid_constant__ OverlapAddPlan<int> plan) {
  const int first = kThreads * kEach * blockIdx.x + threadIdx.x;
  int rest[kEach];
  uint32_t offsets[kEach];
  bool lands[kEach];
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    rest[i] = first + i * kThreads - plan.target_offset;
    lands[i] = rest[i] >= 0;
    offsets[i] = plan.source_offset;
  }
#pragma unroll 1
  for (int d = 0; d < plan.digit_count; ++d) {
    const auto& digit = plan.digits[d];
#pragma unroll
    for (int i = 0; i < kEach; ++i) {
      const auto [place, below] = digit.stride.divide(rest[i]);
      offsets[i] += place * digit.element_stride;
      rest[i] = below;
      lands[i] &= place < digit.places;
    }
  }
  T values[kEach] = {};
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    if (lands[i] && rest[i] == 0)
      values[i] = __ldg(element_at(static_cast<const T*>(plan.source), offsets[i]));
  }
  T* const target = static_cast<T*>(plan.target) + first;
#pragma unroll
  for (int i = 0; i < kEach; ++i) {
    if (first + i * kThreads < plan.size) store_streaming(target + i * kThreads, values[i]);
  }
}

namespace {

// Below this, the steps of a tile take longer than reading the source in any order.
constexpr int64_t kSmallBytes = 256 * 1024;

bool sums(const OverlapAdd& p) {
  return std::any_of(p.levels.begin(), p.levels.end(), std::mem_fn(&Level::sums));
}

// Counted in vectors of `width` elements, if every run, stride and offset is whole in them.
std::optional<OverlapAdd> in_vectors(OverlapAdd p, int width) {
  if (p.levels.empty() || !on_vectors(p.source, p.target)) return std::nullopt;
  bool whole = true;
  const auto divide = [&](int64_t& value) {
    whole &= value % width == 0;
    value /= width;
  };
  Level& inner = p.levels.back();
  if (inner.stride != 1 || inner.element_stride != 1) return std::nullopt;
  for (int64_t* value : {&p.target_size, &p.source_offset, &p.target_offset, &inner.length,
                         &inner.window_stride, inner.step ? &inner.step : &inner.windows})
    divide(*value);
  for (Level* level = p.levels.data(); level != &inner; ++level) {
    for (int64_t* value : {&level->stride, &level->window_stride, &level->element_stride})
      divide(*value);
  }
  for (Axis& repeat : p.repeats) divide(repeat.source_stride), divide(repeat.target_stride);
  p.source_size /= width;
  return whole ? std::optional(p) : std::nullopt;
}

template <class Index>
OverlapAddPlan<Index> plan_of(const OverlapAdd& p, int unit_bytes) {
  using Plan = OverlapAddPlan<Index>;
  using Divisor = typename Plan::Divisor;
  Plan plan{p.source, p.target, p.widens};
  plan.size = p.target_size;
  plan.target_offset = p.target_offset;
  plan.source_offset = p.source_offset;
  plan.repeat_size = 1;
  for (const Axis& axis : p.repeats) {
    plan.repeats[plan.repeat_count++] = {Divisor(axis.length),
                                         static_cast<typename Plan::Offset>(axis.source_stride),
                                         static_cast<Index>(axis.target_stride)};
    plan.repeat_size *= axis.length;
  }
  for (const Level& level : p.levels) {
    typename Plan::Digit& digit = plan.digits[plan.digit_count++];
    digit.kind = !level.sums() ? Plan::kLone : level.step ? Plan::kWindows : Plan::kWrapped;
    digit.stride = Divisor(level.stride);
    digit.places = level.places();
    digit.element_stride = level.element_stride;
    if (digit.kind == Plan::kLone) continue;

    const int64_t run = level.step ? level.length : level.windows;
    const int64_t period = level.step ? level.step : level.length;
    digit.step = Divisor(period);
    digit.windows = level.windows;
    digit.window_stride = level.window_stride;
    digit.most_terms = ceil_div(run, period);
    digit.last_with_most = (run - 1) % period;
    std::copy_backward(plan.sweeps, std::end(plan.sweeps) - 1, std::end(plan.sweeps));
    plan.sweeps[0].most_terms = std::min<int64_t>(digit.most_terms, level.windows);
    plan.sweeps[0].stride = period * level.element_stride - (level.step ? level.window_stride : 0);
    // On an H100, windows of 32 floats reach 82% of the limit with it and 6% without; of 8, 78% and
    // 85%.
    if (std::abs(level.element_stride) < std::abs(level.window_stride) &&
        std::abs(level.window_stride) * unit_bytes > kSectorBytes)
      digit.rotation = Divisor(plan.sweeps[0].most_terms);
  }
  return plan;
}

template <class T, int N, class Index>
cudaError_t launch_with(const OverlapAdd& p, cudaStream_t stream) {
  const auto start = [&](auto kernel, int each) {
    return launch(kernel, {ceil_div(p.target_size, kThreads * each), kThreads, 0}, stream,
                  plan_of<Index>(p, sizeof(T) * N));
  };
  if constexpr (sizeof(Index) == 4) {
    constexpr int kEach = 32 / (sizeof(T) * N);
    if (!sums(p) && p.repeats.empty() && !p.widens)
      return start(spread<Bits<sizeof(T) * N>, kEach>, kEach);
  }
  constexpr int kEach = N > 1 ? 2 : 4;
  return start(overlap_add<T, N, Index, kEach>, kEach);
}

bool fits_32_bits(const OverlapAdd& p) {
  int64_t largest = 1;
  for (const Axis& axis : p.repeats) largest *= axis.length;
  for (const Level& level : p.levels) largest = std::max(largest, level.windows);
  return std::max({largest, p.source_size, p.target_size}) < kMaxIndex;
}

// The elements that neighbouring threads read in one piece.
int64_t source_run(const OverlapAdd& p) {
  int64_t run = 1;
  for (auto level = p.levels.rbegin(); level != p.levels.rend() && level->element_stride == run;
       ++level) {
    run *= level->length;
    if (level->sums()) return level->window_stride == run ? run * level->windows : run;
  }
  return run;
}

// A tile would then spend much on windows that it uses only in part.
bool overlaps_deeply(const OverlapAdd& p) {
  return std::any_of(p.levels.begin(), p.levels.end(), [](const Level& level) {
    return level.step && std::min(level.windows, level.length / level.step) > 64;
  });
}

// Null unless staging the source is the faster.
const OverlapTilePlan* better_tile(const OverlapAdd& p, int element_bytes, bool in_vectors) {
  if (p.source_size * element_bytes < kSmallBytes || !fits_32_bits(p)) return nullptr;
  const bool long_runs = source_run(p) * element_bytes >= kLineBytes;
  if (long_runs && overlaps_deeply(p)) return nullptr;
  if (in_vectors && (!sums(p) || long_runs)) return nullptr;
  const OverlapTilePlan* const tile = plan_overlap_tile(p, element_bytes);
  // What the index arithmetic of `spread` costs on an H100.
  const double spreading = p.target_size * (2.2 + 1.3 * p.levels.size());
  return tile && (sums(p) || (tile->cost < spreading && tile->writes_sectors)) ? tile : nullptr;
}

template <class T>
cudaError_t run_as(const OverlapAdd& p, cudaStream_t stream) {
  constexpr int N = kVectorBytes / sizeof(T);
  const std::optional<OverlapAdd> vectors = in_vectors(p, N);
  if (const OverlapTilePlan* tile = better_tile(p, sizeof(T), vectors.has_value()))
    return launch_overlap_tile<T>(*tile, p, stream);
  if (vectors && fits_32_bits(*vectors)) return launch_with<T, N, int>(*vectors, stream);
  return fits_32_bits(p) ? launch_with<T, 1, int>(p, stream)
                         : launch_with<T, 1, int64_t>(p, stream);
}

}  // namespace

cudaError_t run(OverlapAdd problem, cudaStream_t stream) {
  if (problem.levels.size() > kMaxLevels || problem.repeats.size() > kMaxRepeats)
    return cudaErrorInvalidValue;
  switch (problem.number) {
    case Number::kFloat16:
      return run_as<__half>(problem, stream);
    case Number::kBfloat16:
      return run_as<__nv_bfloat16>(problem, stream);
    case Number::kFloat32:
      return run_as<float>(problem, stream);
    default:
      return run_as<double>(problem, stream);
  }
}

}  // namespace jaxops::copy
