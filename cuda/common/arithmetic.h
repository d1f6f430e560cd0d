// Integer helpers for plans and kernels.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace jaxops {

__host__ __device__ constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
__host__ __device__ constexpr int64_t round_up(int64_t a, int64_t b) { return ceil_div(a, b) * b; }

// The size of equal parts, as few as `largest` allows.
constexpr int64_t even_part(int64_t total, int64_t largest) {
  return ceil_div(total, ceil_div(total, largest));
}

struct QuotientRemainder {
  int quotient;
  int remainder;
};

// Division by multiplication (Granlund and Montgomery), exact for operands below 2^31.
// cuda::fast_mod_div tests for a divisor of 1 in each division, which makes many kernels spill.
class FastDivisor {
 public:
  FastDivisor() = default;
  explicit FastDivisor(int64_t divisor) : divisor_(static_cast<int>(divisor)) {
    while ((int64_t{1} << shift_) < divisor) ++shift_;
    magic_ = static_cast<uint32_t>((((uint64_t{1} << shift_) - divisor) << 32) / divisor + 1);
  }

  __host__ __device__ int value() const { return divisor_; }

  __host__ __device__ QuotientRemainder divide(int n) const {
    const uint32_t high = static_cast<uint64_t>(static_cast<uint32_t>(n)) * magic_ >> 32;
    const int quotient = (high + n) >> shift_;
    return {quotient, n - quotient * divisor_};
  }

 private:
  int divisor_ = 1;
  uint32_t magic_ = 1;
  int shift_ = 0;
};

}  // namespace jaxops
