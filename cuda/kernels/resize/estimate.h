// From the work that an offer counts to its time. benchmarks/tune.py fits the same formula.
#pragma once

#include <array>

#include "kernels/resize/shared/offer.h"

namespace jaxops::resize {

// The arrays of a call, which all its offers share.
struct Traffic {
  double input_bytes;   // With the tables.
  double needed_bytes;  // Of those, what the taps touch.
  double outputs;
  int element_bytes;  // Of the input.
  Epilogue epilogue;
};

Traffic traffic_of(const Problem& problem);

// Either what a launch does, or what each of those things costs. terms_of names them.
struct Terms {
  // Four bounds on the time. The largest dominates.
  std::array<double, 8> memory;
  std::array<double, 11> issue;
  std::array<double, 3> cache;
  std::array<double, 4> latency;

  std::array<double, 5> issue_factor;  // By element size and occupancy.
  std::array<double, 2> tail;          // The share added while the last blocks run alone.
  std::array<double, 1> start;
};

// A row of tuning.h.
struct Costs {
  std::string_view kernel, variant;
  Terms terms;
};

Terms terms_of(const Work& work, const Traffic& traffic, const DeviceLimits& device);

struct Estimate {
  double microseconds;
  const Offer* offer;
};

// Quickest first. Of offers that tie, which mostly have one plan, only the first is kept.
std::vector<Estimate> ranked(const Offers& offers, const Traffic& traffic,
                             const DeviceLimits& device);

}  // namespace jaxops::resize
