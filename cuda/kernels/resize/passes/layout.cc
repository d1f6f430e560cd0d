// Counts the bank conflicts of a few accesses, and pads one stride after another to lower them.
#include "kernels/resize/passes/layout.h"

#include <cmath>

#include "common/banks.h"

namespace jaxops::resize {
namespace {

constexpr int kQuads = kWarp / 4, kSamples = 3;

// One side of a pass.
struct Visit {
  std::vector<int> line_axes;
  int axis;
  QuadInputs along;
  double accesses;
};

// The input, the output, or an intermediate.
struct Array {
  Lengths lengths;
  int element_bytes;
  int Taps::* whole;  // Null for an intermediate.
  double room;
};

double cost_of(const Visit& visit, const Array& array, const Placement& placement) {
  std::vector<int64_t> addresses;
  addresses.reserve(kSamples * kWarp);
  for (int i = 0; i < kSamples * kQuads; ++i) {
    int line = i / kQuads * 3 * kQuads + i % kQuads,
        address = i / kQuads * placement.strides[visit.axis];
    for (const int a : visit.line_axes) {
      address += line % array.lengths[a] * placement.strides[a];
      line /= array.lengths[a];
    }
    for (const int k : visit.along)
      addresses.push_back(address + std::min(k, array.lengths[visit.axis] - 1) *
                                        placement.strides[visit.axis]);
  }
  return visit.accesses * bank_passes(std::move(addresses), array.element_bytes) / kSamples;
}

// `pads` count elements for an intermediate, and otherwise vectors.
Placement place(const Box& box, const Array& array, int fastest, const Lengths& pads) {
  Placement placement{};
  if (!array.whole) {
    placement.strides[fastest] = array.element_bytes;
    placement.bytes = array.lengths[fastest] * array.element_bytes;
    for (int a = 0; a < box.axis_count(); ++a) {
      if (a == fastest) continue;
      placement.strides[a] = placement.bytes + pads[a] * array.element_bytes;
      placement.bytes += (array.lengths[a] - 1) * placement.strides[a];
    }
    return placement;
  }
  const BoxRows rows = box.rows(array.lengths, array.whole);
  // Loads run over both ends of a row, and must not meet those of the next.
  placement.bytes = rows.row_bytes + kVectorBytes - 1;
  int64_t stride = array.element_bytes;
  for (int a = 0; a < box.axis_count(); stride *= box.axes[a++].*array.whole) {
    placement.strides[a] = a <= rows.row_axis
                               ? stride
                               : placement.bytes + pads[a] * kVectorBytes +
                                     ((stride - placement.bytes) & (kVectorBytes - 1));
    if (a > rows.row_axis) placement.bytes += (array.lengths[a] - 1) * placement.strides[a];
  }
  placement.bytes += kVectorBytes;
  return placement;
}

struct Placed {
  Placement placement;
  double cost = INFINITY;
};

Placed best_placement(const Box& box, const Array& array, const std::vector<Visit>& visits) {
  std::vector<int> candidates;
  for (const Visit& visit : visits) {
    candidates.push_back(visit.axis);
    if (!visit.line_axes.empty()) candidates.push_back(visit.line_axes[0]);
  }
  std::sort(candidates.begin(), candidates.end());
  candidates.erase(std::unique(candidates.begin(), candidates.end()), candidates.end());
  const int row_axis = array.whole ? box.rows(array.lengths, array.whole).row_axis : -1;
  double least_possible = 0;
  for (const Visit& visit : visits)
    least_possible += visit.accesses * std::max(1, array.element_bytes / 4);

  Placed best;
  for (const int fastest : candidates) {
    Lengths pads{};
    Placed current;
    const auto try_pads = [&](const Lengths& tried) {
      Placed placed{place(box, array, fastest, tried), 0};
      if (placed.placement.bytes > array.room) return false;
      for (const Visit& visit : visits) placed.cost += cost_of(visit, array, placed.placement);
      if (placed.cost < current.cost) current = placed, pads = tried;
      return true;
    };
    if (!try_pads(pads)) continue;
    for (int a = row_axis + 1; a < box.axis_count(); ++a) {
      if (array.lengths[a] == 1 || (!array.whole && a == fastest)) continue;
      Lengths tried = pads;
      for (tried[a] = 1; tried[a] < (array.whole ? 6 : 16); ++tried[a]) {
        if (current.cost <= least_possible || !try_pads(tried)) break;
      }
    }
    if (current.cost < best.cost) best = current;
    if (array.whole || best.cost <= least_possible) break;
  }
  return best;
}

}  // namespace

std::vector<int> line_axes(const Box& box, int pass, int neighbour_axis) {
  std::vector<int> axes;
  for (int a = 0; a < box.axis_count(); ++a) {
    if (a != box.order[pass]) axes.insert(a == neighbour_axis ? axes.begin() : axes.end(), a);
  }
  return axes;
}

Layout lay_out(const Box& box, const std::vector<std::vector<QuadInputs>>& readings, int room) {
  const int passes = box.order.size();
  std::vector<Array> arrays{{box.inputs, box.bytes_of(&Taps::inputs), &Taps::inputs}};
  for (const int axis : box.order) {
    arrays.push_back({arrays.back().lengths, box.sum_bytes, nullptr});
    arrays.back().lengths[axis] = box.outputs[axis];
  }
  arrays.back() = {box.outputs, box.bytes_of(&Taps::outputs), &Taps::outputs};

  // What is left over goes to the regions by their size, and by half to an intermediate's.
  double regions[2] = {}, claims[2] = {};
  for (int s = 0; s <= passes; ++s) {
    const double bytes = place(box, arrays[s], 0, {}).bytes;
    regions[s % 2] = std::max(regions[s % 2], bytes);
    claims[s % 2] = std::max(claims[s % 2], arrays[s].whole ? bytes / 2 : bytes);
  }
  const double spare = std::max(0.0, room - 2 * kVectorBytes - regions[0] - regions[1]);
  for (int s = 0; s <= passes; ++s) {
    arrays[s].room = std::min<double>(
        kMostRegionBytes, regions[s % 2] + spare * claims[s % 2] / (claims[0] + claims[1]));
  }

  // The best layout up to each pass, for each axis along which its lines can be neighbours.
  struct Partial {
    Layout layout;
    double cost;
    std::vector<Visit> writes;
  };
  std::vector<Partial> partials{{{}, 0, {}}};
  for (int p = 0; p <= passes; ++p) {
    std::vector<Partial> extended;
    const auto extend = [&](int neighbour_axis, const std::vector<std::vector<Visit>>& ways,
                            std::vector<Visit> writes) {
      Partial best{{}, INFINITY, std::move(writes)};
      for (const Partial& partial : partials) {
        for (size_t way = 0; way < ways.size(); ++way) {
          std::vector<Visit> visits = partial.writes;
          visits.insert(visits.end(), ways[way].begin(), ways[way].end());
          const Placed placed = best_placement(box, arrays[p], visits);
          if (partial.cost + placed.cost >= best.cost) continue;
          best.cost = partial.cost + placed.cost;
          best.layout = partial.layout;
          best.layout.arrays[p] = placed.placement;
          if (p < passes)
            best.layout.neighbour_axes[p] = neighbour_axis, best.layout.readings[p] = way;
        }
      }
      if (best.cost < INFINITY) extended.push_back(best);
    };
    if (p == passes) {
      extend(0, {{}}, {});
    } else {
      const int axis = box.order[p];
      const Share share = box.share(p, arrays[p + 1].lengths);
      const double stores =
          ceil_div(box.outputs[axis], kGroupOutputs) * share.chunks * share.fragments * 4.0;
      const double loads = stores * (share.in_pairs ? 0.5
                                     : share.steps  ? share.steps
                                                    : share.pair_taps / 2.0);
      for (int neighbour_axis = 0; neighbour_axis < box.axis_count(); ++neighbour_axis) {
        // The pass's own axis stands for the natural order.
        if (neighbour_axis != axis &&
            (arrays[p].lengths[neighbour_axis] < kQuads / 2 || neighbour_axis == (axis == 0)))
          continue;
        const std::vector<int> axes = line_axes(box, p, neighbour_axis);
        std::vector<std::vector<Visit>> ways;
        for (const QuadInputs& along : readings[p]) ways.push_back({{axes, axis, along, loads}});
        extend(neighbour_axis, ways, {{axes, axis, {0, 2, 4, 6}, stores}});
      }
    }
    partials = std::move(extended);
  }
  return partials[0].layout;
}

}  // namespace jaxops::resize
