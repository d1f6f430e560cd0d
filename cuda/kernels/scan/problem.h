// What a caller asks of the scan kernels.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <optional>
#include <string_view>

namespace jaxops::scan {

enum class Element {
  kInt8,
  kInt16,
  kInt32,
  kInt64,
  kFloat16,
  kBfloat16,
  kFloat32,
  kFloat64,
  kComplex64,
  kComplex128
};

constexpr int kMaxInputs = 3, kMaxResults = 2;

struct TilePlan;

// An operator for one type, as the host sees it. operators.cuh defines them.
struct Operator {
  void (*scan_tile)(TilePlan);
  int inputs, results;
  bool takes_initial, is_gradient, sums_lines, sums_bundles;
  int state_bytes, span_bytes, node_bytes;
};

// "count" is the sum of bools. `element` is the result's type.
std::optional<Operator> find_operator(std::string_view name, Element element);

// Index `i` of the result, among its lines or its columns, is the operand's `i / repeats % count`.
// Unless that is `i` or 0, there are fewer than 2^31 indices.
struct Broadcast {
  int64_t repeats, count;
};

// A dense array [lines.count, length, inner.count], whose length is the result's or 1.
struct Operand {
  const void* data;
  int element_bytes;
  Broadcast lines, inner;
  int64_t length;
  int shift;  // Row `r` reads the operand's row `r + shift`. Past a line's end it reads anything.
};

// Dense, non-empty results [lines, length, inner], scanned along `length`.
struct Problem {
  Operator op;
  Element element;
  int element_bytes;
  uint64_t flips;  // With these bits flipped, widened elements are ordered as the scan wants.
  bool is_sum, exclusive, reverse;
  int64_t lines, length, inner;
  // The operator's inputs, and then with `resets` a bool that is true where a row is the last of
  // its segment, in the scan's direction. An input that has a result at its index is not broadcast.
  Operand operands[kMaxInputs + 1];
  bool resets;
  const void* initial;  // Null, or [lines, inner] of the type that is summed in.
  void* results[kMaxResults];
  // Of the type that is summed in. If the operator sums its lines, [lines, sum_rows, inner], where
  // the rows of a line add up to its sum. If it sums bundles, [lines, length, inner >>
  // bundle_bits].
  void* sums;
  int64_t sum_rows;
  int bundle_bits;  // A bundle is 2^bundle_bits neighbouring columns, of 128 bytes at most.
  void* scratch;

  constexpr int operand_count() const { return op.inputs + resets; }
  constexpr bool counts() const { return operands[0].element_bytes != element_bytes; }
};

// The scratch that `run` needs. It is at most what docs/custom_calls.md has the caller provide.
int64_t scratch_needed(const Problem& problem);

// The same for `sum_rows`.
int64_t sum_rows_needed(const Problem& problem);

// Enqueues the scan. Allocates nothing and does not wait.
cudaError_t run(const Problem& problem, cudaStream_t stream);

}  // namespace jaxops::scan
