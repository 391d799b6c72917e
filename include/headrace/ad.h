// Arrays that carry their sparse derivatives.
//
// Shapes, axes and subscripts follow NumPy. On a GPU, operations are queued on the default stream, where the plain
// arrays that they take must be ready; a call that takes or gives a plain array returns when it is done with it.
#pragma once

#include <functional>
#include <vector>

#include "headrace/ad_simplify.h"
#include "headrace/error.h"
#include "headrace/matrix.h"

namespace hr::ad {

struct Slice {
  std::optional<Index> start;
  std::optional<Index> stop;
  Index step = 1;
};
struct NewAxis {};
struct Ellipsis {};
struct State;
class Dual;

/// What a comparison gives: true or false for each element.
class Mask {
 public:
  /// From zeros and ones.
  explicit Mask(const Dual& truth);

  /// As uint8.
  Array value(const Context& context = {}) const;
  /// As a constant of zeros and ones, which takes the type of what it meets.
  Dual numbers() const;

 private:
  std::shared_ptr<const State> state_;
};

/// One subscript. An array holds integers, or is a mask of uint8.
using Key = std::variant<Index, Slice, NewAxis, Ellipsis, ArrayView, Mask>;

/// Values were asked of an array that only records what is done to it, as inside `compile`.
struct NotRecordable : InputError {
  using InputError::InputError;
};

/// One axis, or a list of them. By default, all.
struct Axes : std::optional<std::vector<int>> {
  // NOLINTBEGIN(google-explicit-constructor): written as in NumPy
  Axes() = default;
  Axes(int axis) : optional(std::vector{axis}) {}
  Axes(std::initializer_list<int> axes) : optional(std::vector(axes)) {}
  Axes(std::vector<int> axes) : optional(std::move(axes)) {}
  Axes(optional axes) : optional(std::move(axes)) {}
  // NOLINTEND(google-explicit-constructor)
};

enum class Solver : std::uint8_t { automatic, multigrid, direct, callable };

struct Triplets {
  Array data, row, col;
};

/// Element p stands for `value[p] + sum_k coef[p, k] delta[index[p, k]]`, and at order 2 for a quadratic term too.
/// It behaves as a value: no operation changes another array. Copies are cheap.
class Dual {
 public:
  /// A constant that takes the other operand's type.
  Dual(double value = 0);  // NOLINT(google-explicit-constructor): operands mix numbers and arrays
  Dual(double value, DType dtype);
  /// A constant, from a copy of `values`. Integers become float64.
  Dual(const ArrayView& values);  // NOLINT(google-explicit-constructor)
  /// For the library's own use.
  explicit Dual(State state);

  const Shape& shape() const;
  int ndim() const { return shape().size(); }
  Index size() const;
  DType dtype() const;
  /// Where it computes. Plain results go to where the caller's arrays came from.
  Device device() const;
  Index n_vars() const;
  /// 1 or 2; 0 for a constant.
  int order() const;
  bool is_recorded() const;
  /// The same values, as a constant.
  Dual detached() const;

  Array value(const Context& context = {}) const;
  /// Both are (size, K). Only after `simplify` is their layout fixed.
  Array coef(const Context& context = {}) const;
  Array index(const Context& context = {}) const;

  Dual operator[](const std::vector<Key>& keys) const;
  /// Gives this array new contents. Of repeated targets the last wins.
  void set(const std::vector<Key>& keys, const Dual& values);
  Dual astype(DType dtype) const;
  Dual simplify(const SimplifyOptions& options = {}) const;

  /// The Jacobian J, (size, n_vars). Columns are sorted and unique, and exact zeros are left out.
  Matrix to_csr(const Context& context = {}) const;
  Triplets triplets(const Context& context = {}) const;
  Array to_dense(const Context& context = {}) const;
  /// J h, shaped as this array; and J' w for such a w.
  Array jvp(const ArrayView& h, const Context& context = {}) const;
  Array vjp(const ArrayView& w, const Context& context = {}) const;
  /// Whether no row of J sums to less than `-atol`, and no entry off its diagonal is above `atol`.
  bool is_elliptic(double atol = 0) const;
  /// The d, shaped as this array, with J d = -value.
  Array solve(Solver solver = Solver::automatic, const Context& context = {}) const;

  /// Of the sum of all elements: g, and H as `to_csr` gives J.
  Array gradient(const Context& context = {}) const;
  Matrix hessian(const Context& context = {}) const;
  /// -inverse(H) g.
  Array solve_stationary(const Context& context = {}) const;
  /// For a form in (u, v) of n unknowns each that is linear in v: the d with H[n:, :n] d = -g[n:].
  Array solve_weak_form(const Context& context = {}) const;

  /// For the library's own use.
  const State& state() const { return *state_; }

 private:
  std::shared_ptr<const State> state_;
};

using Function = std::function<Dual(const Dual&)>;

struct VariableOptions {
  Index start = 0;  ///< The number of the first unknown.
  int order = 1;
};

/// Unknowns with the values `x`, numbered in C order. What follows from them keeps the context's device and threads.
Dual variable(const ArrayView& x, const VariableOptions& options = {}, const Context& context = {});
/// Several arrays, numbered one after another.
std::vector<Dual> variables(const std::vector<ArrayView>& arrays, const VariableOptions& options = {},
                            const Context& context = {});
/// From its parts. By default `n_vars` is one more than the largest index.
Dual array(const ArrayView& value, const ArrayView& coef, const ArrayView& index, std::optional<Index> n_vars = {},
           const Context& context = {});
/// A constant on the context's device.
Dual constant(const ArrayView& values, const Context& context = {});
/// `fill` with empty rows, among the unknowns of `like` and of its type.
Dual full_like(const Dual& like, const Dual& fill, const std::optional<Shape>& shape = {});

// Element by element. A zero coefficient stays zero, whatever multiplies it.
Dual operator+(const Dual& a, const Dual& b);
Dual operator-(const Dual& a, const Dual& b);
Dual operator*(const Dual& a, const Dual& b);
Dual operator/(const Dual& a, const Dual& b);
Dual operator-(const Dual& x);
inline Dual& operator+=(Dual& a, const Dual& b) { return a = a + b; }
inline Dual& operator-=(Dual& a, const Dual& b) { return a = a - b; }
inline Dual& operator*=(Dual& a, const Dual& b) { return a = a * b; }
inline Dual& operator/=(Dual& a, const Dual& b) { return a = a / b; }
Dual power(const Dual& a, const Dual& b);
Dual hypot(const Dual& a, const Dual& b);
Dual arctan2(const Dual& a, const Dual& b);
Dual abs(const Dual& x);
Dual square(const Dual& x);
Dual reciprocal(const Dual& x);
Dual sqrt(const Dual& x);
Dual cbrt(const Dual& x);
Dual exp(const Dual& x);
Dual expm1(const Dual& x);
Dual log(const Dual& x);
Dual log1p(const Dual& x);
Dual sin(const Dual& x);
Dual cos(const Dual& x);
Dual tan(const Dual& x);
Dual sinh(const Dual& x);
Dual cosh(const Dual& x);
Dual tanh(const Dual& x);
Dual arcsin(const Dual& x);
Dual arccos(const Dual& x);
Dual arctan(const Dual& x);
Dual arcsinh(const Dual& x);
Dual arccosh(const Dual& x);
Dual arctanh(const Dual& x);
Dual erf(const Dual& x);
/// A function of `args` with this value and these partial derivatives. At order 2, `second[i][j]` are its second ones.
Dual compose(const Dual& value, const std::vector<Dual>& partials, const std::vector<Dual>& args,
             const std::vector<std::vector<Dual>>& second = {});

// Choices. Nothing of the row not chosen reaches the result. A tie takes the second argument, and NaN propagates.
Dual where(const ArrayView& mask, const Dual& a, const Dual& b);
Dual where(const Mask& mask, const Dual& a, const Dual& b);
Dual maximum(const Dual& a, const Dual& b);
Dual minimum(const Dual& a, const Dual& b);
inline Dual clip(const Dual& x, const Dual& low, const Dual& high) { return minimum(maximum(x, low), high); }

// Plain results, from the values alone: masks, constants, and places as int64.
Mask less(const Dual& a, const Dual& b);
Mask less_equal(const Dual& a, const Dual& b);
Mask equal(const Dual& a, const Dual& b);
Mask not_equal(const Dual& a, const Dual& b);
inline Mask operator<(const Dual& a, const Dual& b) { return less(a, b); }
inline Mask operator<=(const Dual& a, const Dual& b) { return less_equal(a, b); }
inline Mask operator>(const Dual& a, const Dual& b) { return less(b, a); }
inline Mask operator>=(const Dual& a, const Dual& b) { return less_equal(b, a); }
Mask isnan(const Dual& x);
Mask isinf(const Dual& x);
Mask isfinite(const Dual& x);
inline Mask operator&(const Mask& a, const Mask& b) { return Mask(where(a, b.numbers(), 0)); }
inline Mask operator|(const Mask& a, const Mask& b) { return Mask(where(a, 1, b.numbers())); }
inline Mask operator!(const Mask& a) { return equal(a.numbers(), 0); }
Dual sign(const Dual& x);
Dual floor(const Dual& x);
Dual ceil(const Dual& x);
Dual trunc(const Dual& x);
Dual rint(const Dual& x);
Array argmin(const Dual& x, std::optional<int> axis = {}, bool keepdims = false, const Context& context = {});
Array argmax(const Dual& x, std::optional<int> axis = {}, bool keepdims = false, const Context& context = {});
Array argsort(const Dual& x, int axis = -1, const Context& context = {});

// Rearrangements.
enum class PadMode : std::uint8_t { constant, edge, wrap, reflect, symmetric };

/// One extent may be -1.
Dual reshape(const Dual& x, const Shape& shape);
inline Dual ravel(const Dual& x) { return reshape(x, {-1}); }
Dual transpose(const Dual& x, const Axes& axes = {});
Dual moveaxis(const Dual& x, const std::vector<int>& source, const std::vector<int>& destination);
Dual squeeze(const Dual& x, const Axes& axes = {});
Dual expand_dims(const Dual& x, const std::vector<int>& axes);
Dual broadcast_to(const Dual& x, const Shape& shape);
Dual flip(const Dual& x, const Axes& axes = {});
Dual roll(const Dual& x, Index shift, std::optional<int> axis = {});
/// `widths` and `fills` have a pair, for before and after, for each axis. Without `fills`, a constant is zero.
Dual pad(const Dual& x, const std::vector<std::array<Index, 2>>& widths, PadMode mode = PadMode::constant,
         const std::vector<std::array<double, 2>>& fills = {});
Dual take_along_axis(const Dual& x, const ArrayView& indices, int axis);
Dual concatenate(const std::vector<Dual>& parts, int axis = 0);
Dual stack(const std::vector<Dual>& parts, int axis = 0);
/// Stable, with NaN last.
Dual sort(const Dual& x, int axis = -1);

// Reductions. `min` and `max` take the row of the first extremum, or of the first NaN.
Dual sum(const Dual& x, const Axes& axes = {}, bool keepdims = false);
Dual mean(const Dual& x, const Axes& axes = {}, bool keepdims = false);
Dual prod(const Dual& x, const Axes& axes = {}, bool keepdims = false);
Dual min(const Dual& x, const Axes& axes = {}, bool keepdims = false);
Dual max(const Dual& x, const Axes& axes = {}, bool keepdims = false);
/// The vector norm of order `p`, which is positive or infinite.
Dual norm(const Dual& x, const Axes& axes = {}, bool keepdims = false, double p = 2);
Dual cumsum(const Dual& x, int axis);
Dual diff(const Dual& x, int n = 1, int axis = -1);
Dual matmul(const Dual& a, const Dual& b);
/// For a constant sparse matrix, along the first axis of `x`.
Dual sparse_matmul(const Matrix& a, const Dual& x);
/// The vector whose element i is the sum of the elements of `x` whose `target` is i.
Dual scatter_add(const Dual& x, const ArrayView& target, Index size);

}  // namespace hr::ad
