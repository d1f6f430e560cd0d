#include "kernels/resize/stretch_plan.h"

#include <climits>

namespace jaxops::resize {
namespace {

constexpr int kMaxTerms = 64;
constexpr int kFewestOutputs = 512;  // Of a block.
constexpr int kMaxStretchChannels = 256;
constexpr int kQuadBytes = kQuadRows * sizeof(float);

// Sends the channels of neighbouring pixels to different banks.
int channel_pitch(int pixels, int channels) {
  constexpr int kQuadsPerLine = kLineBytes / kQuadBytes;
  if (channels == 1) return pixels;
  if (channels > 5) return pixels | 1;
  const int wanted = channels % 2 ? channels : kQuadsPerLine / channels;
  return pixels + ((wanted - pixels) & (kQuadsPerLine - 1));
}

// The least pitch of `bytes` or more that is aligned as `stride` is.
int pitch_like(int64_t stride, int bytes) {
  return bytes + static_cast<int>((stride - bytes) & (kVectorBytes - 1));
}

void tile_columns(StretchPlan& plan, int threads) {
  const Geometry& g = plan.geometry;
  const Taps& across = g.across.taps;
  const int capacity = threads * kStretchColumns, channels = plan.channels.value();
  const int row = g.output_row();
  const int columns = row <= capacity ? row : round_up(even_part(row, capacity), kWarp);
  // Several planes need one stride between them, and must leave only one kind of run.
  const bool stacks = g.plane_axis_count == 1 &&
                      (g.walk.output_stride == row || g.plane_axes[0].output_stride == row);
  plan.planes = stacks ? even_part(g.planes, capacity / columns) : 1;
  if (!offsets_fit(g, (plan.planes - 1) * g.element_bytes)) plan.planes = 1;
  plan.columns = FastDivisor(columns);
  plan.strips = FastDivisor(ceil_div(row, columns));
  plan.launch.threads = round_up(ceil_div(plan.planes * columns, kStretchColumns), kWarp);

  const int pixels = std::min<int64_t>(across.outputs, ceil_div(columns - 1, channels) + 1);
  plan.staged_pixels = across.span(pixels) + plan.across_taps - across.width;
  plan.staged_columns = FastDivisor(plan.staged_pixels * channels);
  plan.channel_pitch = channel_pitch(plan.staged_pixels, channels);
  plan.quad_bytes = plan.planes * channels * plan.channel_pitch * kQuadBytes;
  plan.held_offset = kStagedRows / kQuadRows * plan.quad_bytes;
}

void tile_rows(StretchPlan& plan, int most_rows) {
  const Geometry& g = plan.geometry;
  const Taps& walk = g.walk.taps;
  plan.rows = even_part(walk.outputs, most_rows);
  if (!walk.starts) plan.rows = std::min<int64_t>(walk.outputs, round_up(plan.rows, kStagedRows));
  plan.chunks = FastDivisor(ceil_div(walk.outputs, plan.rows));
  plan.launch.blocks = ceil_div(g.planes, plan.planes) * plan.strips.value() * plan.depths.value() *
                       plan.chunks.value();
  plan.staged_rows = round_up(walk.span(plan.rows) + plan.walk_taps - walk.width, kStagedRows);

  const int bytes = plan.columns.value() * g.element_bytes;
  const int64_t row_stride = g.walk.output_stride * g.element_bytes;
  const int64_t plane_stride = g.plane_axes[0].output_stride * g.element_bytes;
  // A plane that is held whole joins its neighbours in one run.
  const int usual = 32 / g.element_bytes;
  const int held = even_part(plan.rows, walk.outputs <= 2 * usual ? 2 * usual : usual);
  plan.held_rows = FastDivisor(held);
  plan.rows_apart = row_stride != bytes;
  const int plane_bytes = plan.rows_apart ? bytes : held * bytes;
  plan.planes_apart = plan.planes > 1 && plane_stride != plane_bytes;
  plan.plane_pitch = plan.planes_apart ? pitch_like(plane_stride, plane_bytes) : plane_bytes;
  plan.row_pitch = plan.rows_apart ? pitch_like(row_stride, plan.planes * bytes) : bytes;
  plan.run_stride = plan.rows_apart ? row_stride : plane_stride;
  plan.run_pieces =
      FastDivisor(ceil_div(plane_bytes * (plan.planes_apart ? 1 : plan.planes), kPieceBytes));

  const int held_bytes = plan.rows_apart ? held * plan.row_pitch : plan.planes * plan.plane_pitch;
  plan.outputs_offset = round_up(plan.held_offset + held_bytes + kVectorBytes, kVectorBytes);
  plan.terms_offset = plan.outputs_offset + plan.rows * round_up(4 * plan.walk_taps + 8, 16);
  plan.columns_offset =
      plan.terms_offset + (plan.staged_rows / kStagedRows + 1) * plan.terms.value() * sizeof(Terms);
  plan.launch.shared_bytes =
      plan.columns_offset + plan.planes * plan.staged_columns.value() * sizeof(StagedColumn);
}

// Long walks spread a thread's set-up, and short ones keep the GPU's stores close together. On an
// H100, uint8 cubic gains a third from 32 rows to 256, and float32 linear loses a tenth.
int rows_per_block(const StretchPlan& plan) {
  return (plan.across_taps == 4 ? 256 : 128) / plan.geometry.element_bytes;
}

}  // namespace

std::optional<StretchPlan> plan_stretch(const Geometry& g, const DeviceLimits& device) {
  const Taps &across = g.across.taps, &walk = g.walk.taps;
  const bool moves_bits = g.element == Element::kBits;
  const int taps = std::max(across.width, walk.width);
  if (g.stage != Stage::kOnly || !fits_tiled_kernels(g) || g.element_bytes > (moves_bits ? 2 : 4) ||
      taps > 4 || g.channels > kMaxStretchChannels || g.depth.taps.width > kMaxTerms ||
      across.inputs > 2LL * across.outputs || walk.inputs > 2LL * walk.outputs)
    return std::nullopt;
  StretchPlan plan{g};
  plan.across_taps = moves_bits ? 1 : window_for(std::max(2, taps));
  plan.walk_taps = walk.width == 1 ? 1 : plan.across_taps;
  plan.terms = FastDivisor(g.depth.taps.width);
  plan.channels = FastDivisor(g.channels);
  plan.depths = FastDivisor(g.depth.taps.outputs);

  // Wider strips where they save cutting a row, or make longer runs of bytes.
  const int narrow = kMaxStretchThreads / 2;
  const int64_t row = g.output_row(), capacity = narrow * kStretchColumns;
  const bool wide =
      row > capacity && (row <= 2 * capacity || g.element_bytes == 1 || g.channels > 8);
  tile_columns(plan, wide ? kMaxStretchThreads : narrow);
  const int64_t enough_threads = int64_t{device.multiprocessors} * 2048;
  for (int rows = rows_per_block(plan);; rows /= 2) {
    tile_rows(plan, rows);
    if (rows <= kStagedRows || plan.launch.blocks * plan.launch.threads >= enough_threads) break;
  }
  const int64_t reach =
      (std::min(walk.inputs, plan.staged_rows + kStagedRows) - 1) * g.walk.input_stride +
      (g.depth.taps.width - 1) * g.depth.input_stride;
  const int64_t held_reach = (plan.held_rows.value() - 1) * g.walk.output_stride * g.element_bytes;
  // Tiny planes that cannot share a block leave it nothing but its set-up.
  const bool idles = plan.planes * plan.columns.value() * plan.rows < kFewestOutputs &&
                     plan.launch.blocks * plan.launch.threads >= enough_threads;
  if (idles || plan.launch.blocks > INT_MAX || plan.launch.shared_bytes > device.shared_bytes ||
      std::max(reach, held_reach) >= 2 * kMaxIndex)
    return std::nullopt;
  return plan;
}

}  // namespace jaxops::resize
