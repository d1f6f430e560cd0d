// Launches the head's kernels. They share this file because its headers take as long as one of them
// to compile.
#include "kernels/head/argmax.cuh"
#include "kernels/head/gradient/kernel.cuh"
#include "kernels/head/loss.cuh"

namespace jaxops::head {
namespace {

// A column has two inputs in each layer of an image, and four in one of a volume.
bool is_volume(const Logits& logits) { return logits.middle.taps.width > 1; }

template <class Plan>
cudaError_t launch_either(void (*image)(Plan), void (*volume)(Plan), const Plan& plan,
                          cudaStream_t stream) {
  return launch(is_volume(plan.logits) ? volume : image, plan.tiling.shape, stream, plan);
}

}  // namespace

cudaError_t run(const LossProblem& problem, const DeviceLimits& device, cudaStream_t stream) {
  const ForwardNeeds needs{kLossBundle, problem.labels.smoothing != 0};
  const auto tiling = plan_forward(problem.logits, device, needs);
  if (!tiling) return cudaErrorInvalidValue;
  return launch_either(cross_entropy<2>, cross_entropy<4>, {problem, *tiling}, stream);
}

cudaError_t run(const GradientProblem& problem, const DeviceLimits& device, cudaStream_t stream) {
  const auto tiling = plan_gradient(problem.logits, device);
  if (!tiling) return cudaErrorInvalidValue;
  const float smoothing = problem.labels.smoothing;
  const GradientPlan plan{problem, *tiling, 1 - smoothing, smoothing / problem.logits.classes};
  return launch_either(cross_entropy_gradient<2>, cross_entropy_gradient<4>, plan, stream);
}

cudaError_t run(const ArgmaxProblem& problem, const DeviceLimits& device, cudaStream_t stream) {
  const int bundle = is_volume(problem.logits) ? kArgmaxBundle<4> : kArgmaxBundle<2>;
  const auto tiling = plan_forward(problem.logits, device, {bundle, false});
  if (!tiling) return cudaErrorInvalidValue;
  return launch_either(argmax<2>, argmax<4>, {problem, *tiling}, stream);
}

}  // namespace jaxops::head
