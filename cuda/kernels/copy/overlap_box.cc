#include "kernels/copy/overlap_box.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/device_limits.h"
#include "kernels/copy/staged_box.h"

namespace jaxops::copy {
namespace {

// Boxes, and with them the order of addition, do not depend on the device.
constexpr int kH100SharedBytes = 228 * 1024;

// Sizes for the even parts of `total`, each about half as large again as the one before.
std::vector<int> sizes_up_to(int total, int multiple) {
  constexpr int kLargest = 1 << 12;
  std::vector<int> sizes;
  for (int wanted = 1; wanted <= kLargest && (sizes.empty() || sizes.back() < total);
       wanted += (wanted + 1) / 2) {
    int size = even_part(total, wanted);
    if (3 * size > 2 * multiple) size = std::min<int64_t>(total, round_up(size, multiple));
    if (sizes.empty() || size > sizes.back()) sizes.push_back(size);
  }
  return sizes;
}

double guessed_cost(const std::vector<Dimension>& dimensions, const Box& box, int element_bytes) {
  constexpr int kCapacity = 52 * 1024;
  double positions = box.strokes;
  bool chunked = false;
  for (size_t d = 0; d < dimensions.size(); ++d) {
    positions *= 1.0 * box.extents[d].periods * box.extents[d].phases;
    // A box that runs past the result must not wrap round into it.
    if (int64_t{box.periods(d) + 1} * dimensions[d].step > kMaxIndex) return INFINITY;
    chunked |= box.extents[d].terms < dimensions[d].terms;
  }
  if (positions > kCapacity) return INFINITY;
  const Footprint footprint(dimensions, box, element_bytes);
  const double vectors = footprint.rows * (footprint.row_bytes * 1.0 / kVectorBytes + 1.25);
  const double bytes = vectors * kVectorBytes + chunked * positions * sum_bytes(element_bytes);
  if (bytes > kCapacity) return INFINITY;
  return cost(dimensions, box, footprint, {vectors, footprint.rank - footprint.row_rank, bytes, 2});
}

// Climbs from the smallest box: one size changes, and where that no longer helps two do.
// False if no box will do.
bool improve(const std::vector<Dimension>& dimensions, Box& box, int element_bytes) {
  struct Choice {
    int* size;
    std::vector<int> sizes;
    int chosen = 0;
  };
  std::vector<Choice> choices{{&box.strokes, {4, 8, 12, 16, 24, 32, 40, 48, 64}}};
  const auto offer = [&](int& size, std::vector<int> sizes) {
    if (sizes.size() > 1) choices.push_back({&size, std::move(sizes)});
  };
  for (size_t d = 0; d < dimensions.size(); ++d) {
    const Dimension& dimension = dimensions[d];
    const auto to_sectors = [&](int64_t positions) {
      return kSectorBytes /
             std::gcd<int64_t>(positions * dimension.stride * element_bytes, kSectorBytes);
    };
    offer(box.extents[d].periods, sizes_up_to(dimension.periods(), to_sectors(dimension.step)));
    offer(box.extents[d].phases, sizes_up_to(dimension.step, to_sectors(1)));
    offer(box.extents[d].terms, sizes_up_to(dimension.terms, 1));
  }

  using Move = std::pair<Choice*, int>;
  for (double least = guessed_cost(dimensions, box, element_bytes);;) {
    std::vector<Move> best;
    const auto attempt = [&](std::initializer_list<Move> moves) {
      for (const auto& [choice, by] : moves) {
        if (static_cast<size_t>(choice->chosen + by) >= choice->sizes.size()) return;
      }
      for (const auto& [choice, by] : moves) *choice->size = choice->sizes[choice->chosen + by];
      if (const double now = guessed_cost(dimensions, box, element_bytes); now < least)
        least = now, best = moves;
      for (const auto& [choice, by] : moves) *choice->size = choice->sizes[choice->chosen];
    };
    for (Choice& choice : choices) attempt({{&choice, 1}}), attempt({{&choice, -1}});
    for (int gain = 1; gain <= 4 && best.empty(); ++gain) {
      for (Choice& grows : choices) {
        for (Choice& yields : choices) {
          if (&grows == &yields) continue;
          for (int loss = 0; loss <= gain + 1; ++loss) attempt({{&grows, gain}, {&yields, -loss}});
        }
      }
    }
    if (best.empty()) return least < INFINITY;
    for (const auto& [choice, by] : best) *choice->size = choice->sizes[choice->chosen += by];
  }
}

}  // namespace

int Box::windows(int d, const Dimension& dimension) const {
  return std::min(dimension.windows, periods(d) + extents[d].terms - 1);
}

int64_t Box::items() const {
  int64_t count = 1;
  for (const Extent& extent : extents) count *= int64_t{extent.periods} * extent.phases;
  return count;
}

Footprint::Footprint(const std::vector<Dimension>& dimensions, const Box& box, int element_bytes)
    : element_bytes(element_bytes), row_bytes(element_bytes) {
  for (int d = 0; d < static_cast<int>(dimensions.size()); ++d) {
    const Dimension& dimension = dimensions[d];
    const auto add = [&](Index index, int64_t count, int64_t stride) {
      if (count > 1 && stride) runs[rank++] = {d, index, count, stride * element_bytes};
    };
    add(kWindow, box.windows(d, dimension), dimension.window_stride);
    add(kPhase, box.extents[d].phases, dimension.phase_stride);
    add(kTerm, box.extents[d].terms, dimension.term_stride);
  }
  std::sort(runs.begin(), runs.begin() + rank,
            [](const Run& a, const Run& b) { return std::abs(a.stride) < std::abs(b.stride); });
  // Short gaps lie in sectors that are fetched anyway.
  for (; row_rank < rank && std::abs(runs[row_rank].stride) <= row_bytes + kVectorBytes; ++row_rank)
    row_bytes += (runs[row_rank].count - 1) * std::abs(runs[row_rank].stride);
  for (int i = row_rank; i < rank; ++i) rows *= runs[i].count;
}

ResultRuns result_runs(const std::vector<Dimension>& dimensions, const Box& box,
                       int element_bytes) {
  int64_t run = 1, multiples = kSectorBytes;
  bool runs_on = true;
  for (size_t d = 0; d < dimensions.size(); ++d) {
    const Dimension& dimension = dimensions[d];
    const Box::Extent& extent = box.extents[d];
    const bool whole_steps = extent.phases == dimension.step;
    if (runs_on) run *= extent.phases * (whole_steps ? extent.periods : 1);
    if (!runs_on && dimension.extent > 1) multiples |= int64_t{dimension.stride} * element_bytes;
    runs_on &= whole_steps && extent.periods == dimension.periods();
  }
  return {run, (multiples | run * element_bytes) % kSectorBytes == 0};
}

// Four things can bound the kernel. Each is counted in the bytes that memory could move meanwhile,
// with weights fitted to 5,000 timings of boxes on an H100, which they meet within about 10%.
double cost(const std::vector<Dimension>& dimensions, const Box& box, const Footprint& footprint,
            const Staging& staging) {
  double chunks = 1, terms = 1, inner_terms = 1, digits = 0, source = 1, result = 1;
  for (size_t d = 0; d < dimensions.size(); ++d) {
    const Dimension& dimension = dimensions[d];
    const Box::Extent& extent = box.extents[d];
    chunks *= 1.0 * ceil_div(dimension.periods(), box.periods(d)) *
              ceil_div(dimension.step, extent.phases) * ceil_div(dimension.terms, extent.terms);
    terms *= extent.terms;
    if (extent.terms > 1) inner_terms = extent.terms;
    digits += dimension.is_plain() ? 1 : 2;
    source *= 1.0 * dimension.windows * dimension.terms * dimension.step;
    result *= dimension.extent;
  }
  const double reach = box.extents[box.stroked].terms - 1;
  const double group_periods = box.group() * box.extents[box.stroked].periods;
  const double at_edge =
      reach ? std::min(1.0, (reach + 1.5 * group_periods) / dimensions[box.stroked].periods()) : 0;
  const double item = 6 * digits +
                      box.strokes / box.group() * (6.5 + terms / inner_terms + 0.6 * terms) +
                      box.strokes * (1 + terms * (0.28 + 0.4 * at_edge));
  const double lanes = round_up(box.items(), kWarp), rounds = ceil_div(box.items(), kTileThreads);
  const double resident =
      std::min<double>(kResidentBoxes, std::floor(kH100SharedBytes / (staging.bytes + 1024)));

  const int size = footprint.element_bytes;
  const auto [run, on_sectors] = result_runs(dimensions, box, size);
  const double per_position = on_sectors ? 13.0 / run : 33.0 / run + 1.3 * (run > kWarp);
  const double memory =
      ((source + result) * size + result * per_position) / chunks + 30 * footprint.rows;
  const double instructions = 2200 + staging.vectors * (6 + 2 * staging.row_digits) + lanes * item;
  const double banks = 0.26 * staging.passes * lanes * box.strokes * terms + 6 * staging.vectors;
  const double latency =
      (700 + 3800.0 * dimensions.size() + 260 * rounds * item + 40 * staging.vectors) / resident;
  double sum = 0;
  for (const double bound : {memory, instructions, banks, latency})
    sum += bound * bound * bound * bound;
  return chunks * std::sqrt(std::sqrt(sum));
}

std::vector<Box> choose_boxes(const std::vector<Dimension>& dimensions, int element_bytes) {
  std::vector<Box> boxes;
  for (int d = 0; d < static_cast<int>(dimensions.size()); ++d) {
    Box box{{}, d, kSmallGroup};
    if (dimensions[d].periods() > 1 && improve(dimensions, box, element_bytes))
      boxes.push_back(box);
  }
  return boxes;
}

}  // namespace jaxops::copy
