// Where the two sides of an axis lie on each other.
//
// The filter is one step of the `nodes` wide, and is read at the `points`. The nodes are the
// inputs, or with antialiasing the outputs. Cell c runs from node c to the next, and all its points
// share their nodes. The kernel either interpolates nodes at points, or spreads points onto nodes.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "kernels/resize/long_axis/problem.h"

namespace jaxops::resize::long_axis {

struct Place {
  int whole;
  uint32_t rest;
};

struct Range {
  int begin, end;
};

// Divides origin + i * step exactly, in 32 bits. The quotient is estimated from a fraction of 32
// bits, which leaves it short by one at most.
class Ramp {
 public:
  Ramp() = default;
  Ramp(int64_t origin, int64_t step, int64_t divisor)
      : divisor_(divisor), start_(origin - kMargin * step, divisor), step_(step, divisor) {}

  __host__ __device__ Place at(int i) const {
    const uint32_t n = i + kMargin;
    const uint32_t carried = (uint64_t{n} * step_.fraction + start_.fraction) >> 32;
    const uint32_t whole = n * step_.whole + start_.whole + carried;
    const uint32_t rest = n * step_.rest + start_.rest - carried * divisor_;
    const bool over = rest >= divisor_;
    return {static_cast<int>(whole + over), over ? rest - divisor_ : rest};
  }

 private:
  // No tap lies further before the axis.
  static constexpr int kMargin = 16 * kMaxRatio;

  struct Quotient {
    uint32_t whole, rest, fraction;

    Quotient() = default;
    Quotient(int64_t dividend, int64_t divisor) {
      rest = (dividend % divisor + divisor) % divisor;
      whole = (dividend - rest) / divisor;
      fraction = (uint64_t{rest} << 32) / divisor;
    }
  };

  uint32_t divisor_;
  Quotient start_, step_;
};

// Of a cell's nodes, those before its own.
__host__ __device__ constexpr int nodes_before(int taps) { return (taps - 1) / 2; }

// `taps` is an argument so that a kernel can make it a constant.
struct Grid {
  int points, nodes;

  // Filters. A cell is `unit` long, and points are `step` apart.
  uint32_t step, unit;
  Ramp places, firsts;

  // Nearest, whose rounding puts a cell's first point up to `slack` from the exact one.
  float offset, scale;
  double points_per_cell;
  int slack, first_probe;

  __host__ __device__ int rounded_cell(int point) const {
    return static_cast<int>((static_cast<float>(point) + offset) * scale);
  }

  // A point's cell, and how far into it the point lies.
  __host__ __device__ Place place_of(int taps, int point) const {
    if (taps > 1) return places.at(point);
    const int cell = rounded_cell(point);
    return {cell < nodes ? cell : nodes - 1, 0};
  }

  // The first point from a cell's start on, and how far from that start it lies.
  __host__ __device__ Place first_in(int taps, int cell) const {
    if (taps > 1) {
      const Place first = firsts.at(cell);
      return {first.whole, step - 1 - first.rest};
    }
    int point = static_cast<int>(cell * points_per_cell) - slack;
    if (point < 0) point = 0;
    for (int probe = first_probe; probe > 0; probe >>= 1) {
      if (rounded_cell(point + probe - 1) < cell) point += probe;
    }
    return {point < points && cell < nodes ? point : points, 0};
  }

  // What a run of nodes reaches among the points, or the reverse. It may leave the axis.
  __host__ __device__ Range reach(int taps, bool of_nodes, Range run) const {
    const int before = nodes_before(taps);
    if (of_nodes) {
      return {first_in(taps, run.begin + before + 1 - taps).whole,
              first_in(taps, run.end + before).whole};
    }
    return {place_of(taps, run.begin).whole - before,
            place_of(taps, run.end - 1).whole - before + taps};
  }
};

}  // namespace jaxops::resize::long_axis
