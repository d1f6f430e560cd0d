#pragma once

#include "kernels/resize/downsample/plan.h"
#include "kernels/resize/shared/taps.cuh"

namespace jaxops::resize {

// A block's share of the output, and the input that it needs.
struct Strip {
  int first_plane, planes;
  int first_pixel, pixels;
  int first_channel, channels;
  int first_input, end_input;  // Pixels.
  int extra;                   // Elements loaded before the first, to start on the alignment.
  int first_layer, layers;
  Band depth;  // Of the first layer.
  int first_row, end_row;

  __device__ Strip(const DownsamplePlan& plan) {
    const Geometry& g = plan.geometry;
    const auto [after_channels, channel_tile] = plan.channel_tiles.divide(blockIdx.x);
    const auto [after_strips, strip] = plan.strips.divide(after_channels);
    const auto [after_depths, depth_index] = plan.depths.divide(after_strips);
    const auto [plane_group, row_tile] = plan.row_tiles.divide(after_depths);
    first_plane = plane_group * plan.planes;
    planes = min(plan.planes, static_cast<int>(g.planes) - first_plane);
    first_pixel = strip * plan.pixels.value();
    pixels = min(plan.pixels.value(), g.across.taps.outputs - first_pixel);
    first_channel = channel_tile * plan.channels.value();
    channels = min(plan.channels.value(), static_cast<int>(g.channels) - first_channel);
    first_input = band_of(g.across.taps, first_pixel).start;
    end_input = band_of(g.across.taps, first_pixel + pixels - 1).start + g.across.taps.width;
    extra = first_input * static_cast<int>(g.channels) & (plan.alignment - 1);
    first_layer = depth_index * plan.layers.value();
    layers = min(plan.layers.value(), g.depth.taps.outputs - first_layer);
    depth = band_of(g.depth.taps, first_layer);
    first_row = row_tile * plan.rows;
    end_row = first_row + min(plan.rows, g.walk.taps.outputs - first_row);
  }
};

}  // namespace jaxops::resize
