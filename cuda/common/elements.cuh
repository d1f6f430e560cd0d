// Vector access, and conversion between stored elements and the type they are summed in.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <cstdint>
#include <cstring>
#include <type_traits>

#include "common/dispatch.h"
#include "common/platform.cuh"

namespace jaxops {

template <class T>
using Sum = std::conditional_t<std::is_same_v<T, double>, double, float>;

// N elements that move in one instruction.
template <class T, int N>
struct alignas(sizeof(T) * N) Pack {
  T at[N];
};

template <int kBytes>
struct BitsOfSize;
template <>
struct BitsOfSize<1> {
  using type = uint8_t;
};
template <>
struct BitsOfSize<2> {
  using type = uint16_t;
};
template <>
struct BitsOfSize<4> {
  using type = uint32_t;
};
template <>
struct BitsOfSize<8> {
  using type = uint2;
};
template <>
struct BitsOfSize<16> {
  using type = uint4;
};
template <int kBytes>
using Bits = typename BitsOfSize<kBytes>::type;

template <int... kSizes, class Visit>
cudaError_t with_bits(int bytes, Visit visit) {
  return with_constant<kSizes...>(
      bytes, [&](auto size) { return visit(Type<Bits<decltype(size)::value>>{}); });
}

template <class To, class From>
__device__ inline To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

// Loads through the read-only path.
template <int N, class T>
__device__ inline Pack<T, N> load_pack(const T* address) {
  if constexpr (sizeof(T) * N <= kVectorBytes) {
    return bit_cast<Pack<T, N>>(__ldg(reinterpret_cast<const Bits<sizeof(T) * N>*>(address)));
  } else {
    const Pack<T, N / 2> halves[] = {load_pack<N / 2>(address), load_pack<N / 2>(address + N / 2)};
    return bit_cast<Pack<T, N>>(halves);
  }
}

// Marks the line as the first to evict, which keeps inputs in L2: 2 points of the limit on an H100.
template <class Word>
__device__ inline void store_streaming(Word* address, Word word) {
  __stcs(address, word);
}

template <int N, class T>
__device__ inline void store_pack(T* address, const Pack<T, N>& pack) {
  using Word = Bits<sizeof(T) * N>;
  store_streaming(reinterpret_cast<Word*>(address), bit_cast<Word>(pack));
}

// The 16 bytes from `skip` bytes into `low` on, running over into `high`.
__device__ inline uint4 cut_vector(const uint4& low, const uint4& high, unsigned skip) {
  uint32_t words[] = {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
#pragma unroll
  for (int i = 0; i < 6; ++i) words[i] = skip & 8 ? words[i + 2] : words[i];
#pragma unroll
  for (int i = 0; i < 5; ++i) words[i] = skip & 4 ? words[i + 1] : words[i];
#pragma unroll
  for (int i = 0; i < 4; ++i) words[i] = __funnelshift_r(words[i], words[i + 1], 8 * (skip & 3));
  return {words[0], words[1], words[2], words[3]};
}

template <class T, int N>
__device__ inline void widen(const Pack<T, N>& pack, Sum<T>* values) {
  if constexpr (std::is_same_v<T, __nv_bfloat16> && N > 1) {
    const auto pairs = bit_cast<Pack<uint32_t, N / 2>>(pack);
#pragma unroll
    for (int i = 0; i < N / 2; ++i) {
      values[2 * i] = bit_cast<float>(pairs.at[i] << 16);
      values[2 * i + 1] = bit_cast<float>(pairs.at[i] & 0xffff0000u);
    }
  } else if constexpr (std::is_same_v<T, uint8_t> && N > 2) {
    const auto quads = bit_cast<Pack<uint32_t, N / 4>>(pack);
#pragma unroll
    for (int i = 0; i < N; ++i)
      values[i] = to_float(__byte_perm(quads.at[i / 4], 0, 0x4440 + i % 4));
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if constexpr (std::is_same_v<T, uint8_t>) {
        values[i] = to_float(pack.at[i]);
      } else {
        values[i] = static_cast<Sum<T>>(pack.at[i]);
      }
    }
  }
}

// Rounds to nearest, ties to even. Bytes saturate.
template <class T, int N, class W>
__device__ inline Pack<T, N> round_to(const W* values) {
  Pack<T, N> pack;
  if constexpr (sizeof(T) == 2 && N > 1 && std::is_same_v<W, float>) {
    Pack<uint32_t, N / 2> pairs;
#pragma unroll
    for (int i = 0; i < N / 2; ++i) {
      const float low = values[2 * i], high = values[2 * i + 1];
      if constexpr (std::is_same_v<T, __half>) {
        pairs.at[i] = bit_cast<uint32_t>(__floats2half2_rn(low, high));
      } else {
        pairs.at[i] = bit_cast<uint32_t>(__floats2bfloat162_rn(low, high));
      }
    }
    pack = bit_cast<Pack<T, N>>(pairs);
  } else if constexpr (std::is_same_v<T, uint8_t> && N > 2) {
    Pack<uint32_t, N / 4> quads;
#pragma unroll
    for (int i = 0; i < N; i += 4) {
      const uint32_t high = shift_in_bytes(0, values[i + 3], values[i + 2]);
      quads.at[i / 4] = shift_in_bytes(high, values[i + 1], values[i]);
    }
    pack = bit_cast<Pack<T, N>>(quads);
  } else {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if constexpr (std::is_same_v<T, uint8_t>) {
        pack.at[i] = to_byte(values[i]);
      } else {
        pack.at[i] = static_cast<T>(values[i]);
      }
    }
  }
  return pack;
}

}  // namespace jaxops
