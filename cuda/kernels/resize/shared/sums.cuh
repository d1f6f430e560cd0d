// Adding a tap to a sum.
#pragma once

#include "common/elements.cuh"

namespace jaxops::resize {

// An element of a nearest resize, in a kernel that otherwise sums. It travels in the bits of a
// float and meets no arithmetic.
template <class Word>
struct Opaque {
  Word word;
};
template <class T>
constexpr bool kIsOpaque = false;
template <class Word>
constexpr bool kIsOpaque<Opaque<Word>> = true;

template <class T>
__device__ inline Sum<T> as_sum(T element) {
  Sum<T> value;
  if constexpr (kIsOpaque<T>) {
    value = bit_cast<float>(uint32_t{element.word});
  } else {
    widen(Pack<T, 1>{element}, &value);
  }
  return value;
}

// A zero weight is no tap: multiplying by it would spread NaN and infinity. With kCareful it
// cannot.
template <bool kCareful, class W>
__device__ inline void add_term(std::bool_constant<kCareful>, W& sum, W weight, W value) {
  if constexpr (kCareful) {
    add_unless_zero(sum, weight, value);
  } else {
    sum = fma(weight, value, sum);
  }
}

// For values that came from elements of type T. Careful where T has NaN.
template <class T, int N>
__device__ inline void add_tap(Sum<T>* sums, Sum<T> weight, const Sum<T>* values) {
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if constexpr (kIsOpaque<T>) {
      sums[i] = values[i];
    } else {
      add_term(std::bool_constant<!std::is_integral_v<T>>{}, sums[i], weight, values[i]);
    }
  }
}

// Where testing each weight costs as much as using it, the kernels use them all, and sum again with
// add_tap if a NaN comes out. Otherwise a zero weight has changed no bit.
template <class T, int N>
__device__ inline bool needs_second_sum(const Sum<T>* sums) {
  bool found = false;
  if constexpr (!std::is_integral_v<T>) {
#pragma unroll
    for (int i = 0; i < N; ++i) found |= sums[i] != sums[i];
  }
  return found;
}

}  // namespace jaxops::resize
