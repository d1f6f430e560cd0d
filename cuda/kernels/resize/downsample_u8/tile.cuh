#pragma once

#include "kernels/resize/downsample_u8/plan.h"
#include "kernels/resize/shared/taps.cuh"

namespace jaxops::resize {

// A block's share of the output, and the input that it needs.
struct DownsampleU8Tile {
  PlaneOffsets plane;  // The first.
  int planes;
  int first_pixel, pixels, first_row, rows, groups;
  int first_input_pixel, first_input_row, input_rows, steps;
  int extra;    // Bytes loaded before the first pixel, to start on the alignment.
  int columns;  // Bytes of a row, with the extra.

  __device__ explicit DownsampleU8Tile(const DownsampleU8Plan& plan) {
    const Geometry& g = plan.geometry;
    const Taps &across = g.across.taps, &walk = g.walk.taps;
    const auto [after_strips, strip] = plan.strips.divide(blockIdx.x);
    const auto [plane_group, row_tile] = plan.row_tiles.divide(after_strips);
    plane = plane_offsets(g, plane_group * plan.planes);
    planes = min(plan.planes, static_cast<int>(g.planes) - plane_group * plan.planes);

    first_pixel = strip * plan.pixels.value();
    pixels = min(plan.pixels.value(), across.outputs - first_pixel);
    first_input_pixel = band_of(across, first_pixel).start;
    const int end_pixel = band_of(across, first_pixel + pixels - 1).start + across.width;
    extra = plan.ragged ? 0 : first_input_pixel * plan.channels.value() & (plan.alignment - 1);
    columns = extra + max(1, end_pixel - first_input_pixel) * plan.channels.value();

    first_row = row_tile * plan.rows;
    rows = min(plan.rows, walk.outputs - first_row);
    groups = (rows - 1) / DownsampleU8Plan::kGroupRows + 1;
    first_input_row = band_of(walk, first_row).start;
    const int end_row = band_of(walk, first_row + rows - 1).start + walk.width;
    input_rows = max(1, min(end_row - first_input_row, plan.input_rows));
    steps = (input_rows - 1) / DownsampleU8Plan::kStepRows + 1;
  }
};

}  // namespace jaxops::resize
