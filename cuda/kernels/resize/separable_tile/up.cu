// For a walk with few taps, such as an upsample. The passes come first. The last leaves its sums in
// the registers of the thread that blends them into the output slices of its columns.
#include "kernels/resize/separable_tile/walk.cuh"
#include "kernels/resize/shared/instantiate.cuh"

namespace jaxops::resize {

// A thread's columns in the last pass. Their weights stay in registers, unless they are over kTaps.
template <class T, int kTaps>
class OwnColumns {
  static constexpr int N = kGroupSlices<T>;

 public:
  // Neighbouring threads take neighbouring columns, which keeps them on different banks. Threads
  // past the last column repeat it.
  __device__ OwnColumns(const TilePlan& plan, Start start)
      : pass_(plan.last_pass), taps_(pass_.taps) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      const int index = threadIdx.x + i * blockDim.x;
      const Column column = column_of(pass_, start, min(index, pass_.columns.size - 1));
      source_[i] = pinned(column.source);
      target_[i] = pinned(column.target);
      entry_[i] = column.entry;
      weights_[i] = first_weights<Sum<T>, kTaps>(taps_, column.entry);
    }
  }

  __device__ uint32_t target(int column) const { return target_[column]; }

  // Adds the taps that read(address) gives to each column's group.
  template <class Read>
  __device__ void sum(uint32_t source, Read read, SliceGroup<T>* sums) {
    const bool reloads = kTaps == kTapGroup && taps_.width > kTaps;
    int first = 0;
#pragma unroll 1
    do {
      if (reloads) {
#pragma unroll
        for (int i = 0; i < N; ++i)
          weights_[i] =
              first_weights<Sum<T>, kTaps>(taps_, first / kTaps * taps_.stored + entry_[i]);
      }
#pragma unroll
      for (int k = 0; k < kTaps; ++k, source += pass_.tap_stride) {
        if (k > 0 && first + k >= taps_.width) break;
#pragma unroll
        for (int i = 0; i < N; ++i)
          add_tap<T, N>(sums[i].at, weights_[i].at[k], read(source + source_[i]).at);
      }
    } while (reloads && (first += kTaps) < taps_.width);
  }

 private:
  const TilePass& pass_;
  const Taps& taps_;
  uint32_t source_[N], target_[N];
  int entry_[N];
  Weights<Sum<T>, kTaps> weights_[N];
};

template <class T, int kTaps, int kWindow>
__global__ void __launch_bounds__(kMaxTileThreads, resident_tile_blocks(kWindow))
    tile_up(const __grid_constant__ TilePlan plan) {
  using W = Sum<T>;
  constexpr int N = kGroupSlices<T>;
  const Origin origin(plan);
  ChunkLoader loader(plan, origin);
  ChunkStorer<T> storer(plan, origin);
  const TileAxis& axis = plan.walked;
  Steps<T, kWindow> steps(
      plan, {axis.taps, origin.walk.output, axis.outputs, origin.walk.input, axis.inputs,
             axis.taps.width - 1, kWindow - 1, plan.to.slices, true});
  if (plan.has_first_pass) list_columns(plan.first_pass, origin.first_pass);
  OwnColumns<T, kTaps> columns(plan, origin.last_pass);

  const auto read_chunk = [&](uint32_t address) {
    return gather_group<T>(address, plan.from.pitch);
  };
  const auto read_group = [](uint32_t address) { return *at_shared<SliceGroup<T>>(address); };
  W window[kWindow - 1 + N][N] = {};  // [slice][column]
  uint32_t source, target = storer.address();
#pragma unroll 1
  for (int walk = 0; walk < plan.walks; ++walk) {
    steps.restart();
#pragma unroll 1
    for (int slice = 0, chunk_end = 0; slice < axis.inputs; slice += N) {
      if (slice == chunk_end) {
        source = loader.next();
        chunk_end += plan.from.slices;
      } else if (plan.has_first_pass) {
        __syncthreads();  // The previous group has been read.
      }
      SliceGroup<T> sums[N] = {};
      if (plan.has_first_pass) {
        const uint32_t between = shared_address(plan.between_start);
        run_pass<T>(plan.first_pass, source, read_chunk, [&](int at, const SliceGroup<T>& group) {
          *at_shared<SliceGroup<T>>(between + at) = group;
        });
        __syncthreads();
        columns.sum(between, read_group, sums);
      } else {
        columns.sum(source, read_chunk, sums);
      }
      source += N * plan.from.pitch;

#pragma unroll
      for (int i = 0; i < N; ++i) {
#pragma unroll
        for (int k = 0; k < kWindow - 1 + N; ++k)
          window[k][i] = k < kWindow - 1 ? window[k + N][i] : sums[i].at[k - (kWindow - 1)];
      }
      const auto blend = [&](auto staged) {
        steps.take_due(slice, [&](int s, const W* weights) {
          W results[N] = {};
#pragma unroll
          for (int k = 0; k < kWindow; ++k) {
            if (k >= kWindow - kLanczos3Taps || axis.taps.width > kLanczos3Taps)
              add_tap<T, N>(results, weights[k], window[s + k]);
          }
          stage<typename decltype(staged)::type, N>(
              results, N, [&](int i) { return target + columns.target(i); });
          target += plan.to.pitch;
        });
      };
#pragma unroll 1
      while (with_staged_type<T>(plan.epilogue, blend), steps.chunk_ended()) {
        __syncthreads();
        storer.store(walk + 1 == plan.walks);
        target = storer.address();
        __syncthreads();
      }
    }
  }
}

cudaError_t launch_tile_up(const TilePlan& plan, cudaStream_t stream) {
  if (plan.element == Element::kBits) {
    return with_bits<1, 2, 4>(plan.element_bytes, [&](auto type) {
      using T = Opaque<typename decltype(type)::type>;
      return launch(tile_up<T, 1, 1>, plan.launch, stream, plan);
    });
  }
  return with_number(plan.element, [&](auto type) {
    using T = typename decltype(type)::type;
    return with_constant<1, 2, 4, kMaxWindow>(plan.window, [&](auto window) {
      constexpr int kWindow = decltype(window)::value;
      constexpr int kTaps = kWindow == 2 ? 2 : kTapGroup;
      return launch(tile_up<T, kTaps, kWindow>, plan.launch, stream, plan);
    });
  });
}

}  // namespace jaxops::resize
