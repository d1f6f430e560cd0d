// Stands in for cuda/common/relaxed.cuh.
#pragma once

#include "common/platform.cuh"

namespace jaxops {

template <class Word>
Word load_relaxed(const Word* address) {
  return __ldg(address);
}

template <class Word>
void store_relaxed(Word* address, Word word) {
  __stcs(address, word);
}

}  // namespace jaxops
