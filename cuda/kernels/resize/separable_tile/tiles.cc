// Proposes tiles: for each way to walk, a few sizes of block, each with the slice that wastes
// least.
#include "kernels/resize/separable_tile/tiles.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "common/banks.h"
#include "kernels/resize/separable_tile/plan.h"

namespace jaxops::resize {
namespace {

// As in "box 1 w64 f20 3": the outputs along each axis, outermost first. The walk's has a w, and
// the first pass's an f.
std::string describe(const TilePlan& plan, const Tile& tile) {
  using std::to_string;
  std::string name = "box";
  for (int a = plan.axis_count; a-- > 0;)
    name += (a == tile.walk         ? " w"
             : a == tile.first_pass ? " f"
                                    : " ") +
            to_string(tile.outputs[a]);
  return name + ", walks " + to_string(tile.walks) + ", chunks " + to_string(plan.from.slices) +
         " " + to_string(plan.to.slices) + ", threads " + to_string(plan.launch.threads);
}

double growth(const Taps& taps) { return 1.0 * taps.outputs / taps.inputs; }

// A slice of a box, on each side of the passes.
struct Slice {
  int64_t inputs = 1, between = 1, outputs = 1;  // Columns.
  int64_t input_row = 0, output_row = 0;         // Contiguous bytes, for a few slices.
  double tiles = 1;
};

class Search {
 public:
  Search(const Problem& problem, const DeviceLimits& device, Candidates& candidates)
      : problem_(problem),
        device_(device),
        candidates_(candidates),
        axes_(tile_axes(problem)),
        batch_(axes_.size() - 1) {}

  void propose() {
    if (axes_.empty()) return;
    quad_ = quad_slices(axes_[0].input_stride);
    std::vector<int> resized;
    for (int a = 0; a < batch_; ++a) {
      if (axes_[a].taps.starts) resized.push_back(a);
    }
    for (const int walk : resized) {
      for (const bool down : {false, true}) {
        if (may_walk(walk, resized.back(), down)) propose_walk(walk, down, resized);
      }
    }
    if (resized.size() == 1 || (resized.size() == 2 && candidates_.empty())) {
      propose_walk(batch_ + 1, false, resized);
      if (problem_.element != Element::kBits && growth(axes_[resized[0]].taps) < 1)
        propose_walk(batch_ + 1, true, resized);
    }
  }

 private:
  bool may_walk(int walk, int outermost, bool down) const {
    const TileAxis& axis = axes_[walk];
    if (down ? problem_.element == Element::kBits || axis.transposed.width > kMaxWindow
             : axis.taps.width > kMaxWindow)
      return false;
    // Each form has more to do per slice on its shorter side.
    if (down && growth(axis.taps) > 1.3) return false;
    if (!down && growth(axis.taps) < 0.6 && problem_.element != Element::kBits) return false;
    const int64_t whole_bytes =
        std::max(axis.taps.inputs * axis.input_stride, axis.taps.outputs * axis.output_stride);
    const double change = std::abs(std::log(growth(axis.taps)));
    const bool suits = axis.input_stride >= kSectorBytes || whole_bytes <= 2 * kLineBytes;
    if (walk == outermost) return suits || problem_.axis_count > 1;
    return suits && change > 0.9 * std::abs(std::log(growth(axes_[outermost].taps)));
  }

  void propose_walk(int walk, bool down, std::vector<int> passes) {
    passes.erase(std::remove(passes.begin(), passes.end(), walk), passes.end());
    if (passes.empty()) passes.push_back(0);
    do {
      const bool has_two = passes.size() == 2;
      if (has_two && growth(axes_[passes[0]].taps) > 1.25 * growth(axes_[passes[1]].taps)) continue;
      Lengths previous{};
      for (const int threads : {64, 128, 256, kMaxTileThreads}) {
        Tile tile{down, walk, has_two ? passes[0] : -1, passes.back()};
        tile.outputs.fill(1);
        best_waste_ = INFINITY;
        threads_ = threads;
        grow(tile, 0);
        if (best_waste_ < INFINITY && std::exchange(previous, best_.outputs) != best_.outputs)
          propose_lengths(best_);
      }
    } while (std::next_permutation(passes.begin(), passes.end()));
  }

  Slice slice_of(const Tile& tile) const {
    Slice slice;
    slice.input_row = axes_[0].input_stride;
    slice.output_row = axes_[0].output_stride;
    for (int a = 0; a <= batch_; ++a) {
      const TileAxis& axis = axes_[a];
      const int outputs =
          a == tile.walk ? std::min(axis.taps.outputs, tile.down ? 8 : 32) : tile.outputs[a];
      const int inputs = box_inputs(axis.taps, outputs);
      if (slice.input_row == axis.input_stride) slice.input_row *= inputs;
      if (slice.output_row == axis.output_stride) slice.output_row *= outputs;
      if (a == tile.walk) continue;
      slice.inputs = std::min(slice.inputs * inputs, kMaxIndex);
      slice.outputs = std::min(slice.outputs * outputs, kMaxIndex);
      slice.between =
          std::min(slice.between * (a == tile.first_pass ? outputs : inputs), kMaxIndex);
      slice.tiles *= ceil_div(axis.taps.outputs, outputs);
    }
    if (tile.first_pass < 0) slice.between = 0;
    return slice;
  }

  // With the least chunks, the block must leave room for others on its multiprocessor.
  bool fits(const Tile& tile) const {
    const Slice slice = slice_of(tile);
    const int64_t bytes = quad_ * (2 * slice.inputs * axes_[0].input_stride +
                                   slice.outputs * axes_[0].output_stride) +
                          (slice.between + tile.down * slice.inputs) * kVectorBytes +
                          (slice.between + tile.down * slice.outputs) * sizeof(Column);
    return (tile.down ? slice.inputs : slice.outputs) <= threads_ * quad_ &&
           bytes <= std::min(device_.shared_bytes * 3 / 4, 16384 + 160 * threads_);
  }

  // Counts idle lanes, halos, and the sectors that short rows share, in columns.
  double waste(const Tile& tile) const {
    const Slice slice = slice_of(tile);
    const double walk_growth = tile.walk > batch_ ? 1 : growth(axes_[tile.walk].taps);
    const double lanes = round_up(tile.down ? slice.inputs : slice.outputs, kWarp * quad_) + kWarp;
    return slice.tiles * (2 * lanes * (tile.down ? 1 : walk_growth) +
                          2 * slice.between * (tile.down ? walk_growth : 1) +
                          slice.inputs * (1 + 128.0 / slice.input_row) +
                          slice.outputs * (1 + 256.0 / slice.output_row) * walk_growth);
  }

  // Tries lengths for axis `a` and those after it, which are 1 before and after.
  void grow(Tile& tile, int a) {
    if (a > batch_) {
      if (const double found = waste(tile); found < best_waste_) best_ = tile, best_waste_ = found;
      return;
    }
    if (a == tile.walk) return grow(tile, a + 1);
    const int length = axes_[a].taps.outputs;
    int& outputs = tile.outputs[a];
    const int most = a == batch_ && tile.walk > batch_ ? std::max(1, length / quad_) : length;
    int fitting = 0;
    for (int over = std::min(most, 1 << 14) + 1; over - fitting > 1;) {
      outputs = (fitting + over) / 2;
      (fits(tile) ? fitting : over) = outputs;
    }
    // Tiles that start on sectors share none.
    const int unit = kSectorBytes / std::gcd<int64_t>(kSectorBytes, axes_[a].output_stride);
    const bool is_last = a == batch_;
    for (int wanted = fitting; wanted > 0; wanted = (outputs - 1) * 0.8) {
      outputs = even_part(length, wanted);
      const int even = outputs;
      if (a <= 1 && round_up(outputs, unit) <= fitting) outputs = round_up(outputs, unit);
      grow(tile, a + 1);
      outputs = even;
      if (is_last ||
          (a < 2 && a != tile.first_pass && outputs * axes_[a].output_stride < kSectorBytes))
        break;
    }
    outputs = 1;
  }

  // The slices of a chunk: all of them if they are few enough, since images then join up.
  int chunk_slices(int all, int64_t slice_bytes, int aimed_bytes, int unit) const {
    if (all * slice_bytes <= aimed_bytes * 1.5) return all;
    return round_up(
        even_part(all, std::max<int64_t>(unit, aimed_bytes / slice_bytes / unit * unit)), unit);
  }

  // Chooses the chunks, and how far a block walks.
  void propose_lengths(Tile tile) {
    const Slice slice = slice_of(tile);
    const int64_t input_bytes = slice.inputs * axes_[0].input_stride;
    const int64_t output_bytes = slice.outputs * axes_[0].output_stride;
    const int threads = round_up(ceil_div(tile.down ? slice.inputs : slice.outputs, quad_), kWarp);
    const int walks_at_most = axes_[batch_].taps.outputs / tile.outputs[batch_];
    for (const int thread_bytes : {64, 160}) {
      const int aimed = thread_bytes * threads;
      for (const int steps : {16, 64, 192}) {
        if (tile.walk > batch_) {
          const int slices =
              chunk_slices(walks_at_most, std::max(input_bytes, output_bytes), aimed, quad_);
          tile.outputs[tile.walk] = tile.input_slices = tile.output_slices =
              std::min(slices, walks_at_most);
          tile.walks = std::clamp(steps / slices, 1, walks_at_most / tile.input_slices);
        } else {
          const Taps& taps = axes_[tile.walk].taps;
          const int halo = taps.width;
          const int most =
              tile.down
                  ? std::max(1, taps.outputs_within(std::min(kMaxSummedTaps, steps + 2 * halo)))
                  : steps;
          int& outputs = tile.outputs[tile.walk] = even_part(taps.outputs, most);
          if (tile.down && most >= quad_)
            outputs = std::min<int64_t>(taps.outputs, round_up(outputs, quad_));
          const int inputs = box_inputs(taps, outputs);
          tile.walks = std::clamp(steps / std::max(inputs, outputs), 1, walks_at_most);
          tile.input_slices = chunk_slices(
              inputs, input_bytes, tile.down || inputs * input_bytes < aimed ? aimed : aimed / 3,
              tile.down ? 1 : quad_);
          tile.output_slices =
              chunk_slices(outputs, output_bytes,
                           tile.down && outputs * output_bytes > aimed ? aimed / 3 : aimed,
                           tile.down ? quad_ : 1);
        }
        add(tile, steps == 16);
      }
    }
  }

  // The passes through shared memory that the first warps take to read a tap.
  static int tap_passes(const TilePlan& plan, const TilePass& pass, Swizzle swizzle) {
    const Taps& taps = plan.axes[pass.axis].taps;
    std::vector<int64_t> addresses(2 * kWarp);
    for (int lane = 0; lane < 2 * kWarp; ++lane) {
      const int column = lane % pass.columns.size;
      const int64_t position = column / pass.inner.value() % pass.outputs.value();
      const int tap = position * taps.inputs / taps.outputs + lane / 8 % taps.width;
      addresses[lane] = swizzle(pass.columns(column).from + tap * pass.tap_stride);
    }
    return bank_passes(addresses, kVectorBytes);
  }

  static Swizzle best_swizzle(const TilePlan& plan, const TilePass& pass) {
    Swizzle best{0, 0};
    int fewest = tap_passes(plan, pass, best);
    for (int shift = 3; shift <= 5; ++shift) {
      const Swizzle swizzle{shift, kLineBytes - kVectorBytes};
      if (const int passes = tap_passes(plan, pass, swizzle); passes < fewest)
        best = swizzle, fewest = passes;
    }
    return best;
  }

  void add(Tile tile, bool only_if_few) {
    const std::optional<TilePlan> plan = plan_tile(problem_, tile);
    if (!plan || plan->launch.shared_bytes > device_.shared_bytes) return;
    if (only_if_few && tile.down && plan->launch.blocks > 16 * device_.multiprocessors) return;
    if (tile.down) {
      if (plan->has_first_pass) tile.first_swizzle = best_swizzle(*plan, plan->first_pass);
      tile.last_swizzle = best_swizzle(*plan, plan->last_pass);
    }
    const Choice choice{tile.down ? "tile_down" : "tile_up", describe(*plan, tile)};
    for (const Candidate& other : candidates_) {
      if (other.choice.kernel == choice.kernel && other.choice.tile == choice.tile) return;
    }
    candidates_.push_back({choice, [tile, problem = problem_](cudaStream_t stream) {
                             return (tile.down ? launch_tile_down : launch_tile_up)(
                                 *plan_tile(problem, tile), stream);
                           }});
  }

  const Problem& problem_;
  const DeviceLimits& device_;
  Candidates& candidates_;
  const std::vector<TileAxis> axes_;
  const int batch_;
  int quad_, threads_;
  Tile best_;
  double best_waste_;
};

}  // namespace

Candidates propose_tiles(Problem problem, const DeviceLimits& device) {
  if (!on_vectors(problem.input, problem.output)) return {};
  for (int i = 0; i < problem.axis_count; ++i) {
    if (problem.axes[i].taps.width > kMaxSummedTaps) return {};
  }
  // These kernels take their input's type, and leave the result's to the epilogue.
  if (problem.stage == Stage::kLast) {
    problem.element = Element::kFloat32;
    problem.element_bytes = sizeof(float);
  }
  Candidates candidates;
  Search(problem, device, candidates).propose();
  return candidates;
}

}  // namespace jaxops::resize
