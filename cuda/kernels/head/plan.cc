#include "kernels/head/plan.h"

#include <algorithm>
#include <climits>
#include <cmath>

namespace jaxops::head {
namespace {

// An odd number of quads spreads neighbouring inputs over the banks.
int pitch_for(int floats) { return (ceil_div(floats, kQuad) | 1) * kQuad; }

// Hands out shared memory.
struct Allocator {
  int64_t used = 0;

  int take(int64_t bytes) {
    const int64_t at = used;
    used = round_up(used + bytes, kSectorBytes);
    return std::min<int64_t>(at, INT_MAX);
  }
};

int64_t volume(const Extent& e) { return int64_t{e.walk} * e.middle * e.across; }

Stage plan_stage(const Logits& logits, Extent inputs, int classes, int pitch, Allocator* shared) {
  Stage stage{inputs, FastDivisor(inputs.across), FastDivisor(inputs.across * inputs.middle),
              classes, pitch};
  stage.classes_are_dense = logits.class_stride <= logits.across.stride;
  stage.bundles = ceil_div(volume(inputs), kBundle);
  stage.dense = FastDivisor(stage.classes_are_dense ? classes : stage.bundles);
  stage.offsets_at = shared->take(stage.bundles * kBundle * sizeof(uint32_t));
  stage.values_at = shared->take(stage.bundles * kBundle * pitch * sizeof(float));
  return stage;
}

// False if there are too many blocks to index.
bool cover(int64_t batch, Extent whole, int chunks, Tiling* t) {
  t->chunks = FastDivisor(chunks);
  t->across_tiles = FastDivisor(ceil_div(whole.across, t->tile.across));
  t->middle_tiles = FastDivisor(ceil_div(whole.middle, t->tile.middle));
  t->walk_tiles = FastDivisor(ceil_div(whole.walk, t->tile.walk));
  t->shape.blocks =
      batch * chunks * t->across_tiles.value() * t->middle_tiles.value() * t->walk_tiles.value();
  return t->shape.blocks <= INT_MAX;
}

// Keeps the tiling with the lowest estimate of its time.
template <class T>
struct Cheapest {
  std::optional<T> tiling;
  double cost = 0;

  void offer(const std::optional<T>& other, double (*cost_of)(const T&)) {
    if (other && (!tiling || cost_of(*other) < cost)) tiling = other, cost = cost_of(*other);
  }
};

std::optional<ForwardTiling> forward_tiling(const Logits& logits, int floats_per_pixel, int middle,
                                            int most_threads) {
  const Extent pixels{logits.walk.taps.outputs, logits.middle.taps.outputs,
                      logits.across.taps.outputs};
  ForwardTiling t{};
  t.tile = {kSteps, middle, static_cast<int>(even_part(pixels.across, most_threads / middle))};
  t.across_columns = FastDivisor(t.tile.across);
  t.shape.threads = round_up(t.tile.middle * t.tile.across, kWarp);
  const Extent inputs{logits.walk.taps.span(kSteps), logits.middle.taps.span(t.tile.middle),
                      logits.across.taps.span(t.tile.across)};
  if (volume(inputs) > kMaxSharedBytes) return std::nullopt;

  Allocator shared;
  shared.take(kSteps * sizeof(Step));
  t.pixels_at = shared.take(t.shape.threads * kSteps * floats_per_pixel * sizeof(float));
  // Each input also takes its offset, and a quad that holds the mean of its classes.
  const int budget = std::min(kMaxSharedBytes, kForwardBytesPerThread * t.shape.threads);
  const int room =
      (budget - shared.used) / round_up(volume(inputs), kBundle) / int{sizeof(float)} - 1 - kQuad;
  const int groups = std::clamp(room, kGroup, kMaxChunk) / kGroup;
  const int chunk = even_part(ceil_div(logits.classes, kGroup), groups) * kGroup;
  t.stage = plan_stage(logits, inputs, chunk, pitch_for(chunk + 1), &shared);
  t.shape.shared_bytes = shared.used;
  if (shared.used > kMaxSharedBytes || !cover(logits.batch, pixels, 1, &t)) return std::nullopt;
  return t;
}

double forward_cost(const ForwardTiling& t) {
  // Short runs of classes waste part of each sector.
  const double staging = kStagingCost * (1 + double{kGroup} / t.stage.classes);
  return t.shape.blocks * (t.shape.threads * kSteps + staging * volume(t.stage.inputs));
}

std::optional<GradientTiling> gradient_tiling(const Logits& logits, const DeviceLimits& device,
                                              int middle, int groups, int most_threads) {
  const Extent inputs{logits.walk.taps.inputs, logits.middle.taps.inputs,
                      logits.across.taps.inputs};
  GradientTiling t{};
  t.pixels.middle = logits.middle.transposed.span(middle);
  const int across =
      logits.across.transposed.outputs_within(most_threads / groups / t.pixels.middle);
  if (across < 1) return std::nullopt;
  t.tile = {inputs.walk, middle, static_cast<int>(even_part(inputs.across, across))};
  t.pixels.across = logits.across.transposed.span(t.tile.across);
  t.across_columns = FastDivisor(t.pixels.across);
  t.columns = FastDivisor(t.pixels.middle * t.pixels.across);
  t.shape.threads = round_up(t.columns.value() * groups, kWarp);

  // A longer walk repeats fewer steps of its neighbours', but the device needs enough blocks.
  const int chunk = groups * kGradientGroup, chunks = ceil_div(logits.classes, chunk);
  if (!cover(logits.batch, inputs, chunks, &t)) return std::nullopt;
  const int64_t resident = device.multiprocessors * kGradientBlocks * kGradientThreads;
  const int64_t walks = ceil_div(4 * resident, t.shape.blocks * t.shape.threads);
  const int64_t longest = std::min<int64_t>(logits.walk.transposed.outputs_within(kGradientSteps),
                                            std::max<int64_t>(inputs.walk / walks, 4));
  t.tile.walk = even_part(inputs.walk, std::max<int64_t>(longest, 1));
  t.pixels.walk = logits.walk.transposed.span(t.tile.walk);

  const int pitch = pitch_for(chunk);
  t.quads = FastDivisor(chunk / kQuad);
  const Extent staged{std::min(kGradientLayers, inputs.walk),
                      logits.middle.taps.span(t.pixels.middle),
                      logits.across.taps.span(t.pixels.across)};
  if (volume(staged) > kMaxSharedBytes) return std::nullopt;
  Allocator shared;
  shared.take((t.pixels.walk + int64_t{1}) * sizeof(GradientStep));
  t.stage = plan_stage(logits, staged, chunk, pitch, &shared);
  t.owned_at = shared.take(int64_t{t.tile.middle} * t.tile.across * sizeof(Owned));
  t.sums_at = shared.take(kGradientLayers * t.columns.value() * pitch * sizeof(float));
  t.shape.shared_bytes = shared.used;
  if (shared.used > device.shared_bytes || !cover(logits.batch, inputs, chunks, &t))
    return std::nullopt;
  t.resident = std::min<int>(kGradientBlocks * kGradientThreads / t.shape.threads,
                             (device.shared_bytes + 1024) / (shared.used + 1024));
  return t;
}

double gradient_cost(const GradientTiling& t) {
  // Each chunk of classes reads the pixels' arrays again.
  const double per_step = t.shape.threads * kGradientGroup + t.columns.value();
  // A block waits for its logits, and only other blocks can use that time.
  const double idle = 1 + 0.5 / t.resident;
  return t.shape.blocks * per_step * t.pixels.walk * idle / std::sqrt(t.resident * t.shape.threads);
}

}  // namespace

std::optional<ForwardTiling> plan_forward(const Logits& logits, int floats_per_pixel) {
  Cheapest<ForwardTiling> best;
  for (int threads = 2 * kWarp; threads <= kForwardThreads; threads += kWarp) {
    for (int middle = 1; middle <= kWarp && middle / 2 < logits.middle.taps.outputs; middle *= 2)
      best.offer(forward_tiling(logits, floats_per_pixel, middle, threads), forward_cost);
  }
  return best.tiling;
}

std::optional<GradientTiling> plan_gradient(const Logits& logits, const DeviceLimits& device) {
  Cheapest<GradientTiling> best;
  for (int threads = kGradientThreads; threads >= 2 * kWarp; threads -= kWarp) {
    for (int middle = 1; middle <= std::min(logits.middle.taps.inputs, kWarp / 2); ++middle) {
      for (int groups = 1; groups <= kGradientMaxGroups; ++groups)
        best.offer(gradient_tiling(logits, device, middle, groups, threads), gradient_cost);
    }
  }
  return best.tiling;
}

}  // namespace jaxops::head
