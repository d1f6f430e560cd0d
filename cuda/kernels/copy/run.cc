// Simplifies a copy, and chooses its kernel.
#include <algorithm>
#include <cstdlib>

#include "kernels/copy/direct.h"
#include "kernels/copy/rows.h"
#include "kernels/copy/tile_plan.h"

namespace jaxops::copy {
namespace {

// Up to this many elements of 4 bytes or less, the simplest kernel is the fastest: 1.7 us on an
// H100, where a tile's set-up and barriers take 4.
constexpr int64_t kSmallElements = 1 << 18;
// Rereading the source from further back than this misses L2.
constexpr int64_t kCachedBytes = 8 << 20;

// Innermost first, without axes of length 1 or that continue the one before.
void merge(std::vector<Axis>& axes) {
  std::sort(axes.begin(), axes.end(),
            [](const Axis& a, const Axis& b) { return a.target_stride < b.target_stride; });
  size_t count = 0;
  for (const Axis& axis : axes) {
    if (axis.length == 1) continue;
    Axis& last = axes[count ? count - 1 : 0];
    if (count && axis.source_stride == last.length * last.source_stride &&
        axis.target_stride == last.length * last.target_stride) {
      last.length *= axis.length;
    } else {
      axes[count++] = axis;
    }
  }
  axes.resize(count);
}

// Moves the widest element that divides every contiguous run, stride and address.
void widen(Problem& p) {
  p.axes.push_back({p.element_bytes, 1, 1});
  merge(p.axes);
  p.element_bytes = 1;
  if (p.axes.empty() || p.axes[0].source_stride != 1 || p.axes[0].target_stride != 1) return;
  uint64_t multiples = reinterpret_cast<uintptr_t>(p.source) |
                       reinterpret_cast<uintptr_t>(p.target) | p.axes[0].length | kVectorBytes;
  for (size_t i = 1; i < p.axes.size(); ++i)
    multiples |= p.axes[i].source_stride | p.axes[i].target_stride;
  p.element_bytes = multiples & -multiples;
  p.axes[0] = {p.axes[0].length / p.element_bytes, p.element_bytes, p.element_bytes};
  merge(p.axes);
}

cudaError_t launch_best(const Problem& p, cudaStream_t stream) {
  int64_t bytes = p.element_bytes, span = p.element_bytes;
  bool returns_late = false;
  for (const Axis& axis : p.axes) {
    returns_late |= span > kCachedBytes && 2 * std::abs(axis.source_stride) < span;
    bytes *= axis.length;
    span += (axis.length - 1) * std::abs(axis.source_stride);
  }
  if (bytes <= kSmallElements * std::min(p.element_bytes, 4)) return launch_direct(p, stream);

  // Only a tile takes the source out of the target's order, to read it once.
  const bool rereads_far = returns_late && 2 * bytes > 3 * span;
  if (!rereads_far && joins_rows(p)) return launch_rows(p, stream);
  // Narrower elements cost copy_direct too much index arithmetic for each byte.
  const Axis& row = p.axes[0];
  const bool wide_rows = p.element_bytes >= 8 && std::abs(row.source_stride) <= p.element_bytes &&
                         row.length * p.element_bytes >= kLineBytes;
  const TilePlan* const tile = rereads_far || !wide_rows ? plan_tile(p) : nullptr;
  return tile ? launch_tile(*tile, p, stream) : launch_direct(p, stream);
}

// The kernels index with 32 bits, so a copy that spans more is halved along its widest axis.
cudaError_t run_in_pieces(Problem p, cudaStream_t stream) {
  int64_t span = p.element_bytes, widest_span = 0;
  size_t widest = 0;
  for (size_t i = 0; i < p.axes.size(); ++i) {
    const Axis& axis = p.axes[i];
    const int64_t own =
        (axis.length - 1) * std::max(std::abs(axis.source_stride), axis.target_stride);
    span += own;
    if (own > widest_span) widest = i, widest_span = own;
  }
  if (span > kMaxIndex) {
    Problem rest = p;
    Axis& axis = p.axes[widest];
    axis.length = axis.length > 1024 ? round_up(axis.length / 2, kLineBytes) : axis.length / 2;
    rest.axes[widest].length -= axis.length;
    rest.source += axis.length * axis.source_stride;
    rest.target += axis.length * axis.target_stride;
    if (cudaError_t error = run_in_pieces(std::move(p), stream)) return error;
    return run_in_pieces(std::move(rest), stream);
  }
  merge(p.axes);
  return launch_best(p, stream);
}

}  // namespace

cudaError_t run(Problem problem, cudaStream_t stream) {
  widen(problem);
  return run_in_pieces(std::move(problem), stream);
}

}  // namespace jaxops::copy
