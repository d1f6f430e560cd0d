// Checks that the copy family's handlers share.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>

#include "xla/ffi/api/ffi.h"

namespace jaxops::copy {

// A buffer as a batch of flat arrays.
struct Batched {
  int64_t count = 1, size = 1;

  static std::optional<Batched> of(xla::ffi::Span<const int64_t> shape, int64_t batch_rank) {
    if (batch_rank < 0 || batch_rank > static_cast<int64_t>(shape.size())) return std::nullopt;
    Batched batched;
    for (int64_t i = 0; i < static_cast<int64_t>(shape.size()); ++i)
      (i < batch_rank ? batched.count : batched.size) *= shape[i];
    return batched;
  }
};

// The elements that a view reaches in a buffer of `size`. No attribute can overflow it.
class Reach {
 public:
  Reach(int64_t offset, int64_t size)
      : low_(offset), high_(offset), size_(size), within_(offset >= 0 && offset < size) {}

  void add(int64_t length, int64_t stride) {
    int64_t distance;
    within_ = within_ && length >= 1 && stride >= -size_ && stride <= size_ &&
              !__builtin_mul_overflow(length - 1, stride, &distance) && distance >= -low_ &&
              distance < size_ - high_;
    if (within_) (distance < 0 ? low_ : high_) += distance;
  }

  bool within() const { return within_; }
  int64_t span() const { return high_ - low_ + 1; }

 private:
  int64_t low_, high_, size_;
  bool within_;
};

}  // namespace jaxops::copy
