// Converts, rounds and stores finished sums.
#pragma once

#include "kernels/resize/shared/epilogue.h"
#include "kernels/resize/shared/sums.cuh"

namespace jaxops::resize {

// Writes N sums as elements of type Out.
template <class Out>
struct Writer {
  using Word = Bits<sizeof(Out)>;

  // Puts the first `count` at address_of(i) in shared memory, from where store_rows takes them in
  // whole vectors.
  template <int N, class AddressOf>
  __device__ static void stage_apart(const Sum<Out>* sums, int count, AddressOf address_of) {
    const Pack<Word, N> words = words_of<N>(sums);
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (i < count) *at_shared<Word>(address_of(i)) = words.at[i];
    }
  }

 private:
  template <int N>
  __device__ static Pack<Word, N> words_of(const Sum<Out>* sums) {
    if constexpr (kIsOpaque<Out>) {
      Pack<Word, N> words;
#pragma unroll
      for (int i = 0; i < N; ++i) words.at[i] = bit_cast<uint32_t>(sums[i]);
      return words;
    } else {
      return bit_cast<Pack<Word, N>>(round_to<Out, N>(sums));
    }
  }
};

// Calls write(Writer) for the result's type, in a kernel that reads In. A kernel calls this around
// its innermost loop, which then holds no test of the type.
template <class In, class Write>
__device__ inline void with_writer(const Epilogue& epilogue, Write write) {
  if constexpr (kIsOpaque<In> || std::is_same_v<In, double>) {
    write(Writer<In>{});
  } else if (epilogue.element == Element::kFloat32) {
    write(Writer<float>{});
  } else if constexpr (!std::is_same_v<In, float>) {
    write(Writer<In>{});
  } else if (epilogue.element == Element::kBfloat16) {
    write(Writer<__nv_bfloat16>{});
  } else if (epilogue.element == Element::kFloat16) {
    write(Writer<__half>{});
  } else {
    write(Writer<uint8_t>{});
  }
}

}  // namespace jaxops::resize
