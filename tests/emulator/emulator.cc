// Runs a block's threads as coroutines that switch at barriers. Shared memory starts as NaN, and
// asynchronous copies land as late as they may, so that a missing wait or barrier shows.
#undef _FORTIFY_SOURCE  // Its longjmp refuses to change stacks.
#include <cuda_fp16.h>
#include <dlfcn.h>
#include <ucontext.h>

#include <cfenv>
#include <csetjmp>
#include <deque>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "common/platform.cuh"
#include "probe.h"

namespace jaxops {

uint3 threadIdx, blockIdx, blockDim, gridDim;
bool has_ampere_instructions = true;

namespace {

constexpr size_t kStackBytes = 64 * 1024;
constexpr int kMaxThreads = 1024;

struct Copy {
  void* target;
  const void* source;
  int bytes;
};

struct Thread {
  std::jmp_buf start, resume;
  std::unique_ptr<char[]> stack;
  std::vector<Copy> uncommitted;
  std::deque<std::vector<Copy>> committed;
  bool started, finished, turn;
};

std::mutex one_launch;
Thread threads[kMaxThreads];
std::jmp_buf scheduler;
std::function<void()> body;
std::vector<char> shared;
bool faulted, warp_waits;
int votes, vote_result;
const void* last_kernel;

// Only a thread's first entry takes a ucontext, whose every switch is a system call.
void run_thread() {
  if (_setjmp(threads[threadIdx.x].start)) {
    body();
    threads[threadIdx.x].finished = true;
  }
  _longjmp(scheduler, 1);
}

void give_stack(Thread& thread) {
  thread.stack.reset(new char[kStackBytes]);
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {thread.stack.get(), 0, kStackBytes};
  makecontext(&context, run_thread, 0);
  if (!_setjmp(scheduler)) setcontext(&context);
}

void run_to_barrier(Thread& thread) {
  if (!thread.stack) give_stack(thread);
  if (!_setjmp(scheduler))
    _longjmp(std::exchange(thread.started, true) ? thread.resume : thread.start, 1);
}

void run_block() {
  std::fill(shared.begin(), shared.end(), '\xff');
  for (unsigned t = 0; t < blockDim.x; ++t) {
    threads[t].started = threads[t].finished = threads[t].turn = false;
    threads[t].committed.clear();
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
          if (!thread.finished) run_to_barrier(thread);
          running |= !thread.finished;
        }
      } while (warp_waits);
    }
  }
}

// Lanes exchange values through two buffers in turn, so that one wait is enough.
int next_turn() { return threads[threadIdx.x].turn ^= true; }

}  // namespace

void __syncthreads() {
  if (!_setjmp(threads[threadIdx.x].resume)) _longjmp(scheduler, 1);
}

void __syncwarp() {
  warp_waits = true;
  __syncthreads();
}

int __syncthreads_count(int vote) {
  votes += vote != 0;
  __syncthreads();
  return vote_result;
}

// Blocks run one after another, so a block that waits for another would wait forever.
void pause_polling() {
  faulted = threads[threadIdx.x].finished = true;
  __syncthreads();
}

char* shared_memory() { return shared.data(); }

void fault() { faulted = true; }

void queue_copy(void* target, const void* source, int bytes, int alignment) {
  require_aligned(target, alignment);
  require_aligned(source, alignment);
  if (has_ampere_instructions) {
    threads[threadIdx.x].uncommitted.push_back({target, source, bytes});
  } else {
    memcpy(target, source, bytes);
  }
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
  static const std::vector<float> halves = [] {
    std::vector<float> all(1 << 16);
    for (int bits = 0; bits < 1 << 16; ++bits) all[bits] = __half2float(__half_raw{uint16_t(bits)});
    return all;
  }();
  const auto unpack = [](uint32_t pair, float* values) {
    values[0] = halves[pair & 0xffff];
    values[1] = halves[pair >> 16];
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

// Lane 4 * i + j holds columns j and j + 4 of rows i and i + 8 of a, and of row i of b transposed.
// Like a tensor core, this drops the low bits of the operands and of each sum.
void add_matrix_product(float (&sums)[4], const float (&a)[4], const float (&b)[2]) {
  faulted |= !has_ampere_instructions;
  static float left[2][16][8], right[2][8][8];
  const int i = threadIdx.x % kWarp / 4, j = threadIdx.x % 4, turn = next_turn();
  const auto first_bits = [](auto value, auto mask) {
    decltype(mask) bits;
    memcpy(&bits, &value, sizeof bits);
    bits &= mask;
    memcpy(&value, &bits, sizeof bits);
    return value;
  };
  for (int n = 0; n < 4; ++n)
    left[turn][i + n % 2 * 8][j + n / 2 * 4] = first_bits(a[n], ~0u << 13);
  for (int n = 0; n < 2; ++n) right[turn][i][j + n * 4] = first_bits(b[n], ~0u << 13);
  __syncwarp();
  for (int n = 0; n < 4; ++n) {
    double sum = sums[n];
    for (int k = 0; k < 8; ++k) sum += left[turn][i + n / 2 * 8][k] * right[turn][2 * j + n % 2][k];
    sums[n] = first_bits(sum, ~uint64_t{0} << 29);
  }
}

// Lane 4 * i + j holds bytes 4 * j to 4 * j + 3 of rows i and i + 8 of a, and of row i of b
// transposed.
void add_byte_product(int* sums, const int* c, const uint2& a, uint32_t b, bool is_signed) {
  static uint8_t left[2][16][16], right[2][8][16];
  const int i = threadIdx.x % kWarp / 4, j = threadIdx.x % 4, turn = next_turn();
  memcpy(&left[turn][i][4 * j], &a.x, 4);
  memcpy(&left[turn][i + 8][4 * j], &a.y, 4);
  memcpy(&right[turn][i][4 * j], &b, 4);
  __syncwarp();
  for (int n = 0; n < 4; ++n) {
    sums[n] = c[n];
    for (int k = 0; k < 16; ++k) {
      const uint8_t byte = right[turn][2 * j + n % 2][k];
      sums[n] += left[turn][i + n / 2 * 8][k] * (is_signed ? int8_t(byte) : byte);
    }
  }
}

int from_lane(int value, int lane) {
  static int values[2][kWarp];
  const int turn = next_turn();
  values[turn][threadIdx.x % kWarp] = value;
  __syncwarp();
  return values[turn][lane];
}

cudaError_t emulate(const void* kernel, const LaunchShape& shape, std::function<void()> thread) {
  if (shape.blocks < 1 || shape.threads < 1 || shape.threads > kMaxThreads ||
      shape.shared_bytes > forced_limits.value_or(kH100).shared_bytes)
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

// Stand in for cuda/probe.cu.
int runtime_version() { return CUDART_VERSION; }
int driver_version() { return CUDART_VERSION; }
std::vector<int> architectures() { return {has_ampere_instructions ? 900 : 750}; }
const char* probe(int) { return nullptr; }

}  // namespace jaxops

extern "C" void set_ampere_instructions(bool has) { jaxops::has_ampere_instructions = has; }

extern "C" const char* last_kernel_symbol() {
  Dl_info info;
  return dladdr(jaxops::last_kernel, &info) ? info.dli_sname : nullptr;
}
