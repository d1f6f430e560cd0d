#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "common/device_limits.h"

namespace jaxops {

// The passes through shared memory that whole warps need, for one access a thread at these bytes.
inline int bank_passes(const std::vector<int64_t>& addresses, int element_bytes) {
  constexpr int kBanks = 32, kBankShift = 2;
  const int lanes = std::min(kWarp, (kBanks << kBankShift) / element_bytes);
  int total = 0;
  for (auto first = addresses.begin(); first != addresses.end(); first += lanes) {
    int64_t words[kBanks][kWarp];  // Lanes that read the same word share a pass.
    int hits[kBanks] = {};
    std::for_each(first, first + lanes, [&](int64_t address) {
      const int64_t word = address >> kBankShift;
      const int bank = word & (kBanks - 1);
      if (!std::count(words[bank], words[bank] + hits[bank], word))
        words[bank][hits[bank]++] = word;
    });
    total += *std::max_element(hits, hits + kBanks);
  }
  return total;
}

}  // namespace jaxops
