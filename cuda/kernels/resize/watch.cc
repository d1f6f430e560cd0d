#include "kernels/resize/watch.h"

#include <algorithm>
#include <mutex>
#include <utility>

namespace jaxops::resize {
namespace {

std::mutex mutex;
std::optional<Choice> current;
std::vector<Launch> launches;

}  // namespace

std::vector<Launch> watch(std::optional<Choice> forced) {
  const std::lock_guard lock(mutex);
  current = std::move(forced);
  return std::exchange(launches, {});
}

std::optional<Choice> forced_choice() {
  const std::lock_guard lock(mutex);
  return current;
}

cudaError_t launch_watched(const Choice& forced, const Candidates& candidates,
                           cudaStream_t stream) {
  const auto is_allowed = [&](const Candidate& candidate) {
    return (forced.kernel.empty() || forced.kernel == candidate.choice.kernel) &&
           (forced.tile.empty() || forced.tile == candidate.choice.tile);
  };
  const auto first = std::find_if(candidates.begin(), candidates.end(), is_allowed);
  if (first == candidates.end()) return cudaErrorNotSupported;

  Launch launch;
  for (const Candidate& candidate : candidates) {
    if (is_allowed(candidate)) launch.push_back(candidate.choice);
  }
  const std::lock_guard lock(mutex);
  launches.push_back(std::move(launch));
  return first->launch(stream);
}

}  // namespace jaxops::resize
