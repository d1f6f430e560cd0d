#pragma once

#include <algorithm>
#include <cstdint>

namespace jaxops {

constexpr int kWarp = 32;
constexpr int kVectorBytes = 16;
constexpr int kSectorBytes = 32;
constexpr int kLineBytes = 128;
constexpr int kMaxSharedBytes = 64 * 1024;  // What a block can have on every supported GPU.

// Of the type that elements are summed in.
constexpr int sum_bytes(int element_bytes) { return element_bytes == 8 ? 8 : 4; }

inline bool on_vectors(const void* input, const void* output) {
  return (reinterpret_cast<uintptr_t>(input) | reinterpret_cast<uintptr_t>(output)) %
             kVectorBytes ==
         0;
}

struct DeviceLimits {
  int multiprocessors;
  int shared_bytes;  // The most that one block can have.
};

struct LaunchShape {
  int64_t blocks;
  int threads;
  int shared_bytes;
};

constexpr int kMaxResidentThreads = 2048, kMaxResidentBlocks = 32;  // On a multiprocessor.
constexpr int kReservedSharedBytes = 1024;                          // For each block.

// On a multiprocessor whose registers hold `resident_threads` of the kernel's threads.
inline int resident_blocks(const LaunchShape& launch, int resident_threads,
                           const DeviceLimits& device) {
  return std::min({resident_threads / launch.threads, kMaxResidentBlocks,
                   (device.shared_bytes + kReservedSharedBytes) /
                       (launch.shared_bytes + kReservedSharedBytes)});
}

}  // namespace jaxops
