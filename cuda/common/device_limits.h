#pragma once

#include <cstdint>

namespace jaxops {

constexpr int kWarp = 32;
constexpr int kVectorBytes = 16;

struct DeviceLimits {
  int multiprocessors;
  int shared_bytes;  // The most that one block can have.
};

struct LaunchShape {
  int64_t blocks;
  int threads;
  int shared_bytes;
};

}  // namespace jaxops
