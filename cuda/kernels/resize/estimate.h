// From the work that an offer counts to its time. benchmarks/tune_fit.py fits the same formula.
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

// What a launch does, in the order that terms_of gives.
constexpr int kTermCount = 34;
using Terms = std::array<float, kTermCount>;
using Units = std::array<float, 24>;

// A row of tuning.h.
struct Tuning {
  std::string_view kernel, variant;
  Terms costs;
  Units biases, outputs;  // Of the correction.
};

Terms terms_of(const Work& work, const Traffic& traffic, const DeviceLimits& device);

double microseconds(const Offer& offer, const Terms& terms);

struct Estimate {
  double microseconds;
  const Offer* offer;
};

// Each kernel's most promising tiles, and ever fewer of its others, so that tuning sees those too.
// Quickest first.
std::vector<Estimate> shortlist(const Offers& offers, const Traffic& traffic,
                                const DeviceLimits& device);

}  // namespace jaxops::resize
