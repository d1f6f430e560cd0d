// Runs a block's threads as coroutines that switch at barriers. Shared memory starts as NaN, and
// asynchronous copies land as late as they may, so that a missing wait or barrier shows.
#include <cuda_fp16.h>
#include <dlfcn.h>
#include <ucontext.h>

#include <cfenv>
#include <deque>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "common/platform.cuh"

namespace jaxops {

uint3 threadIdx, blockIdx, blockDim, gridDim;

namespace {

constexpr size_t kStackBytes = 64 * 1024;
constexpr int kMaxThreads = 1024;

struct Copy {
  void* target;
  const void* source;
  int bytes;
};

struct Thread {
  ucontext_t context;
  std::unique_ptr<char[]> stack{new char[kStackBytes]};
  std::vector<Copy> uncommitted;
  std::deque<std::vector<Copy>> committed;
  bool finished;
};

std::mutex one_launch;
Thread threads[kMaxThreads];
ucontext_t scheduler;
std::function<void()> body;
std::vector<char> shared;
bool faulted, warp_waits;
int votes, vote_result;
const void* last_kernel;

void run_thread() {
  body();
  threads[threadIdx.x].finished = true;
}

void run_block() {
  std::fill(shared.begin(), shared.end(), '\xff');
  for (unsigned t = 0; t < blockDim.x; ++t) {
    Thread& thread = threads[t];
    thread.finished = false;
    thread.committed.clear();
    getcontext(&thread.context);
    thread.context.uc_stack = {thread.stack.get(), 0, kStackBytes};
    thread.context.uc_link = &scheduler;
    makecontext(&thread.context, run_thread, 0);
  }
  // Each warp runs up to the block's next barrier before the next warp starts.
  for (bool running = true; running;) {
    running = false;
    vote_result = std::exchange(votes, 0);
    for (unsigned first = 0; first < blockDim.x; first += kWarp) {
      do {
        warp_waits = false;
        for (threadIdx.x = first; threadIdx.x < min(first + kWarp, blockDim.x); ++threadIdx.x) {
          Thread& thread = threads[threadIdx.x];
          if (!thread.finished) swapcontext(&scheduler, &thread.context);
          running |= !thread.finished;
        }
      } while (warp_waits);
    }
  }
}

}  // namespace

void __syncthreads() { swapcontext(&threads[threadIdx.x].context, &scheduler); }

void __syncwarp() {
  warp_waits = true;
  __syncthreads();
}

int __syncthreads_or(int vote) {
  votes |= vote;
  __syncthreads();
  return vote_result;
}

// Blocks run one after another, so a block that waits for another would wait forever.
void pause_polling() {
  faulted = threads[threadIdx.x].finished = true;
  __syncthreads();
}

char* shared_memory() { return shared.data(); }

void require_aligned(const void* address, int alignment) {
  faulted |= reinterpret_cast<uintptr_t>(address) % alignment != 0;
}

void queue_copy(void* target, const void* source, int bytes, int alignment) {
  require_aligned(target, alignment);
  require_aligned(source, alignment);
  threads[threadIdx.x].uncommitted.push_back({target, source, bytes});
}

void commit_copies() {
  Thread& thread = threads[threadIdx.x];
  thread.committed.emplace_back().swap(thread.uncommitted);
}

void finish_copies(int pending) {
  auto& groups = threads[threadIdx.x].committed;
  for (; groups.size() > static_cast<size_t>(pending); groups.pop_front()) {
    for (const Copy& copy : groups.front()) memcpy(copy.target, copy.source, copy.bytes);
  }
}

// Lane 4 * i + j holds elements 2 * j and 2 * j + 1 of row i of each 8 by 8 part of a, of the sums,
// and of b transposed.
void add_matrix_product(float (&sums)[4], const uint4& a, const uint2& b) {
  static float left[16][16], right[8][16];
  const int i = threadIdx.x % kWarp / 4, j = threadIdx.x % 4;
  const auto unpack = [](uint32_t pair, float* values) {
    for (int k = 0; k < 2; ++k) values[k] = __half2float(__half_raw{uint16_t(pair >> 16 * k)});
  };
  unpack(a.x, &left[i][2 * j]);
  unpack(a.y, &left[i + 8][2 * j]);
  unpack(a.z, &left[i][2 * j + 8]);
  unpack(a.w, &left[i + 8][2 * j + 8]);
  unpack(b.x, &right[i][2 * j]);
  unpack(b.y, &right[i][2 * j + 8]);
  __syncwarp();
  for (int n = 0; n < 4; ++n) {
    double sum = sums[n];
    for (int k = 0; k < 16; ++k) sum += left[i + n / 2 * 8][k] * right[2 * j + n % 2][k];
    sums[n] = sum;
  }
  __syncwarp();
}

cudaError_t emulate(const void* kernel, const LaunchShape& shape, std::function<void()> thread) {
  if (shape.blocks < 1 || shape.threads < 1 || shape.threads > kMaxThreads ||
      shape.shared_bytes > kH100.shared_bytes)
    return cudaErrorInvalidConfiguration;
  const std::lock_guard<std::mutex> lock(one_launch);
  last_kernel = kernel;
  faulted = false;
  body = std::move(thread);
  shared = std::vector<char>(shape.shared_bytes);
  gridDim.x = shape.blocks;
  blockDim.x = shape.threads;

  // XLA's threads flush subnormals to zero, and a GPU does not.
  std::fenv_t xla_environment;
  std::fegetenv(&xla_environment);
  std::fesetenv(FE_DFL_ENV);
  // Last block first: a kernel must not count on the order.
  for (blockIdx.x = gridDim.x; blockIdx.x-- > 0;) run_block();
  std::fesetenv(&xla_environment);
  return faulted ? cudaErrorLaunchFailure : cudaSuccess;
}

}  // namespace jaxops

extern "C" const char* last_kernel_symbol() {
  Dl_info info;
  return dladdr(jaxops::last_kernel, &info) ? info.dli_sname : nullptr;
}
