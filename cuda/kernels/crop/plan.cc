#include "kernels/crop/plan.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace jaxops::crop {
namespace {

bool has_vectors(const Problem& p) {
  return !p.planar && p.element_bytes < 8 && p.channels % vector_of(p.element_bytes) == 0 &&
         on_vectors(p.input, p.output);
}

int thread_channels(const Problem& p) {
  return has_vectors(p) ? vector_of(p.element_bytes) : single_channels(p.element_bytes);
}

// The widest words of a pixel, and four of them where they are narrow and the rows allow it.
void plan_words(GatherPlan* plan) {
  const int64_t pixel_bytes = int64_t{plan->image.column_stride} * plan->element_bytes;
  const bool is_aligned = on_vectors(plan->input, plan->output);
  plan->word_bytes = is_aligned ? std::gcd(pixel_bytes, kVectorBytes) : plan->element_bytes;
  plan->parts = FastDivisor(pixel_bytes / plan->word_bytes);
  const int row_words = plan->parts.value() * plan->crop.columns;
  plan->words = is_aligned && plan->word_bytes <= 4 && row_words % 4 == 0 ? 4 : 1;
  plan->places = FastDivisor(row_words / plan->words);
  plan->thread_channels = 1;
}

// Whether passes over all of a box beat a window for each output. A filter of fixed width skips
// most of the pixels of a large box, so there they need to be `gain` times as quick a pixel.
bool suits_passes(const CropProblem& p, int gain) {
  if (p.element == Element::kBits || p.bands.filter == Filter::kSamples) return false;
  if (p.bands.taps == 0) return true;
  const double taps = double(p.bands.taps) * p.bands.taps * p.crop.rows * p.crop.columns;
  return p.crop.rows >= 16 && double(p.image.rows) * p.image.columns <= gain * taps;
}

// The most rows that leave the GPU `wanted` blocks: a block's rows share their weights across.
int rows_for_blocks(int rows, int unit, int64_t strips, int64_t wanted, int most_units) {
  const int64_t units = ceil_div(rows, unit);
  return unit * even_part(units, std::clamp<int64_t>(strips * units / wanted, 1, most_units));
}

// The widest band of a box within the image, and the distance to the next, in inputs.
struct Reach {
  int64_t taps, spacing;
};

Reach reach_of(const Bands& bands, int inputs, int outputs) {
  const int radius = bands.filter == Filter::kCubic ? 2
                     : bands.filter == Filter::kLanczos
                         ? int(std::fmin(std::abs(bands.parameter), 8))
                         : 1;
  // With a little room, for a box that leaves the image.
  const double spacing = std::max(2.0, 1.1 * inputs / outputs);
  return {bands.taps ? bands.taps : int64_t(2 * radius * spacing) + 1, int64_t(spacing) + 1};
}

}  // namespace

GatherPlan plan_gather(const CropProblem& p) {
  GatherPlan plan{p};
  if (p.element == Element::kBits) {
    plan_words(&plan);
  } else {
    plan.has_vectors = has_vectors(p);
    plan.thread_channels = thread_channels(p);
    plan.parts = FastDivisor(p.planar ? 1 : ceil_div(p.channels, plan.thread_channels));
    plan.places = FastDivisor(plan.parts.value() * p.crop.columns);
  }
  plan.planes = FastDivisor(p.planar ? ceil_div(p.channels, plan.thread_channels) : 1);
  // A thread that moves little spreads the cost of its indices over several rows.
  const bool is_light = p.bands.taps == 1 || p.bands.taps == 2;
  const int rows = !is_light ? 1 : plan.has_vectors ? 2 : 16;
  plan.run_rows = even_part(p.crop.rows, std::max<int64_t>(rows, p.crop.stride / kMaxLength * 2));
  plan.runs = FastDivisor(ceil_div(p.crop.rows, plan.run_rows));
  return plan;
}

std::optional<BytesPlan> plan_bytes(const CropProblem& p, const DeviceLimits& device) {
  using Plan = BytesPlan;
  // Measured on an H100. For each multiprocessor: the warps to share out, and those that end in
  // pieces.
  constexpr int kWantedWarps = 20, kLateWarps = 4;
  // Shared memory: of a block, of its table down past the first piece, and of all before that
  // table.
  constexpr int kMostBytes = 100 * 1024, kTableBytes = 9 * 1024, kEntryBytes = 5 * 1024;
  const int channels = p.image.column_stride;
  // The weights of a derivative can be too large for float16. Offsets in a plane have 32 bits.
  if (p.element != Element::kUint8 || channels == 2 || channels > 4 || p.bands.terms[kShift] ||
      !on_vectors(p.input, p.output) || p.crop.row_stride > kMaxLength / Plan::kMaxRows ||
      (p.image.rows + int64_t{32}) * p.image.row_stride > kMaxLength || !suits_passes(p, 16))
    return std::nullopt;
  Plan plan{p};
  plan.aligned = p.image.row_stride % 4 == 0;
  plan.stores_vectors = p.crop.row_stride % 4 == 0;
  plan.planes = FastDivisor(p.channels / channels);

  const Reach down = reach_of(p.bands, p.image.rows, p.crop.rows);
  const Reach across = reach_of(p.bands, p.image.columns, p.crop.columns);
  // Tensor cores truncate their sums, which adds up over long bands.
  constexpr int kMostTaps = 256;
  if (std::max(down.taps, across.taps + across.spacing) > kMostTaps) return std::nullopt;
  plan.down_pitch = ceil_div(down.taps + 3, 4);
  plan.across_pitch = ceil_div(across.taps + across.spacing + 3, 4);
  plan.warp_bytes = 16 * (2 * Plan::kPitch + plan.across_pitch * kVectorBytes);

  const int64_t strips = ceil_div(p.crop.columns, 16);
  const int piece_bytes = Plan::kPieceRows * plan.down_pitch * kVectorBytes;
  const int room = std::min(device.shared_bytes, kMostBytes) - kEntryBytes - piece_bytes;
  if (room < plan.warp_bytes) return std::nullopt;
  const int warps = even_part(strips, std::min(Plan::kMaxWarps, room / plan.warp_bytes));
  plan.tiles_across = FastDivisor(ceil_div(strips, warps));
  const int64_t lines = int64_t{p.boxes} * plan.planes.value() * plan.tiles_across.value();
  const int most_pieces = 1 + std::min(room - warps * plan.warp_bytes, kTableBytes) / piece_bytes;
  plan.tile_rows = rows_for_blocks(p.crop.rows, Plan::kPieceRows, lines,
                                   kWantedWarps * device.multiprocessors / warps,
                                   std::min(most_pieces, Plan::kMaxRows / Plan::kPieceRows));
  plan.tiles_down = FastDivisor(ceil_div(p.crop.rows, plan.tile_rows));

  plan.down_offset = Plan::kEntriesOffset + kVectorBytes * plan.tile_rows;
  plan.warps_offset =
      round_up(plan.down_offset + plan.tile_rows / Plan::kPieceRows * piece_bytes, kLineBytes);
  const int64_t tiles = lines * plan.tiles_down.value();
  if (tiles > kMaxLength) return std::nullopt;
  const int64_t late = std::min<int64_t>(tiles, kLateWarps * device.multiprocessors / warps);
  plan.whole_tiles = tiles - late;
  plan.pieces = FastDivisor(plan.tile_rows / Plan::kPieceRows);
  plan.launch = {plan.whole_tiles + late * plan.pieces.value(), warps * kWarp,
                 plan.warps_offset + warps * plan.warp_bytes};
  return plan;
}

std::optional<SeparablePlan> plan_separable(const CropProblem& p, const DeviceLimits& device) {
  using Plan = SeparablePlan;
  constexpr int kTileElements = 200, kWantedBlocks = 12;  // Of a row, and for each multiprocessor.
  const int channels = p.image.column_stride;
  if (p.element == Element::kFloat64 || channels > kWarp || !suits_passes(p, 2) ||
      (p.bands.taps && has_vectors(p)))
    return std::nullopt;
  Plan plan{p};
  const int groups = std::clamp(kTileElements / channels / Plan::kGroup, 1, kWarp);
  plan.tile_pixels = Plan::kGroup * even_part(ceil_div(p.crop.columns, Plan::kGroup), groups);
  plan.tile_channels = FastDivisor(channels);
  plan.planes = FastDivisor(p.channels / channels);
  plan.tiles_across = FastDivisor(ceil_div(p.crop.columns, plan.tile_pixels));
  const int64_t strips = int64_t{p.boxes} * plan.planes.value() * plan.tiles_across.value();
  plan.run_rows =
      rows_for_blocks(p.crop.rows, Plan::kRows, strips, kWantedBlocks * device.multiprocessors, 16);
  plan.runs = FastDivisor(ceil_div(p.crop.rows, plan.run_rows));
  plan.results_pitch = plan.tile_pixels * channels | 1;
  const int vectors = Plan::kResultsOffset + Plan::kRowGroups * plan.results_pitch;
  plan.launch = {strips * plan.runs.value(), Plan::kThreads, vectors * kVectorBytes};
  return plan;
}

GradientPlan plan_gradient(const GradientProblem& p, const DeviceLimits& device) {
  using Plan = GradientPlan;
  constexpr int kWantedBlocks = 24, kFeedBytes = 40 * 1024;  // Measured on an H100.
  Plan plan{p};
  plan.has_vectors = has_vectors(p);
  const int vectors = ceil_div(p.channels, thread_channels(p));
  const int widest = std::min(p.image.columns, Plan::kMostColumns);
  const int lanes = even_part(vectors, p.planar ? Plan::kThreads / widest : kWarp);
  // Whole sectors, where a row's threads can have them.
  const int fitting = std::min(Plan::kThreads / lanes, Plan::kMostColumns);
  const int unit = fitting > 16 ? 8 : 1;
  const int columns = std::min<int>(
      unit * even_part(ceil_div(p.image.columns, unit), fitting / unit), p.image.columns);
  const int layers = std::min(Plan::kThreads / (lanes * columns), Plan::kMostLayers);
  plan.lanes = FastDivisor(lanes);
  plan.columns = FastDivisor(columns);
  plan.layer_threads = FastDivisor(lanes * columns);
  plan.tiles_across = FastDivisor(ceil_div(p.image.columns, columns));
  plan.channel_groups = FastDivisor(ceil_div(vectors, lanes));
  const int64_t strips =
      int64_t{p.images} * plan.tiles_across.value() * plan.channel_groups.value();
  // Among many boxes, a shorter tile meets fewer, and takes fewer batches.
  const int most_groups = Plan::kMostLayerGroups / (p.boxes > 4 * int64_t{p.images} ? 2 : 1);
  const int rows = rows_for_blocks(p.image.rows, layers * kGroupRows, strips,
                                   kWantedBlocks * device.multiprocessors, most_groups);
  plan.groups = FastDivisor(rows / kGroupRows);
  plan.layer_groups = plan.groups.value() / layers;
  plan.tiles_down = FastDivisor(ceil_div(p.image.rows, rows));

  const auto box_bytes_in = [&](auto sum) -> int {
    using W = decltype(sum);
    return plan.groups.value() * sizeof(GroupFeeds<W>) + columns * sizeof(ColumnFeeds<W>);
  };
  const int box_bytes = p.element_bytes == 8 ? box_bytes_in(0.0) : box_bytes_in(0.0f);
  plan.batch = std::clamp(kFeedBytes / box_bytes, 1, kWarp);
  plan.launch = {strips * plan.tiles_down.value(), Plan::kThreads,
                 static_cast<int>(sizeof(BoxList)) + plan.batch * box_bytes};
  return plan;
}

cudaError_t run(const CropProblem& problem, const DeviceLimits& device, cudaStream_t stream) {
  if (const auto plan = plan_bytes(problem, device)) return launch_bytes(*plan, stream);
  if (const auto plan = plan_separable(problem, device)) return launch_separable(*plan, stream);
  return launch_gather(plan_gather(problem), stream);
}

}  // namespace jaxops::crop
