// Integer helpers for plans and kernels.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <cuda/cmath>

namespace jaxops {

// CCCL's, always in 64 bits, so that a product of the results cannot overflow.
__host__ __device__ constexpr int64_t ceil_div(int64_t a, int64_t b) {
  return cuda::ceil_div(a, b);
}
__host__ __device__ constexpr int64_t round_up(int64_t a, int64_t b) {
  return cuda::round_up(a, b);
}

// The size of equal parts, as few as `largest` allows.
constexpr int64_t even_part(int64_t total, int64_t largest) {
  return ceil_div(total, ceil_div(total, largest));
}

struct QuotientRemainder {
  int quotient;
  int remainder;
};

// CCCL's division by multiplication, with a default of 1 so that a plan can be filled in steps.
class FastDivisor {
 public:
  FastDivisor() = default;
  explicit FastDivisor(int64_t divisor) : divisor_(static_cast<int>(divisor)) {}

  __host__ __device__ int value() const { return divisor_; }

  // `n` must not be negative.
  __host__ __device__ QuotientRemainder divide(int n) const {
    const auto [quotient, remainder] = cuda::div(n, divisor_);
    return {quotient, remainder};
  }

 private:
  cuda::fast_mod_div<int> divisor_{1};
};

}  // namespace jaxops
