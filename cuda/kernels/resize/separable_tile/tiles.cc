// Offers tiles: for each way to walk, a few sizes of block, each with the slice that wastes least.
#include <cmath>
#include <numeric>
#include <utility>

#include "kernels/resize/separable_tile/work.h"

namespace jaxops::resize {
namespace {

// Each kernel has more to do for a slice on the side that it expects to be the shorter.
constexpr double kMostGrowthDown = 1.3, kLeastGrowthUp = 0.6;
// Shared memory for a block's least chunks, which leaves room for other blocks.
constexpr int kBlockBytes = 16384, kThreadBytes = 160;
// Of the result, in a chunk whose size is yet to be chosen.
constexpr int kUsualSlicesDown = 8, kUsualSlicesUp = 32;
// What starting a row costs, in bytes of a long one.
constexpr double kInputRowBytes = 128, kOutputRowBytes = 256;

// A slice of a box, on each side of the passes.
struct Slice {
  int64_t inputs = 1, between = 1, outputs = 1;  // Columns.
  int64_t input_row = 0, output_row = 0;         // Contiguous bytes, for a few slices.
  double tiles = 1;
};

class Search {
 public:
  Search(const Problem& problem, const DeviceLimits& device, Offers& offers)
      : problem_(problem),
        device_(device),
        offers_(offers),
        axes_(tile_axes(problem)),
        batch_(axes_.size() - 1) {}

  void propose() {
    if (axes_.empty()) return;
    group_ = group_slices(axes_[0].input_stride);
    const size_t others = offers_.size();
    std::vector<int> resized;
    for (int a = 0; a < batch_; ++a) {
      if (axes_[a].taps.starts) resized.push_back(a);
    }
    for (const int walk : resized) {
      for (const bool down : {false, true}) {
        if (may_walk(walk, resized.back(), down)) propose_walk(walk, down, resized);
      }
    }
    if (resized.size() == 1 || (resized.size() == 2 && offers_.size() == others)) {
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
    if (down && growth(axis.taps) > kMostGrowthDown) return false;
    if (!down && growth(axis.taps) < kLeastGrowthUp && problem_.element != Element::kBits)
      return false;
    const int64_t whole_bytes =
        std::max(axis.taps.inputs * axis.input_stride, axis.taps.outputs * axis.output_stride);
    const double change = std::abs(std::log(growth(axis.taps)));
    const bool suits = axis.input_stride >= kSectorBytes || whole_bytes <= 2 * kLineBytes;
    // An inner axis is worth walking only if it changes about as much as the outermost.
    if (walk == outermost) return suits || problem_.axis_count > 1;
    return suits && change > 0.9 * std::abs(std::log(growth(axes_[outermost].taps)));
  }

  void propose_walk(int walk, bool down, std::vector<int> passes) {
    passes.erase(std::remove(passes.begin(), passes.end(), walk), passes.end());
    if (passes.empty()) passes.push_back(0);
    do {
      // The pass that shrinks the more goes first, unless they are close.
      const bool has_two = passes.size() == 2;
      if (has_two && growth(axes_[passes[0]].taps) > 1.25 * growth(axes_[passes[1]].taps)) continue;
      Lengths previous{};
      for (const int threads : {64, 128, 192, 256, kMaxTileThreads}) {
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
      const int outputs = a == tile.walk ? std::min(axis.taps.outputs,
                                                    tile.down ? kUsualSlicesDown : kUsualSlicesUp)
                                         : tile.outputs[a];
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

  bool fits(const Tile& tile) const {
    const Slice slice = slice_of(tile);
    const int64_t bytes = group_ * (2 * slice.inputs * axes_[0].input_stride +
                                    slice.outputs * axes_[0].output_stride) +
                          (slice.between + tile.down * slice.inputs) * kVectorBytes +
                          (slice.between + tile.down * slice.outputs) * sizeof(Column);
    return (tile.down ? slice.inputs : slice.outputs) <= threads_ * group_ &&
           bytes <= std::min(device_.shared_bytes * 3 / 4, kBlockBytes + kThreadBytes * threads_);
  }

  // Counts idle lanes, halos, and the sectors that short rows share, in columns.
  double waste(const Tile& tile) const {
    const Slice slice = slice_of(tile);
    const double walk_growth = tile.walk > batch_ ? 1 : growth(axes_[tile.walk].taps);
    const double lanes = round_up(tile.down ? slice.inputs : slice.outputs, kWarp * group_) + kWarp;
    return slice.tiles * (2 * lanes * (tile.down ? 1 : walk_growth) +
                          2 * slice.between * (tile.down ? walk_growth : 1) +
                          slice.inputs * (1 + kInputRowBytes / slice.input_row) +
                          slice.outputs * (1 + kOutputRowBytes / slice.output_row) * walk_growth);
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
    const int most = a == batch_ && tile.walk > batch_ ? std::max(1, length / group_) : length;
    int fitting = 0;
    for (int over = std::min(most, 1 << 14) + 1; over - fitting > 1;) {
      outputs = (fitting + over) / 2;
      (fits(tile) ? fitting : over) = outputs;
    }
    // Tiles that start on sectors share none.
    const int unit = kSectorBytes / std::gcd<int64_t>(kSectorBytes, axes_[a].output_stride);
    const bool is_last = a == batch_;
    // Shorter lengths leave room along the later axes.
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

  // Offers several sizes of chunk, and lengths of walk. The side with the fewer slices gets smaller
  // chunks, unless one holds it all.
  void propose_lengths(Tile tile) {
    const Slice slice = slice_of(tile);
    const int64_t input_bytes = slice.inputs * axes_[0].input_stride;
    const int64_t output_bytes = slice.outputs * axes_[0].output_stride;
    const int threads = round_up(ceil_div(tile.down ? slice.inputs : slice.outputs, group_), kWarp);
    const int walks_at_most = axes_[batch_].taps.outputs / tile.outputs[batch_];
    for (const int thread_bytes : {48, 96, 192}) {
      const int aimed = thread_bytes * threads;
      for (const int steps : {8, 24, 64, 192}) {
        if (tile.walk > batch_) {
          const int slices =
              chunk_slices(walks_at_most, std::max(input_bytes, output_bytes), aimed, group_);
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
          if (tile.down && most >= group_)
            outputs = std::min<int64_t>(taps.outputs, round_up(outputs, group_));
          const int inputs = box_inputs(taps, outputs);
          tile.walks = std::clamp(steps / std::max(inputs, outputs), 1, walks_at_most);
          tile.input_slices = chunk_slices(
              inputs, input_bytes, tile.down || inputs * input_bytes < aimed ? aimed : aimed / 3,
              tile.down ? 1 : group_);
          tile.output_slices =
              chunk_slices(outputs, output_bytes,
                           tile.down && outputs * output_bytes > aimed ? aimed / 3 : aimed,
                           tile.down ? group_ : 1);
        }
        add(tile);
      }
    }
  }

  void add(const Tile& tile) {
    std::vector<int> numbers{tile.walk, tile.first_pass, tile.walks, tile.input_slices,
                             tile.output_slices};
    numbers.insert(numbers.end(), tile.outputs.begin(),
                   tile.outputs.begin() + std::max(batch_, tile.walk) + 1);
    if (!offers_.empty() && offers_.back().tile == numbers) return;
    const std::optional<TilePlan> plan = plan_tile(problem_, tile);
    if (!plan || plan->launch.shared_bytes > device_.shared_bytes) return;
    const auto prepare = [tile](const Problem& problem) -> Launcher {
      return [tile = swizzled(tile, *plan_tile(problem, tile))](const Problem& p,
                                                                cudaStream_t stream) {
        return (tile.down ? launch_tile_down : launch_tile_up)(*plan_tile(p, tile), stream);
      };
    };
    const std::string_view variant = problem_.element == Element::kBits ? "nearest"
                                     : plan->has_first_pass             ? "volume"
                                                                        : "plane";
    offers_.push_back(
        {tile.down ? "tile_down" : "tile_up", variant, numbers, work_of(*plan), prepare});
  }

  const Problem& problem_;
  const DeviceLimits& device_;
  Offers& offers_;
  const std::vector<TileAxis> axes_;
  const int batch_;
  int group_, threads_;
  Tile best_;
  double best_waste_;
};

}  // namespace

void offer_separable_tile(const Problem& problem, const DeviceLimits& device, Offers& offers) {
  Search(problem, device, offers).propose();
}

}  // namespace jaxops::resize
