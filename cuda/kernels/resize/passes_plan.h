// Tiles for passes.cu: a box of outputs, and the box of inputs that it needs.
#pragma once

#include "common/device_limits.h"
#include "common/side.h"
#include "kernels/resize/problem.h"

namespace jaxops::resize {

// The channels, and each resized axis with the untouched ones before it.
constexpr int kMaxBoxAxes = 2 * kMaxAxes + 1;
constexpr int kMaxPassSteps = 32;
constexpr int kPassGroup = 8;  // Steps that share the load of a weight.

// One digit of a block's index. The last tile along an axis moves back until it fits.
struct BoxAxis {
  Taps taps;
  FastDivisor tiles_below, tiles;
  int outputs, inputs;                  // Of a box.
  int64_t input_stride, output_stride;  // Bytes.
};

// Resizes one axis within shared memory. A thread's item is one output along the axis, at one place
// on the other axes, and every step moves that place.
struct Pass {
  int axis;
  int items;
  FastDivisor places_below, outputs;  // The low digits of an item.
  Digits<kMaxBoxAxes> places;
  Offsets stride;  // Along the axis.
  int step_count, group;
  int shared_start;  // Of its result, unless that is the output.
  Offsets steps[kMaxPassSteps];
};

struct PassesPlan {
  const char* input;
  const char* input_end;
  char* output;
  LaunchShape launch;
  Side from, to;
  int axis_count, pass_count;
  BoxAxis axes[kMaxBoxAxes];  // Innermost first.
  Pass passes[kMaxAxes];
};

// Null if no box fits shared memory, or halos would take most of the time. The plan lacks its
// addresses, and lasts until this thread's next call.
const PassesPlan* plan_passes(const Problem& problem);

cudaError_t launch_passes(PassesPlan plan, const Problem& problem, cudaStream_t stream);

}  // namespace jaxops::resize
