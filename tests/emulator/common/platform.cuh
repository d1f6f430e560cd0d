// Stands in for cuda/common/platform.cuh, so that the kernels' own source runs on a CPU.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>

#include "common/device_limits.h"
#include "common/forced_limits.h"

#undef __grid_constant__
#undef __launch_bounds__
#define __grid_constant__
#define __launch_bounds__(...)

namespace jaxops {

using std::fma;
using std::max;
using std::min;

extern uint3 threadIdx, blockIdx, blockDim, gridDim;

void __syncthreads();
void __syncwarp();
int __syncthreads_count(int vote);
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) > 0; }
char* shared_memory();
void queue_copy(void* shared, const void* global, int bytes, int alignment);
void commit_copies();
void pause_polling();
void finish_copies(int pending);
cudaError_t emulate(const void* kernel, const LaunchShape& shape, std::function<void()> thread);
void fault();

inline void require_aligned(const void* address, int alignment) {
  if (reinterpret_cast<uintptr_t>(address) & (alignment - 1)) fault();
}

constexpr DeviceLimits kH100{132, 227 * 1024};
extern bool has_ampere_instructions;  // Asynchronous copies, and products of TF32.

inline cudaError_t query_device(DeviceLimits* limits) {
  *limits = forced_limits.value_or(kH100);
  return cudaSuccess;
}

inline const char* describe(cudaError_t) { return "the emulated launch failed"; }

inline cudaError_t fill_async(void* address, int byte, size_t count, cudaStream_t) {
  memset(address, byte, count);
  return cudaSuccess;
}

template <class Params>
cudaError_t launch(void (*kernel)(Params), const LaunchShape& shape, cudaStream_t, Params params) {
  return emulate(reinterpret_cast<const void*>(kernel), shape, [&] { kernel(params); });
}

template <class T>
T* element_at(T* base, uint32_t index) {
  return base + index;
}

template <class T>
T __ldg(const T* address) {
  require_aligned(address, alignof(T));
  return *address;
}

template <class T>
void __stcs(T* address, T value) {
  require_aligned(address, alignof(T));
  *address = value;
}

template <class T>
T* pinned(T* pointer) {
  return pointer;
}

inline uint32_t pinned(uint32_t value) { return value; }

// As on a GPU, shared memory does not start at address 0.
constexpr int kSharedStart = 1024;
inline uint32_t shared_address(int offset) { return kSharedStart + offset; }

template <class T>
T* at_shared(uint32_t address) {
  return reinterpret_cast<T*>(shared_memory() + address - kSharedStart);
}

template <class W>
void add_unless_zero(W& sum, W weight, W value) {
  if (weight != 0) sum = fma(weight, value, sum);
}

inline uint32_t to_byte(float value) { return std::rint(fminf(fmaxf(value, 0), 255)); }

inline uint32_t shift_in_bytes(uint32_t word, float high, float low) {
  return word << 16 | to_byte(high) << 8 | to_byte(low);
}

inline uint32_t shift_in_bytes(uint32_t word, int high, int low) {
  return shift_in_bytes(word, float(high), float(low));
}

// Volatile, so that no compiler fuses it into an addition.
inline float __fmul_rn(float a, float b) {
  const volatile float product = a * b;
  return product;
}

inline float to_float(uint32_t byte) { return byte; }

inline float fast_exp2(float x) { return x < -126 ? 0 : std::exp2(x); }
inline float fast_log2(float x) { return std::log2(x); }
inline float fast_reciprocal(float x) { return 1 / x; }

template <class W>
void sincospi(W x, W* sine, W* cosine) {
  const double whole = std::rint(x), sign = std::fmod(whole, 2) ? -1 : 1;
  *sine = sign * std::sin(M_PI * (x - whole));
  *cosine = sign * std::cos(M_PI * (x - whole));
}

int from_lane(int value, int lane);

inline unsigned lanes_matching(uint64_t key) {
  static uint64_t keys[kWarp];
  keys[threadIdx.x % kWarp] = key;
  __syncwarp();
  unsigned lanes = 0;
  for (int lane = 0; lane < kWarp; ++lane) lanes |= unsigned(keys[lane] == key) << lane;
  __syncwarp();
  return lanes;
}

inline unsigned lanes_where(bool vote) { return lanes_matching(vote) ^ (vote ? 0u : ~0u); }

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline int __clz(unsigned bits) { return bits ? __builtin_clz(bits) : 32; }

inline int warp_start() { return threadIdx.x / kWarp * kWarp; }

// Reads the byte, so that an address outside the array shows.
inline void prefetch(const void* address) { (void)*static_cast<const volatile char*>(address); }

template <class Integer>
Integer atomicAdd(Integer* address, Integer value) {
  return (*address += value) - value;
}

inline void atomicMax(int* address, int value) { *address = max(*address, value); }

inline void copy_async(uint4* shared, const void* global) {
  queue_copy(shared, global, sizeof(uint4), sizeof(uint4));
}

inline void copy_cached_async(uint4* shared, const void* global) { copy_async(shared, global); }
inline void copy_part_async(uint4* shared, const void* global, int bytes) {
  queue_copy(shared, global, bytes, sizeof(uint4));
}

template <int kPending>
void await_copies() {
  finish_copies(kPending);
}

inline uint32_t __funnelshift_r(uint32_t low, uint32_t high, uint32_t shift) {
  return (uint64_t{high} << 32 | low) >> (shift % 32);
}

inline uint32_t __funnelshift_lc(uint32_t low, uint32_t high, uint32_t shift) {
  return (uint64_t{high} << 32 | low) << min(shift, 32u) >> 32;
}

inline uint32_t __byte_perm(uint32_t low, uint32_t high, uint32_t selector) {
  const uint64_t bytes = uint64_t{high} << 32 | low;
  uint32_t result = 0;
  for (int i = 0; i < 4; ++i) result |= (bytes >> 8 * (selector >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}

void add_matrix_product(float (&sums)[4], const uint4& a, const uint2& b);

void add_byte_product(int* sums, const int* c, const uint2& a, uint32_t b, bool is_signed);

inline const bool& kMultipliesFloats = has_ampere_instructions;
void add_matrix_product(float (&sums)[4], const float (&a)[4], const float (&b)[2]);

}  // namespace jaxops
