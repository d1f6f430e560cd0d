// The sum of the tiles before this one, in an order that does not depend on timing.
//
// The sums form a tree. Level 0 has a node for each tile, and each higher node sums `radix` nodes
// of the level below; the last tile under a node publishes it. A tile adds, on each level, the
// nodes to its left under the same parent. No node waits for another of its own level, so there is
// no chain along the line, and rounding errors grow with the depth of the tree alone.
#pragma once

#include "common/relaxed.cuh"
#include "kernels/scan/tile.cuh"

namespace jaxops::scan {

// A sum that other blocks can read. Every word of it is all ones until it is written.
template <class T>
struct Node {
  using S = Total<T>;
  static constexpr bool kSplit = std::is_same_v<T, uint64_t>;
  static constexpr int kWords = kSplit ? 2 : 1;
  using Word =
      std::conditional_t<sizeof(T) == 8 || std::is_same_v<T, uint32_t>, uint64_t, uint32_t>;
  static constexpr Word kEmpty = ~Word{0};

  Word words[kWords];

  __device__ void publish(S sum) {
    if constexpr (kSplit) {
      store_relaxed(words, sum & 0xffffffff);
      store_relaxed(words + 1, sum >> 32);
    } else if constexpr (std::is_integral_v<T>) {
      store_relaxed(words, Word{static_cast<T>(sum)});
    } else {
      // All ones is a NaN, and so is its neighbour.
      store_relaxed(words, min(bit_cast<Word>(sum), kEmpty - 1));
    }
  }

  __device__ Node snapshot() const {
    Node copy;
#pragma unroll
    for (int i = 0; i < kWords; ++i) copy.words[i] = load_relaxed(words + i);
    return copy;
  }

  __device__ bool ready() const { return words[0] != kEmpty && words[kWords - 1] != kEmpty; }

  __device__ S sum() const {
    if constexpr (kSplit) {
      return words[0] | words[1] << 32;
    } else if constexpr (std::is_integral_v<T>) {
      return words[0];
    } else {
      return bit_cast<S>(words[0]);
    }
  }
};

template <class T>
class LookBack {
  using S = Total<T>;

 public:
  // `column` is this thread's in the array, or negative; `partials` has a place for each thread.
  __device__ LookBack(const TilePlan& plan, int64_t line, int tile, int64_t column, S* partials)
      : plan_(plan), tile_(tile), active_(column >= 0), partials_(partials) {
    const Problem& p = plan.problem;
    nodes_ = reinterpret_cast<Node<T>*>(static_cast<char*>(p.scratch) + kTicketBytes) +
             line * plan.nodes_per_column * p.inner + column;
  }

  // The whole block calls this. The threads of the first group give their column's sum over the
  // tile, and get its sum over the tiles before.
  __device__ S exchange(int group, S own) {
    const bool leads = active_ && group == 0;
    const bool publishes = leads && tile_ + 1 < plan_.tiles_per_line;
    const int last_digit = (1 << plan_.radix_bits) - 1;
    Level level{0, plan_.tiles_per_line - 1, tile_};
    S before = 0;
    for (;; level = above(level)) {
      if (publishes) node(level.start + level.position)->publish(before + own);
      if ((level.position & last_digit) != last_digit) break;
      before += sum_to_the_left(group, level, last_digit);
    }
    int count = 0;
    for (Level l = level; l.position; l = above(l)) count += l.position & last_digit;
    return count ? before + sum_to_the_left(group, level, count) : before;
  }

 private:
  struct Level {
    int start, size;  // Among a column's nodes.
    int position;     // Of the node above this tile.
  };

  __device__ Level above(const Level& level) const {
    return {level.start + level.size, level.size >> plan_.radix_bits,
            level.position >> plan_.radix_bits};
  }

  __device__ Node<T>* node(int index) const { return nodes_ + index * plan_.problem.inner; }

  // The n-th node to the left, counting on through the levels above.
  __device__ const Node<T>* nth_to_the_left(Level level, int n) const {
    for (;; level = above(level)) {
      const int digit = level.position & ((1 << plan_.radix_bits) - 1);
      if (n < digit) return node(level.start + level.position - 1 - n);
      n -= digit;
    }
  }

  // The groups share out the nodes, each waiting for several at once.
  __device__ S sum_to_the_left(int group, const Level& level, int count) {
    constexpr int kAtOnce = 4;
    const int groups = plan_.groups;
    S partial = 0;
#pragma unroll 1
    for (int first = group; active_ && first < count; first += kAtOnce * groups) {
      const Node<T>* sources[kAtOnce];
      Node<T> seen[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        sources[i] =
            first + i * groups < count ? nth_to_the_left(level, first + i * groups) : nullptr;
        seen[i] = sources[i] ? sources[i]->snapshot() : Node<T>{};
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        while (!seen[i].ready()) {
          pause_polling();
          seen[i] = sources[i]->snapshot();
        }
        partial += seen[i].sum();
      }
    }
    partials_[threadIdx.x] = partial;
    __syncthreads();
    S sum = 0;
    // In fours, because every later tile waits for this chain of additions.
    const int filled = group == 0 ? min(groups, count) : 0;
#pragma unroll 2
    for (int g = 0; g < filled; g += 4) {
      S four[4];
#pragma unroll
      for (int i = 0; i < 4; ++i)
        four[i] = g + i < filled ? partials_[(g + i) * plan_.width.value() + threadIdx.x] : 0;
      sum += (four[0] + four[1]) + (four[2] + four[3]);
    }
    __syncthreads();
    return sum;
  }

  const TilePlan& plan_;
  const int tile_;
  const bool active_;
  S* const partials_;
  Node<T>* nodes_;
};

}  // namespace jaxops::scan
