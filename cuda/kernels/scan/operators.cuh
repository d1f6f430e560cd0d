// What the kernels scan with. An operator has
//   State                    what a span of rows comes to: one integer, or any floats
//   identity()               the state of no rows
//   combine(earlier, later)  the state of two spans in a row. It need not commute
//   read(inputs)             the state of one row
//   result(state)
#pragma once

#include <cmath>

#include "kernels/scan/exponentials.cuh"
#include "kernels/scan/numbers.cuh"

namespace jaxops::scan {

template <class T>
struct Defaults {
  using Input = T;
  using Result = T;
  static constexpr int kInputs = 1, kResults = 1;
  // Whether a thread scans its rows from the identity, and adds what came before to each result.
  static constexpr bool kAddsCarryLast = false;
  // Whether the operator has start(number), the state before a line's first row.
  static constexpr bool kTakesInitial = false;
  // Whether it has results(before, row) in place of result(state), and reads its last input a row
  // ahead.
  static constexpr bool kIsGradient = false;
  // Whether results(before, row) leaves a term after the results, to be summed along each line.
  static constexpr bool kSumsLines = false;
  // Whether the result times the last input is summed across each bundle of columns.
  static constexpr bool kSumsBundles = false;

  __device__ explicit Defaults(const Problem&) {}
};

template <class T>
struct Add : Defaults<T> {
  using Defaults<T>::Defaults;
  using State = Wide<T>;
  // Otherwise each small term would be rounded to the size of the carry.
  static constexpr bool kAddsCarryLast = !std::is_integral_v<T>;

  __device__ static State identity() { return 0; }
  __device__ static State combine(State earlier, State later) { return earlier + later; }
  __device__ State read(const Wide<T>* x) const { return *x; }
  __device__ Wide<T> result(State sum) const { return sum; }
};

template <class T>
struct Count : Add<T> {
  using Add<T>::Add;
  using Input = uint8_t;
};

template <class T>
struct MultiplyIntegers : Add<T> {
  using Add<T>::Add;

  __device__ static Wide<T> identity() { return 1; }
  __device__ static Wide<T> combine(Wide<T> earlier, Wide<T> later) { return earlier * later; }
};

template <class T>
struct Multiply : Defaults<T> {
  using Defaults<T>::Defaults;
  // In a loop a zero stays zero, even through rows whose own product overflows. So a span also
  // keeps what it makes of a zero: a zero again, or NaN if one of its rows is not finite.
  struct State {
    Wide<T> of_one, of_zero;
  };

  __device__ static State identity() { return {1, 0}; }
  __device__ static State combine(State earlier, State later) {
    return {earlier.of_one * (earlier.of_one == 0 ? later.of_zero : later.of_one),
            earlier.of_zero * later.of_zero};
  }
  __device__ State read(const Wide<T>* x) const { return {*x, *x * 0}; }
  __device__ Wide<T> result(State state) const { return state.of_one; }
};

// The maximum of keys, which are the elements with some bits flipped. So one kernel also serves the
// minimum, and integers of either sign.
template <class T>
struct Extreme : Defaults<T> {
  using State = Wide<T>;
  using Mask = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
  const Mask flips;

  __device__ explicit Extreme(const Problem& p) : Defaults<T>(p), flips(p.flips) {}

  __device__ static State identity() {
    if constexpr (std::is_integral_v<T>) {
      return 0;
    } else {
      return -INFINITY;
    }
  }
  __device__ static State combine(State earlier, State later) {
    return later >= earlier || later != later ? later : earlier;
  }
  __device__ State read(const State* x) const { return result(*x); }
  __device__ State result(State key) const { return bit_cast<State>(bit_cast<Mask>(key) ^ flips); }
};

template <class T>
struct LogAddExp : Defaults<T> {
  using Defaults<T>::Defaults;
  using Real = Wide<T>;
  // Of exp(x - top). A running logarithm would round every step to the size of `top`.
  struct State {
    Real top, sum;
  };

  __device__ static State identity() { return {-INFINITY, 0}; }
  __device__ static State combine(State earlier, State later) {
    // The difference of equal infinities is NaN.
    const Real rise = later.top == earlier.top ? 0 : later.top - earlier.top;
    const Real scale = exp_of_negative(-std::abs(rise));
    return {std::fmax(earlier.top, later.top),
            rise > 0 ? earlier.sum * scale + later.sum : later.sum * scale + earlier.sum};
  }
  __device__ State read(const Real* x) const { return {*x, 1}; }
  __device__ Real result(State state) const { return state.top + log_of_sum(state.sum); }
};

// h = a * h + b, of the inputs b and a.
template <class T>
struct Linear : Defaults<T> {
  using Defaults<T>::Defaults;
  using Number = Wide<T>;
  struct State {
    Number a, b;
  };
  static constexpr int kInputs = 2;
  static constexpr bool kTakesInitial = true;

  // A zero ignores its factor, which may have overflowed, or may come from past a line's end.
  __device__ static Number times_plus(Number a, Number h, Number b) {
    if constexpr (std::is_floating_point_v<Number>) {
      add_unless_zero(b, h, a);
      return b;
    } else {
      return h == 0 ? b : a * h + b;
    }
  }

  __device__ static State identity() { return start(0); }
  __device__ static State start(Number h) { return {1, h}; }
  __device__ static State combine(State earlier, State later) {
    return {earlier.a * later.a, times_plus(later.a, earlier.b, later.b)};
  }
  __device__ State read(const Number* row) const { return {row[1], row[0]}; }
  __device__ Number result(State state) const { return state.b; }
};

// The gradients in b and in a, scanned against the direction of Linear. The inputs are h's
// cotangent, a, and the h that this row's a multiplied. The state is a times the gradient in b.
template <class T>
struct LinearGradient : Linear<T> {
  using Linear<T>::Linear;
  using typename Linear<T>::Number;
  using typename Linear<T>::State;
  static constexpr int kInputs = 3, kResults = 2;
  static constexpr bool kIsGradient = true;

  __device__ static State start(Number) { return Linear<T>::identity(); }
  __device__ State read(const Number* row) const {
    return {row[1], Linear<T>::times_plus(row[1], row[0], 0)};
  }
  // Replaces a row's inputs by its results.
  __device__ void results(State before, Number* row) const {
    row[0] = before.b + row[0];
    row[1] = row[0] * row[2];
  }
};

// The same for an `a` that all rows of a line share, whose gradient is the sum of theirs.
template <class T>
struct LinearGradientSums : LinearGradient<T> {
  using LinearGradient<T>::LinearGradient;
  static constexpr int kResults = 1;
  static constexpr bool kSumsLines = true;
};

// And for an `a` that neighbouring columns share.
template <class T>
struct LinearGradientBundles : LinearGradient<T> {
  using LinearGradient<T>::LinearGradient;
  static constexpr int kResults = 1;
  static constexpr bool kTakesInitial = false, kSumsBundles = true;
};

template <template <class> class Op, int kKinds, class Visit>
void with_types(Element element, Visit visit) {
  with_element<kKinds>(element,
                       [&](auto type) { visit(Type<Op<typename decltype(type)::type>>{}); });
}

// Calls visit(Type<Op>) if there is an operator of this name for this type.
template <class Visit>
void with_operator(std::string_view name, Element element, Visit visit) {
  if (name == "count" && element == Element::kInt32) visit(Type<Count<uint32_t>>{});
  if (name == "count" && element == Element::kInt64) visit(Type<Count<uint64_t>>{});
  if (name == "sum") with_types<Add, kIntegers | kFloats>(element, visit);
  if (name == "product") with_types<MultiplyIntegers, kIntegers>(element, visit);
  if (name == "product") with_types<Multiply, kFloats | kComplexes>(element, visit);
  if (name == "max" || name == "min") with_types<Extreme, kIntegers | kFloats>(element, visit);
  if (name == "logsumexp") with_types<LogAddExp, kFloats>(element, visit);
  if (name == "linear" || name == "linear_transpose")
    with_types<Linear, kFloats | kComplexes>(element, visit);
  if (name == "linear_gradient") with_types<LinearGradient, kFloats | kComplexes>(element, visit);
  if (name == "linear_gradient_sums")
    with_types<LinearGradientSums, kFloats | kComplexes>(element, visit);
  if (name == "linear_gradient_bundles")
    with_types<LinearGradientBundles, kFloats | kComplexes>(element, visit);
}

}  // namespace jaxops::scan
