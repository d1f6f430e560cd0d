// Lays a tile out in shared memory.
#include "kernels/resize/separable_tile/plan.h"

#include <climits>
#include <utility>

namespace jaxops::resize {
namespace {

// A box of elements, and where they lie in shared memory.
struct Layout {
  Lengths lengths, strides;
};

// Bits move in the widest unit that divides a pixel and fits the bits of a float.
int unit_bytes(const Problem& p) {
  const int64_t multiples = p.inner * p.element_bytes | sizeof(float);
  return p.element == Element::kBits ? multiples & -multiples : p.element_bytes;
}

// Lays out the chunks of the input or the result. Null if its offsets do not fit.
std::optional<Layout> plan_chunks(const TilePlan& plan, Lengths lengths, int slices,
                                  int64_t TileAxis::* stride_of, Chunks& chunks) {
  const int all_slices = lengths[plan.walk];
  lengths[plan.walk] = chunks.slices = std::min(slices, all_slices);
  chunks.count = ceil_div(all_slices, chunks.slices);

  Layout layout{lengths};
  int64_t bytes = plan.axes[0].*stride_of, row_bytes = bytes, span = bytes, strides = 0;
  int64_t column_bytes = bytes;  // Of the axes so far, within one slice.
  int row_axes = 0;
  for (int a = 0; a < plan.axis_count; ++a) {
    const int64_t stride = plan.axes[a].*stride_of;
    // A warp takes columns from several short rows, which should follow each other round the banks.
    const bool staggers = a > plan.walk && column_bytes < kLineBytes;
    const bool collides = staggers && row_bytes % (2 * kSectorBytes) == 0;
    int64_t pitch = stride;
    if (row_axes == a && (lengths[a] == 1 || (stride == row_bytes && !collides))) {
      ++row_axes;
      row_bytes *= lengths[a];
    } else if (lengths[a] > 1) {
      pitch = bytes + kVectorBytes - 1;
      if (staggers) pitch += (column_bytes - pitch) & (kLineBytes - 1);
      pitch = pitch_aligned_as(stride, pitch);
      strides |= stride;
    }
    layout.strides[a] = lengths[a] > 1 ? pitch : 0;
    bytes += (lengths[a] - 1) * pitch;
    span += (lengths[a] - 1) * stride;
    if (a != plan.walk) column_bytes *= lengths[a];
    if (bytes > UINT16_MAX || span > INT_MAX) return std::nullopt;
  }
  // The walk is the highest digit, so that a short last chunk has the first rows of a whole one.
  const auto add_rows = [&](int a) {
    if (a >= row_axes) chunks.rows.push(lengths[a], plan.axes[a].*stride_of, layout.strides[a]);
  };
  for (int a = 0; a < plan.axis_count; ++a) {
    if (a != plan.walk) add_rows(a);
  }
  add_rows(plan.walk);

  chunks.stride = chunks.slices * (plan.axes[plan.walk].*stride_of);
  chunks.last_copy = chunks.copy =
      plan_row_copy(chunks.rows.size, row_bytes, strides, plan.launch.threads);
  int& shortened = plan.walk < row_axes ? chunks.last_copy.row_bytes : chunks.last_copy.rows;
  shortened = shortened / chunks.slices * (all_slices - (chunks.count - 1) * chunks.slices);
  chunks.rewind = (1 - chunks.count) * chunks.stride;
  chunks.pitch = layout.strides[plan.walk];
  // A pass reads whole groups, also past the last slice.
  const int spare_slices = -chunks.slices & (group_slices(plan.element_bytes) - 1);
  chunks.bytes = round_up(bytes + spare_slices * chunks.pitch + kVectorBytes - 1, kLineBytes);
  layout.lengths[plan.walk] = 1;
  return layout;
}

Layout groups_of(const Lengths& lengths, int axis_count) {
  Layout layout{lengths};
  for (int a = 0, stride = kVectorBytes; a < axis_count; stride *= lengths[a++])
    layout.strides[a] = stride;
  return layout;
}

TilePass plan_pass(const TilePlan& plan, int axis, const Layout& source, const Layout& target,
                   Swizzle swizzle) {
  TilePass pass{axis, plan.axes[axis].taps, plan.axes[axis].inputs};
  for (int a = 0; a < plan.axis_count; ++a) {
    if (a == axis) pass.inner = FastDivisor(pass.columns.size);
    pass.columns.push(target.lengths[a], a == axis ? 0 : source.strides[a], target.strides[a]);
  }
  pass.outputs = FastDivisor(target.lengths[axis]);
  pass.tap_stride = source.strides[axis];
  pass.swizzle = swizzle;
  return pass;
}

void plan_passes(TilePlan& plan, const Tile& tile, const Layout& from, const Layout& to) {
  Layout source = from;
  if (plan.down) {
    source = groups_of(from.lengths, plan.axis_count);
    for (int a = 0; a < plan.axis_count; ++a)
      plan.walked_columns.push(from.lengths[a], from.strides[a], source.strides[a]);
  }
  plan.has_first_pass = tile.first_pass >= 0;
  if (plan.has_first_pass) {
    Lengths lengths = from.lengths;
    lengths[tile.first_pass] = to.lengths[tile.first_pass];
    const Layout between = groups_of(lengths, plan.axis_count);
    plan.first_pass = plan_pass(plan, tile.first_pass, source, between, tile.first_swizzle);
    source = between;
  }
  plan.last_pass = plan_pass(plan, tile.last_pass, source, to, tile.last_swizzle);
}

// False if a Column cannot hold an offset.
bool place_in_shared_memory(TilePlan& plan) {
  int& end = plan.launch.shared_bytes;
  const auto reserve = [&](int64_t bytes) {
    return std::exchange(end, end + round_up(bytes, kLineBytes));
  };
  const int walked = plan.down * plan.launch.threads * group_slices(plan.element_bytes);
  const int between = plan.has_first_pass * plan.first_pass.columns.size;
  const TileAxis& walk = plan.axes[plan.walk];
  plan.from.start = reserve(2 * plan.from.bytes);  // One chunk arrives while the other is read.
  plan.to.start = reserve(plan.to.bytes);
  plan.walked_start = reserve(walked * kVectorBytes);
  plan.between_start = reserve(between * kVectorBytes);
  plan.first_pass.list_start = reserve(between * sizeof(Column));
  plan.last_pass.list_start = reserve(plan.down * plan.last_pass.columns.size * sizeof(Column));
  plan.steps_start = reserve((plan.down ? walk.inputs : walk.outputs) *
                             tile_step_bytes(plan.element_bytes, plan.window));
  return between * kVectorBytes <= UINT16_MAX;
}

}  // namespace

std::vector<TileAxis> tile_axes(const Problem& p) {
  int64_t input_stride = unit_bytes(p);
  int64_t output_stride = p.epilogue.staged_bytes(input_stride);
  std::vector<TileAxis> axes;
  const auto add = [&](const Taps& taps) {
    axes.push_back({taps, {}, 1, box_inputs(taps, 1), input_stride, output_stride});
    input_stride *= taps.inputs;
    output_stride *= taps.outputs;
  };
  const int64_t channels = p.inner * p.element_bytes / unit_bytes(p);
  if (channels > INT_MAX) return {};
  add(Taps::identity(channels));
  for (int i = p.axis_count; i-- > 0;) {
    const ResizedAxis& axis = p.axes[i];
    if (axis.before > INT_MAX) return {};
    add(axis.taps);
    axes.back().transposed = axis.transposed;
    if (axis.before > 1 || i == 0) add(Taps::identity(axis.before));
  }
  return axes;
}

int box_inputs(const Taps& taps, int outputs) {
  const int span = taps.span(outputs);
  // Whole axes join up into longer rows.
  return outputs == taps.outputs && span * 1.25 > taps.inputs ? taps.inputs : span;
}

std::optional<TilePlan> plan_tile(const Problem& p, const Tile& tile) {
  std::vector<TileAxis> axes = tile_axes(p);
  const int batch = axes.size() - 1;
  const int images = tile.outputs[batch];
  int images_walked = images;
  if (tile.walk > batch) {
    // The images of a slice are neighbours, so that a chunk of them is contiguous.
    const Taps taps = Taps::identity(tile.outputs[tile.walk]);
    axes.push_back({taps,
                    {},
                    1,
                    1,
                    images * axes[batch].input_stride,
                    images * axes[batch].output_stride,
                    taps});
    images_walked *= taps.outputs;
  }

  TilePlan plan{static_cast<const char*>(p.input)};
  plan.input_end = plan.input + axes[batch].taps.inputs * axes[batch].input_stride;
  plan.output = static_cast<char*>(p.output);
  plan.element = p.element;
  plan.element_bytes = unit_bytes(p);
  plan.epilogue = p.epilogue;
  plan.down = tile.down;
  plan.walk = tile.walk;
  plan.walks = tile.walks;
  plan.axis_count = axes.size();
  plan.launch.blocks = 1;
  Lengths inputs{};
  int64_t columns = 1;
  for (int a = 0; a < plan.axis_count; ++a) {
    TileAxis& axis = plan.axes[a] = axes[a];
    axis.outputs = tile.outputs[a];
    axis.inputs = inputs[a] = box_inputs(axis.taps, axis.outputs);
    if (a != plan.walk) columns *= plan.down ? axis.inputs : axis.outputs;
    if (a == batch) axis.inputs = axis.outputs = images_walked * tile.walks;
    axis.tiles = FastDivisor(ceil_div(axis.taps.outputs, axis.outputs));
    if ((plan.launch.blocks *= axis.tiles.value()) > INT_MAX) return std::nullopt;
  }
  plan.launch.threads = round_up(ceil_div(columns, group_slices(plan.element_bytes)), kWarp);
  plan.walked = plan.axes[plan.walk];
  plan.window = tile_window(plan.down, plan.walked, plan.axes[tile.last_pass].taps);

  const auto from =
      plan_chunks(plan, inputs, tile.input_slices, &TileAxis::input_stride, plan.from);
  const auto to =
      plan_chunks(plan, tile.outputs, tile.output_slices, &TileAxis::output_stride, plan.to);
  if (!from || !to) return std::nullopt;
  plan.from.rewind += images_walked * axes[batch].input_stride;
  plan.to.rewind += images_walked * axes[batch].output_stride;
  plan_passes(plan, tile, *from, *to);
  if (!place_in_shared_memory(plan)) return std::nullopt;
  return plan;
}

}  // namespace jaxops::resize
