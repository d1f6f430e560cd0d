// A kernel offers each of its tiles to the dispatch, with a count of the work that it would do.
#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "common/device_limits.h"
#include "kernels/resize/problem.h"

namespace jaxops::resize {

// Counts alone: what each costs is fitted, for each kernel. One that does not apply stays 0.
struct Work {
  LaunchShape launch;
  int resident_threads;  // The most on a multiprocessor, as registers allow.

  // Of a block. A run is a contiguous piece of a buffer.
  double loaded_bytes, loaded_runs, stored_runs;
  bool splits_sectors;  // Stored runs start or end within one.

  // Of a thread, on average.
  double table_entries;     // That it looks up before it starts.
  double steps, step_taps;  // Turns of its main loop, and their multiply-adds.
  double sums, sum_taps;    // The same for its loops along the other axes.
  double accesses;          // To L1 and shared memory.
  double conflicts;         // Further cycles that those take, on banks or lines.
  double round_trips;       // Loads from memory that it waits for, one after another.
  double barriers;
};

// Serves any problem with the shape_key of the one that it was made for.
using Launcher = std::function<cudaError_t(const Problem&, cudaStream_t)>;

struct Offer {
  std::string_view kernel;
  std::string_view variant;  // A form of the kernel that has costs of its own.
  std::vector<int> tile;     // The choices that tell it from the kernel's other offers.
  Work work;
  // Does the slow part of planning, such as counting bank conflicts, for the chosen offer alone.
  std::function<Launcher(const Problem&)> prepare;
};

using Offers = std::vector<Offer>;

// For a kernel whose planning has no slow part.
inline auto ready(Launcher launcher) {
  return [launcher = std::move(launcher)](const Problem&) { return launcher; };
}

}  // namespace jaxops::resize
