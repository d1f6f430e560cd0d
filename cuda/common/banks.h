#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "common/device_limits.h"

namespace jaxops {

// The passes through shared memory that whole warps need, for one access a thread at these bytes.
inline int bank_passes(std::vector<int64_t> words, int element_bytes) {
  constexpr int kBanks = 32, kBankBytes = 4;
  const int lanes = std::min(kWarp, kBanks * kBankBytes / element_bytes);
  for (int64_t& word : words) word = (word & -kBankBytes) / kBankBytes;
  int total = 0;
  for (auto first = words.begin(); first != words.end(); first += lanes) {
    std::sort(first, first + lanes);
    int hits[kBanks] = {};
    std::for_each(first, std::unique(first, first + lanes),
                  [&](int64_t word) { ++hits[word & (kBanks - 1)]; });
    total += *std::max_element(hits, hits + kBanks);
  }
  return total;
}

}  // namespace jaxops
