// Adds, converts, rounds and stores finished sums, for every kernel. `In` is the kernel's input
// type. A result goes straight from registers with a Writer, or through shared memory with `stage`
// and `store_staged_rows`.
#pragma once

#include "common/row_copy.cuh"
#include "kernels/resize/shared/epilogue.h"
#include "kernels/resize/shared/sums.cuh"

namespace jaxops::resize {

template <class Out, bool kMayAdd>
struct Writer {
  const Epilogue& epilogue;

  __device__ static char* advanced(char* address, uint32_t elements) {
    return reinterpret_cast<char*>(element_at(reinterpret_cast<Out*>(address), elements));
  }

  // N adjacent results, from a multiple of N on.
  template <int N, class W>
  __device__ void store(char* target, const W* sums) const {
    constexpr int kPerStore = std::min<int>(N, kVectorBytes / sizeof(Out));
    W totals[N];
#pragma unroll
    for (int i = 0; i < N; ++i) totals[i] = sums[i];
    if (kMayAdd && epilogue.adds) {
      Sum<Out> addends[N];
      widen(load_pack<N>(reinterpret_cast<const Out*>(target + epilogue.to_addend)), addends);
#pragma unroll
      for (int i = 0; i < N; ++i) totals[i] += addends[i];
    }
#pragma unroll
    for (int i = 0; i < N; i += kPerStore)
      store_pack(reinterpret_cast<Out*>(target) + i, round_to<Out, kPerStore>(totals + i));
  }
};

template <class In, class Write>
__device__ inline void with_converting_writer(const Epilogue& epilogue, Write write) {
  if constexpr (std::is_same_v<In, double>) {
    if (epilogue.element == Element::kFloat64) return write(Writer<double, true>{epilogue});
  } else if constexpr (std::is_same_v<In, float>) {
    if (epilogue.element == Element::kUint8) return write(Writer<uint8_t, false>{epilogue});
  }
  if (epilogue.element == Element::kFloat32) return write(Writer<float, true>{epilogue});
  if (epilogue.element == Element::kFloat16) return write(Writer<__half, true>{epilogue});
  write(Writer<__nv_bfloat16, true>{epilogue});
}

// Calls write(Writer) for the result's type.
template <class In, class Write>
__device__ inline void with_writer(const Epilogue& epilogue, Write write) {
  if (__builtin_expect(epilogue.is_plain, true)) return write(Writer<In, false>{epilogue});
  with_converting_writer<In>(epilogue, write);
}

// Calls visit(Type) for what shared memory holds of the result, as Epilogue::staged_bytes says.
template <class In, class Visit>
__device__ inline void with_staged_type(const Epilogue& epilogue, Visit visit) {
  if constexpr (!kIsOpaque<In> && !std::is_same_v<In, Sum<In>>) {
    if (!epilogue.is_plain) return visit(Type<Sum<In>>{});
  }
  visit(Type<In>{});
}

// Puts the first `count` of N sums in shared memory, each at address_of(i).
template <class Staged, int N, class AddressOf>
__device__ inline void stage(const Sum<Staged>* sums, int count, AddressOf address_of) {
  using Word = Bits<sizeof(Staged)>;
  Pack<Word, N> words;
  if constexpr (kIsOpaque<Staged>) {
#pragma unroll
    for (int i = 0; i < N; ++i) words.at[i] = bit_cast<uint32_t>(sums[i]);
  } else {
    words = bit_cast<Pack<Word, N>>(round_to<Staged, N>(sums));
  }
#pragma unroll
  for (int i = 0; i < N; ++i) {
    if (i < count) *at_shared<Word>(address_of(i)) = words.at[i];
  }
}

// Staged rows, and where they belong. Offsets count as if the result had the staged type.
template <class RowAt>
struct StagedRows {
  const RowCopy& copy;
  const RowAt& row_at;
  char* result;
  char* first_row;
  uint32_t shared;

  // Calls visit(row in the result, row in shared memory, bytes into it) for each vector of sums.
  // The first and the last may reach past the row.
  template <class W, class Visit>
  __device__ void for_vectors(const Epilogue& epilogue, Visit visit) const {
    const int turn = copy.row_threads.value() * kVectorBytes;
    for_first_vectors(copy, first_row, row_at, [&](auto row, int at) {
      const uint64_t before = (first_row - result + row.from) / sizeof(W);
      char* const target = result + before * epilogue.element_bytes;
#pragma unroll 1
      for (; at < copy.row_bytes; at += turn) visit(target, shared + row.to, at);
    });
  }
};

// Called before the rows are summed, so that their addends wait in L2.
template <class In, class RowAt>
__device__ inline void prefetch_addends(const Epilogue& epilogue, const StagedRows<RowAt>& rows) {
  if (kIsOpaque<In> || !epilogue.adds) return;
  rows.template for_vectors<Sum<In>>(epilogue, [&](char* target, uint32_t, int at) {
    prefetch(target + epilogue.to_addend + max(0, at) / sizeof(Sum<In>) * epilogue.element_bytes);
  });
}

template <class In, class RowAt>
__device__ inline void store_staged_rows(const Epilogue& epilogue, const StagedRows<RowAt>& rows) {
  using W = Sum<In>;
  constexpr int N = kVectorBytes / sizeof(W);
  if (kIsOpaque<In> || epilogue.is_plain)
    return store_rows<sizeof(In)>(rows.copy, rows.row_at, rows.first_row, rows.shared);
  rows.template for_vectors<W>(epilogue, [&](char* target, uint32_t shared, int at) {
    const int end = min(at + kVectorBytes, rows.copy.row_bytes), begin = max(0, at);
    with_converting_writer<In>(epilogue, [&](auto writer) {
      if (end - begin == kVectorBytes) {
        const Pack<W, N> sums = *at_shared<Pack<W, N>>(shared + at);
        return writer.template store<N>(writer.advanced(target, at / sizeof(W)), sums.at);
      }
#pragma unroll 1
      for (int i = begin; i < end; i += sizeof(W))
        writer.template store<1>(writer.advanced(target, i / sizeof(W)), at_shared<W>(shared + i));
    });
  });
}

}  // namespace jaxops::resize
