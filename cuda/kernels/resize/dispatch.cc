#include "kernels/resize/dispatch.h"

#include <algorithm>
#include <map>

#include "common/platform.cuh"
#include "common/remembered.h"
#include "kernels/resize/downsample/plan.h"
#include "kernels/resize/downsample_u8/plan.h"
#include "kernels/resize/estimate.h"
#include "kernels/resize/fallback/plan.h"
#include "kernels/resize/nearest/plan.h"
#include "kernels/resize/passes/plan.h"
#include "kernels/resize/separable_tile/plan.h"
#include "kernels/resize/upsample/plan.h"
#include "kernels/resize/watch.h"

namespace jaxops::resize {
namespace {

constexpr std::array kTiledKernels{offer_upsample, offer_downsample,     offer_downsample_u8,
                                   offer_nearest,  offer_separable_tile, offer_passes};

// What a developer can force and time, best first: each kernel's best few tiles, and ever fewer of
// its others.
Offers shortlist(const Problem& problem, const DeviceLimits& device) {
  struct Ranks {
    int current, next_listed;
  };
  std::map<std::string_view, Ranks> ranks;
  Offers listed;
  const Offers offers = offers_for(problem, device);
  for (const auto [time, offer] : ranked(offers, traffic_of(problem), device)) {
    Ranks& rank = ranks[offer->kernel];
    if (rank.current++ < rank.next_listed) continue;
    rank.next_listed += 1 + rank.next_listed / 2;
    listed.push_back(*offer);
  }
  return listed;
}

}  // namespace

Offers offers_for(const Problem& problem, const DeviceLimits& device) {
  Offers offers;
  if (suits_tiled_kernels(problem)) {
    for (const auto offer : kTiledKernels) offer(problem, device, offers);
  }
  offer_fallback(problem, offers);
  return offers;
}

std::optional<cudaError_t> run(const Problem& problem, cudaStream_t stream) {
  DeviceLimits device;
  if (cudaError_t error = query_device(&device)) return error;
  std::vector<int64_t> key = shape_key(problem);
  key.insert(key.end(), {device.multiprocessors, device.shared_bytes});
  if (is_watching()) {
    const Offers& offers = remembered(key, [&] { return shortlist(problem, device); });
    const Offer* const offer = record_choice(offers);
    return offer ? std::optional(offer->prepare(problem)(problem, stream)) : std::nullopt;
  }
  const Launcher& launcher = remembered(std::move(key), [&] {
    const Offers offers = offers_for(problem, device);
    return ranked(offers, traffic_of(problem), device).front().offer->prepare(problem);
  });
  return launcher(problem, stream);
}

}  // namespace jaxops::resize
