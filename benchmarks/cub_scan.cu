// CUB's DeviceScan as a peer for flat scans. benchmarks/cub.py builds and loads it.
#include <cub/device/device_scan.cuh>

// With a null `scratch`, only sets `scratch_bytes`.
extern "C" int inclusive_sum(void* scratch, size_t* scratch_bytes, const void* input, void* output,
                             int count, bool is_float) {
  const auto scan = [&](auto zero) {
    using T = decltype(zero);
    return cub::DeviceScan::InclusiveSum(scratch, *scratch_bytes, static_cast<const T*>(input),
                                         static_cast<T*>(output), count);
  };
  return is_float ? scan(0.0f) : scan(0);
}
