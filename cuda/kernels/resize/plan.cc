#include "kernels/resize/plan.h"

#include <algorithm>
#include <climits>
#include <iterator>

namespace jaxops::resize {
namespace {

// Leaves room for the threads of a last, partly idle group of blocks.
constexpr int64_t kMaxIndex = int64_t{1} << 30;

bool on_vector(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % kVectorBytes == 0;
}

bool fits_tiled_kernels(const Geometry& g) {
  return on_vector(g.input) && on_vector(g.output) && g.planes < kMaxIndex &&
         g.input_row() < kMaxIndex && g.output_row() < kMaxIndex;
}

int window_for(int taps) { return taps <= 2 ? taps : kMaxWindow; }

// The size of equal parts, as few as `largest` allows.
int64_t even_part(int64_t total, int64_t largest) { return ceil_div(total, ceil_div(total, largest)); }

Access expand_access(const Geometry& g, int across_taps) {
  const auto divides = [&](int64_t length, Access access) {
    return length % expand_columns(g.element_bytes, across_taps, access) == 0;
  };
  if (g.element != Element::kBits && divides(g.channels, Access::kChannels))
    return Access::kChannels;
  return divides(g.output_row(), Access::kRow) ? Access::kRow : Access::kRagged;
}

// Whether 32-bit offsets reach from any plane to the one `distance` later.
bool offsets_fit(const Geometry& g, int64_t distance) {
  if (g.planes == 1 || distance == 0) return true;
  const PlaneAxis& outermost = g.plane_axes[g.plane_axis_count - 1];
  const int64_t strides = std::min(outermost.size - 1, distance) + (g.plane_axis_count > 1);
  return strides * std::max(outermost.input_stride, outermost.output_stride) < kMaxIndex;
}

void tile_expand(ExpandPlan& plan, int threads, int rows, int abreast) {
  const Geometry& g = plan.geometry;
  const int per_thread = expand_columns(g.element_bytes, plan.across_taps, plan.access);
  const int64_t column_blocks = ceil_div(plan.columns, threads * per_thread);
  if (!abreast) abreast = even_part(column_blocks, ceil_div(g.output_row(), threads * per_thread));
  plan.rows = even_part(g.walk.taps.outputs, rows);
  plan.abreast = FastDivisor(abreast);
  plan.depths = FastDivisor(g.depth.taps.outputs);
  plan.chunks = FastDivisor(ceil_div(g.walk.taps.outputs, plan.rows));
  const int band_bytes = staged_band_bytes(g.element == Element::kBits ? 4 : g.element_bytes, plan.walk_taps);
  plan.launch = {round_up(column_blocks, abreast) * plan.depths.value() * plan.chunks.value(), threads,
                 plan.rows * band_bytes};
}

Access shrink_access(const Geometry& g) {
  const int vector = kVectorBytes / g.element_bytes;
  if (g.channels % vector == 0) return Access::kChannels;
  return g.input_row() % vector == 0 ? Access::kRow : Access::kRagged;
}

// Fills in the strip for at most `threads` threads. False if not even one output fits.
bool tile_strip(ShrinkPlan& plan, int threads, int64_t channels) {
  const Geometry& g = plan.geometry;
  const Taps& across = g.across.taps;
  plan.access = shrink_access(g);
  if (plan.access == Access::kRow && channels < g.channels) plan.access = Access::kRagged;
  const int vector = kVectorBytes / g.element_bytes;
  if (channels < g.channels) channels = round_up(even_part(g.channels, channels), vector);
  channels = std::min(channels, g.channels);

  const int capacity = threads * vector;
  const bool whole_row = across.inputs * channels <= capacity;
  const int lead = plan.access == Access::kRow && !whole_row ? vector - 1 : 0;
  // Outputs are held to the same number, which binds only where the rows grow.
  const int most = std::min<int64_t>(across.outputs_within((capacity - lead) / channels), capacity / channels);
  if (most == 0) return false;
  const int pixels = even_part(across.outputs, most);
  const int pitch = round_up(whole_row ? across.inputs * channels : across.span(pixels) * channels + lead, vector);
  plan.planes = even_part(g.planes, capacity / std::max<int>(pitch, pixels * channels));
  if (!offsets_fit(g, plan.planes - 1)) plan.planes = 1;
  plan.pixels = FastDivisor(pixels);
  plan.channels = FastDivisor(channels);
  plan.plane_pitch = FastDivisor(pitch);
  plan.channel_items = FastDivisor(plan.access == Access::kChannels ? channels / vector : channels);
  const int row_items = plan.planes * pixels * plan.channel_items.value();
  plan.row_items = FastDivisor(row_items);
  plan.channel_tiles = FastDivisor(ceil_div(g.channels, channels));
  plan.strips = FastDivisor(ceil_div(across.outputs, pixels));
  plan.launch.threads = round_up(ceil_div(plan.planes * std::max<int>(pitch, pixels * channels), vector), kWarp);

  const int sums = plan.launch.threads * vector;
  plan.batch_offset = plan.launch.threads * kStages * copies_per_row(plan.access) * kVectorBytes;
  plan.items_offset = plan.batch_offset + (kBatchRows * sums + sums / kWarp) * sum_bytes(g.element_bytes);
  plan.steps_offset = round_up(plan.items_offset + row_items * sizeof(Item), kVectorBytes);
  return true;
}

int64_t strip_count(const ShrinkPlan& plan) {
  return ceil_div(plan.geometry.planes, plan.planes) * plan.strips.value() *
         plan.channel_tiles.value();
}

// Threads launched for a row, weighted by what slows each of them.
double strip_cost(const ShrinkPlan& plan) {
  const Geometry& g = plan.geometry;
  double cost = static_cast<double>(strip_count(plan)) * plan.launch.threads;
  if (plan.channel_tiles.value() > 1) cost *= 1 + 16.0 / (plan.channels.value() * g.element_bytes);
  if (plan.access == Access::kRagged) cost *= 1.2;
  if (plan.launch.threads < 128) cost *= 1.1;
  return cost * (1 + plan.launch.threads / 4096.0);
}

void tile_rows(ShrinkPlan& plan, int rows) {
  const Geometry& g = plan.geometry;
  plan.rows = even_part(g.walk.taps.outputs, rows);
  if (plan.rows > kBatchRows && round_up(plan.rows, kBatchRows) <= rows) plan.rows = round_up(plan.rows, kBatchRows);
  plan.input_rows = g.walk.taps.span(plan.rows);
  plan.depths = FastDivisor(g.depth.taps.outputs);
  plan.chunks = FastDivisor(ceil_div(g.walk.taps.outputs, plan.rows));
  plan.launch.blocks = strip_count(plan) * plan.depths.value() * plan.chunks.value();
  plan.launch.shared_bytes =
      plan.steps_offset + (plan.input_rows * g.depth.taps.width + 1) * step_bytes(g.element_bytes, plan.walk_taps);
}

}  // namespace

std::optional<ExpandPlan> plan_expand(const Geometry& g, const DeviceLimits& device) {
  const int taps = std::max(g.across.taps.width, g.walk.taps.width);
  if (!fits_tiled_kernels(g) || taps > kMaxWindow || g.planes * g.output_row() >= kMaxIndex)
    return std::nullopt;
  ExpandPlan plan{};
  plan.geometry = g;
  plan.across_taps = g.element == Element::kBits ? 1 : window_for(std::max(taps, 2));
  plan.walk_taps = g.walk.taps.width == 1 ? 1 : plan.across_taps;
  plan.access = expand_access(g, plan.across_taps);
  const int per_thread = expand_columns(g.element_bytes, plan.across_taps, plan.access);
  if (plan.access == Access::kRagged && g.element == Element::kBits) return std::nullopt;
  if (plan.access == Access::kRagged && !offsets_fit(g, ceil_div(per_thread * kWarp, g.output_row()))) return std::nullopt;
  plan.columns = g.planes * g.output_row();
  plan.row_length = FastDivisor(g.output_row());
  plan.channels = FastDivisor(g.channels);
  const bool skips_rows = g.walk.taps.inputs > int64_t{g.walk.taps.outputs} * g.walk.taps.width;
  plan.prefetch_rows = skips_rows ? 0 : 4;
  plan.prefetch_offset = plan.prefetch_rows * g.walk.input_stride;
  plan.adjacent_taps = g.channels == 1 && g.across.taps.width == plan.across_taps;
  for (int k = 0; k < kMaxWindow; ++k)
    plan.tap_offsets[k] = std::min(k, g.across.taps.width - 1) * g.channels;

  const int threads = std::min<int64_t>(kMaxExpandThreads, round_up(ceil_div(plan.columns, per_thread), kWarp));
  for (int rows = 32;; rows /= 2) {
    tile_expand(plan, threads, rows, 0);
    if (rows <= 4 || plan.launch.blocks * threads >= device.multiprocessors * 2048) break;
  }
  if (plan.launch.blocks > INT_MAX) return std::nullopt;
  return plan;
}

std::optional<FlatPlan> plan_flat(const Geometry& g) {
  if (g.element != Element::kBits || expand_access(g, 1) != Access::kRagged ||
      !fits_tiled_kernels(g) || g.across.taps.folds || g.output_size() / g.output_row() >= kMaxIndex)
    return std::nullopt;
  FlatPlan plan{g.input, g.output, g.element_bytes};
  constexpr int kPerBlock = kFlatThreads * kFlatElements;
  plan.size = g.output_size();
  const int rows_per_block = ceil_div(kPerBlock, g.output_row()) + 1;
  plan.launch = {ceil_div(plan.size, kPerBlock), kFlatThreads, rows_per_block * int{sizeof(void*)}};
  plan.across = g.across.taps;
  plan.row_length = FastDivisor(g.output_row());
  plan.channels = FastDivisor(g.channels);

  Axis axes[2 + kMaxAxes] = {g.depth, g.walk};
  for (int i = 0; i < kMaxAxes; ++i) {
    const PlaneAxis& axis = g.plane_axes[i];
    axes[2 + i] = {Taps::identity(axis.size), {}, axis.input_stride, axis.output_stride};
  }
  std::sort(std::begin(axes), std::end(axes),
            [](const Axis& a, const Axis& b) { return a.output_stride < b.output_stride; });
  for (const Axis& axis : axes) {
    if (axis.taps.inputs > 1 || axis.taps.outputs > 1)
      plan.levels[plan.level_count++] = {axis.taps, FastDivisor(axis.taps.outputs), axis.input_stride};
  }
  if (plan.launch.blocks > INT_MAX) return std::nullopt;
  return plan;
}

std::optional<ShrinkPlan> plan_shrink(const Geometry& g, const DeviceLimits& device) {
  if (g.element == Element::kBits || !fits_tiled_kernels(g) || g.walk.transposed.width > kMaxWindow)
    return std::nullopt;
  constexpr int kMaxSteps = 512;
  const int most_rows = g.walk.taps.outputs_within(kMaxSteps / g.depth.taps.width);
  if (most_rows == 0) return std::nullopt;

  ShrinkPlan candidate{};
  candidate.geometry = g;
  candidate.input_end = static_cast<const char*>(g.input) + g.input_size() * g.element_bytes;
  candidate.walk_taps = window_for(g.walk.transposed.width);
  candidate.depth_taps = FastDivisor(g.depth.taps.width);
  const int steps_bytes = (kMaxSteps + 1) * step_bytes(g.element_bytes, candidate.walk_taps);
  std::optional<ShrinkPlan> best;
  for (int threads = 128; threads <= kMaxShrinkThreads; threads *= 2) {
    for (int bytes = 32; bytes <= 4096; bytes *= 2) {
      const int64_t channels = std::min<int64_t>(g.channels, bytes / g.element_bytes);
      if (tile_strip(candidate, threads, channels) &&
          candidate.steps_offset + steps_bytes <= device.shared_bytes &&
          (!best || strip_cost(candidate) < strip_cost(*best)))
        best = candidate;
      if (channels == g.channels) break;
    }
  }
  if (!best) return best;
  for (int rows = std::min(most_rows, 64);; rows /= 2) {
    tile_rows(*best, rows);
    if (rows <= 4 || best->launch.blocks * best->launch.threads >= device.multiprocessors * 4096) break;
  }
  if (best->launch.blocks > INT_MAX) return std::nullopt;
  return best;
}

bool prefers_shrink(const Geometry& g) {
  const auto reads_all = [](const Axis& axis) {
    return axis.taps.inputs <= int64_t{axis.taps.outputs} * axis.taps.width;
  };
  return g.input_size() > 1.25 * g.output_size() && reads_all(g.walk) && reads_all(g.across);
}

}  // namespace jaxops::resize
