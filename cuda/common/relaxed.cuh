// Apart from platform.cuh, since <cuda/atomic> takes seconds to compile. The emulator replaces
// both.
#pragma once

#include <cuda/atomic>

namespace jaxops {

// Words that pass between blocks. Each is whole in itself, so nothing needs to be ordered around
// it.
template <class Word>
__device__ inline Word load_relaxed(const Word* address) {
  return cuda::atomic_ref<Word, cuda::thread_scope_device>(*const_cast<Word*>(address))
      .load(cuda::memory_order_relaxed);
}

template <class Word>
__device__ inline void store_relaxed(Word* address, Word word) {
  cuda::atomic_ref<Word, cuda::thread_scope_device>(*address).store(word,
                                                                    cuda::memory_order_relaxed);
}

}  // namespace jaxops
