#include "kernels/resize/estimate.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "kernels/resize/tuning.h"

namespace jaxops::resize {
namespace {

// Memory is read in pairs of sectors.
constexpr double kBurstBytes = 2 * kSectorBytes;

// Units that make a cost easy to read: about 1 for a byte at the speed of an H100's memory, and
// about the number of instructions or cycles.
constexpr double kBytesPerMicrosecond = 3e6, kCyclesPerMicrosecond = 1700, kIssuesPerCycle = 4;

// The first four are bounds on the time, of which the largest dominates. The last two are factors.
enum Part { kMemory, kIssue, kCache, kLatency, kStart, kIssueFactor, kTail, kPartCount };
constexpr int kFirstTerms[kPartCount + 1] = {0, 8, 19, 22, 26, 27, 32, kTermCount};

template <Part kPart>
void fill(Terms& terms, double factor,
          const std::array<double, kFirstTerms[kPart + 1] - kFirstTerms[kPart]>& counts) {
  for (size_t i = 0; i < counts.size(); ++i) terms[kFirstTerms[kPart] + i] = factor * counts[i];
}

// A kernel that has not been fitted yet borrows the last row.
const Tuning& tuning_of(const Offer& offer) {
  return *std::find_if(std::begin(kTunings), std::end(kTunings) - 1, [&](const Tuning& tuning) {
    return tuning.kernel == offer.kernel && tuning.variant == offer.variant;
  });
}

double rough_microseconds(const Terms& terms, const Tuning& tuning) {
  const auto sum = [&](Part part) {
    return std::inner_product(terms.begin() + kFirstTerms[part],
                              terms.begin() + kFirstTerms[part + 1],
                              tuning.costs.begin() + kFirstTerms[part], 0.0);
  };
  double powers = 0;
  for (const double bound :
       {sum(kMemory), sum(kIssue) * sum(kIssueFactor), sum(kCache), sum(kLatency)})
    powers += bound * bound * bound * bound;
  return sum(kStart) + (1 + sum(kTail)) * std::sqrt(std::sqrt(powers));
}

// The rough time errs by 8% or so, where good tiles differ by less. One layer of rectified units
// corrects it from each term's share of it, by a factor of 1.5 at most.
double correction(const Terms& terms, const Tuning& tuning, double rough) {
  Units units = tuning.biases;
  for (int i = 0; i < kTermCount; ++i) {
    const double share =
        std::end(kTunings)[-1].costs[i] * terms[i] / (i < kFirstTerms[kIssueFactor] ? rough : 1);
    const float input = std::log1p(100 * share);
    for (size_t u = 0; u < units.size(); ++u) units[u] += kCorrectionInputs[i][u] * input;
  }
  double sum = 0;
  for (size_t u = 0; u < units.size(); ++u) sum += std::max(0.0f, units[u]) * tuning.outputs[u];
  return std::exp(0.4 * std::tanh(sum));
}

void sort(std::vector<Estimate>& estimates) {
  std::stable_sort(estimates.begin(), estimates.end(),
                   [](Estimate a, Estimate b) { return a.microseconds < b.microseconds; });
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
  fill<kMemory>(terms, 1 / kBytesPerMicrosecond,
                {read + epilogue.adds * written, written, std::max(0.0, loaded - read),
                 scattered(read), scattered(written), blocks * w.loaded_runs * kBurstBytes,
                 stored_bursts, w.splits_sectors * stored_bursts});
  fill<kIssue>(terms, warp_cycles / kIssuesPerCycle,
               {1, w.table_entries, w.steps, w.step_taps, w.sums, w.sum_taps, w.accesses,
                loaded_vectors, stored_vectors, (w.loaded_runs + w.stored_runs) / threads,
                !epilogue.is_plain * traffic.outputs / blocks / threads});
  fill<kCache>(terms, warp_cycles, {w.accesses, w.conflicts, loaded_vectors + stored_vectors});
  fill<kLatency>(terms, waves, {1, w.round_trips, w.barriers, w.steps});
  fill<kStart>(terms, 1, {1});
  fill<kIssueFactor>(terms, 1,
                     {1.0 * (size == 1), 1.0 * (size == 2), 1.0 * (size == 4), 1.0 * (size >= 8),
                      kWarp / (resident * threads)});
  fill<kTail>(terms, 1 / waves, {1, std::ceil(waves) - waves});
  return terms;
}

double microseconds(const Offer& offer, const Terms& terms) {
  const Tuning& tuning = tuning_of(offer);
  const double rough = rough_microseconds(terms, tuning);
  return rough * correction(terms, tuning, rough);
}

std::vector<Estimate> shortlist(const Offers& offers, const Traffic& traffic,
                                const DeviceLimits& device) {
  std::vector<Estimate> all, listed;
  for (const Offer& offer : offers)
    all.push_back(
        {rough_microseconds(terms_of(offer.work, traffic, device), tuning_of(offer)), &offer});
  sort(all);

  struct Ranks {
    int current, next_listed;
    double latest;
  };
  std::map<std::string_view, Ranks> ranks;
  for (const auto [rough, offer] : all) {
    Ranks& rank = ranks[offer->kernel];
    // Offers that tie mostly have one plan.
    if (std::exchange(rank.latest, rough) == rough || rank.current++ < rank.next_listed) continue;
    rank.next_listed += 1 + rank.next_listed / 3;
    listed.push_back({microseconds(*offer, terms_of(offer->work, traffic, device)), offer});
  }
  sort(listed);
  return listed;
}

}  // namespace jaxops::resize
