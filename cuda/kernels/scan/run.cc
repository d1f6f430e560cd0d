// Plans a scan for this GPU, and enqueues it.
#include <algorithm>

#include "common/platform.cuh"
#include "kernels/scan/plan.h"

namespace jaxops::scan {
namespace {

int64_t scratch_of(const TilePlan& plan) {
  if (plan.tiles_per_line == 1) return 0;
  return kTicketBytes + plan.problem.lines * plan.nodes_per_column * plan.node_row_bytes;
}

}  // namespace

int64_t scratch_needed(const Problem& problem) {
  return std::max(scratch_of(plan_tile(problem, true)), scratch_of(plan_tile(problem, false)));
}

int64_t sum_rows_needed(const Problem& problem) {
  return std::max(plan_tile(problem, true).tiles_per_line,
                  plan_tile(problem, false).tiles_per_line);
}

cudaError_t run(const Problem& problem, cudaStream_t stream) {
  DeviceLimits device;
  if (cudaError_t error = query_device(&device)) return error;
  TilePlan plan = plan_tile(problem, true);
  if (plan.launch.shared_bytes > device.shared_bytes) plan = plan_tile(problem, false);
  plan.prefetch_distance = prefetch_distance(plan, device);
  // Every call starts from empty nodes, whatever a graph replay or a loop left in the scratch.
  if (const int64_t bytes = scratch_of(plan)) {
    if (cudaError_t error = fill_async(problem.scratch, 0xff, bytes, stream)) return error;
  }
  if (problem.sum_rows > plan.tiles_per_line) {
    const int64_t count = problem.lines * problem.sum_rows * problem.inner;
    const int64_t bytes = count * std::max(problem.element_bytes, 4);
    if (cudaError_t error = fill_async(problem.sums, 0, bytes, stream)) return error;
  }
  return launch(problem.op.scan_tile, plan.launch, stream, plan);
}

}  // namespace jaxops::scan
