#include "kernels/resize/estimate.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/resize/tuning.h"

namespace jaxops::resize {
namespace {

// Memory is read in pairs of sectors.
constexpr double kBurstBytes = 2 * kSectorBytes;

// Units that make a cost easy to read: about 1 for a byte at the speed of an H100's memory, and
// about the number of instructions or cycles.
constexpr double kBytesPerMicrosecond = 3e6, kCyclesPerMicrosecond = 1700, kIssuesPerCycle = 4;

template <size_t N>
std::array<double, N> scaled(double factor, const double (&counts)[N]) {
  std::array<double, N> result;
  for (size_t i = 0; i < N; ++i) result[i] = factor * counts[i];
  return result;
}

template <size_t N>
double dot(const std::array<double, N>& a, const std::array<double, N>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// A kernel that has not been fitted yet borrows the last row.
const Terms& costs_of(const Offer& offer) {
  return std::find_if(std::begin(kCosts), std::end(kCosts) - 1,
                      [&](const Costs& costs) {
                        return costs.kernel == offer.kernel && costs.variant == offer.variant;
                      })
      ->terms;
}

double microseconds(const Terms& counts, const Terms& costs) {
  const auto sum = [&](auto Terms::* part) { return dot(costs.*part, counts.*part); };
  double cubes = 0;
  for (const double bound : {sum(&Terms::memory), sum(&Terms::issue) * sum(&Terms::issue_factor),
                             sum(&Terms::cache), sum(&Terms::latency)})
    cubes += bound * bound * bound;
  return sum(&Terms::start) + (1 + sum(&Terms::tail)) * std::cbrt(cubes);
}

}  // namespace

Traffic traffic_of(const Problem& p) {
  double input_bytes = 1.0 * p.inner * p.element_bytes, outputs = p.inner;
  double touched = 1, table_bytes = 0;
  for (int i = p.axis_count; i-- > 0;) {
    const Taps& taps = p.axes[i].taps;
    const double band = taps.width + kBurstBytes / input_bytes - 1;
    touched *= std::min(1.0, std::max<double>(taps.width, band) * taps.outputs / taps.inputs);
    table_bytes += sizeof(float) * taps.stored * (1.0 + round_up(taps.width, kTapGroup));
    input_bytes *= 1.0 * taps.inputs * p.axes[i].before;
    outputs *= 1.0 * taps.outputs * p.axes[i].before;
  }
  return {input_bytes + table_bytes, touched * input_bytes + table_bytes, outputs, p.element_bytes,
          p.epilogue};
}

Terms terms_of(const Work& w, const Traffic& traffic, const DeviceLimits& device) {
  const Epilogue& epilogue = traffic.epilogue;
  const double blocks = w.launch.blocks, threads = w.launch.threads;
  const double busiest = std::ceil(blocks / device.multiprocessors);  // Blocks on one of them.
  const double resident =
      std::min<double>(busiest, resident_blocks(w.launch, w.resident_threads, device));
  const double waves = busiest / resident;
  const double warp_cycles = busiest * threads / kWarp / kCyclesPerMicrosecond;

  const double loaded = blocks * w.loaded_bytes;
  const double read = std::clamp(loaded, traffic.needed_bytes, traffic.input_bytes);
  const double written = traffic.outputs * epilogue.element_bytes;
  const double loaded_vectors = w.loaded_bytes / threads / kVectorBytes;
  const double stored_vectors = written / blocks / threads / kVectorBytes;
  // Memory is fastest when all blocks work on neighbouring addresses, which small tiles do.
  const auto scattered = [&](double bytes) { return bytes * std::log2(1 + bytes / blocks / 8192); };
  const double stored_bursts = blocks * w.stored_runs * kBurstBytes;
  const int size = traffic.element_bytes;

  Terms terms;
  terms.memory = scaled(1 / kBytesPerMicrosecond,
                        {read + epilogue.adds * written, written, std::max(0.0, loaded - read),
                         scattered(read), scattered(written), blocks * w.loaded_runs * kBurstBytes,
                         stored_bursts, w.splits_sectors * stored_bursts});
  terms.issue = scaled(warp_cycles / kIssuesPerCycle,
                       {1, w.table_entries, w.steps, w.step_taps, w.sums, w.sum_taps, w.accesses,
                        loaded_vectors, stored_vectors, (w.loaded_runs + w.stored_runs) / threads,
                        !epilogue.is_plain * traffic.outputs / blocks / threads});
  terms.cache = scaled(warp_cycles, {w.accesses, w.conflicts, loaded_vectors + stored_vectors});
  terms.latency = scaled(waves, {1, w.round_trips, w.barriers, w.steps});
  terms.issue_factor = {1.0 * (size == 1), 1.0 * (size == 2), 1.0 * (size == 4), 1.0 * (size >= 8),
                        kWarp / (resident * threads)};
  terms.tail = scaled(1 / waves, {1, std::ceil(waves) - waves});
  terms.start = {1};
  return terms;
}

std::vector<Estimate> ranked(const Offers& offers, const Traffic& traffic,
                             const DeviceLimits& device) {
  std::vector<Estimate> all;
  for (const Offer& offer : offers)
    all.push_back({microseconds(terms_of(offer.work, traffic, device), costs_of(offer)), &offer});
  std::stable_sort(all.begin(), all.end(),
                   [](Estimate a, Estimate b) { return a.microseconds < b.microseconds; });
  const auto ties = [](Estimate a, Estimate b) { return a.microseconds == b.microseconds; };
  all.erase(std::unique(all.begin(), all.end(), ties), all.end());
  return all;
}

}  // namespace jaxops::resize
