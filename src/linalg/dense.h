// The matrix operations of one device. Operands have a unit stride along either axis, and all the same precision.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/call.h"
#include "runtime/dtypes.h"

namespace hr::linalg {

enum class Triangle : std::uint8_t { lower, upper };

class Dense : public Interface {
 public:
  explicit Dense(Executor& device) : device_(device) {}

  Executor& device() const { return device_; }
  /// What the operations take from the budget, from their first use on.
  virtual Index workspace_bytes() const = 0;
  /// The block order at which products run at full speed.
  virtual Index block_order() const = 0;
  /// The same for tiles that are stored one by one, and multiplied by whole bands.
  virtual Index tile_order() const = 0;
  /// The largest order that `factor_leaf` takes.
  virtual Index leaf_order() const = 0;

  /// Runs two groups of the operations below, which must be independent, at the same time if the device can.
  /// `urgent` has priority: it is a chain of small steps that would leave the device idle, and `bulk` fills the gaps.
  virtual void overlap(const std::function<void()>& urgent, const std::function<void()>& bulk) {
    urgent();
    bulk();
  }

  /// out = alpha a b + beta out.
  virtual void multiply(double alpha, const ArrayView& a, const ArrayView& b, double beta, const ArrayView& out) = 0;
  /// The lower triangle of out = alpha a a' + beta out.
  virtual void square(double alpha, const ArrayView& a, double beta, const ArrayView& out) = 0;
  /// out = out inverse(a), where a is triangular.
  virtual void divide(const ArrayView& a, Triangle triangle, const ArrayView& out) = 0;
  /// Cholesky, in place, of the lower triangle. If the minor of order k is not positive and the float64 `failure[0]`
  /// is still zero, that becomes `offset + k`.
  virtual void factor_leaf(const ArrayView& out, Index offset, const ArrayView& failure) = 0;
  /// Whether `failure` is known to be set. Before a long step on a matrix of this order, it waits to find out.
  virtual bool has_failed(const ArrayView& failure, Index order) = 0;
  /// The inner products of matching columns, on the host. Takes 8 bytes a column.
  virtual std::vector<double> column_dots(const ArrayView& a, const ArrayView& b) = 0;

 private:
  Executor& device_;
};

std::unique_ptr<Dense> make_dense(Call& call, Executor& device);
std::unique_ptr<Dense> make_cpu_dense(Call& call);
extern "C" Dense* headrace_cuda_dense(Call& call, Executor& device);

/// The CPU's BLAS and the kernel that it chose.
std::string blas_description();

/// Whether `Dense` can take a matrix where it lies.
bool is_operand(const ArrayView& matrix, const Executor& device);

/// A contiguous matrix at the start of `memory`, in C or F order as `like` is.
ArrayView laid_out_like(const ArrayView& like, const ArrayView& memory, const Shape& shape);

/// `Dense::divide`, with most of the work in `subtract(x, y, z)`, which takes x y from z. `substitute(a, out)` gets
/// the blocks on the diagonal, of at most `leaf` columns.
template <class Substitute, class Subtract>
// NOLINTNEXTLINE(misc-no-recursion): halves the order
void divide_by_halves(const ArrayView& a, Triangle triangle, const ArrayView& out, Index leaf,
                      const Substitute& substitute, const Subtract& subtract) {
  if (a.rows() <= leaf) {
    substitute(a, out);
    return;
  }
  const Index half = round_up(a.rows() / 2, leaf);
  const Index first = triangle == Triangle::upper ? 0 : half;
  const Index second = half - first;
  const auto cols = [&](const ArrayView& m, Index at) { return m.slice_cols(at, at == 0 ? half : a.rows()); };
  const auto block = [&](Index i, Index j) { return cols(cols(a.transposed(), i).transposed(), j); };
  divide_by_halves(block(first, first), triangle, cols(out, first), leaf, substitute, subtract);
  subtract(cols(out, first), block(first, second), cols(out, second));
  divide_by_halves(block(second, second), triangle, cols(out, second), leaf, substitute, subtract);
}

/// A view as column-major BLAS sees it: the matrix itself, or its transpose.
template <class T>
struct BlasMatrix {
  T* data;
  bool transposed;
  int leading;

  explicit BlasMatrix(const ArrayView& view) : data(view.as<T>()) {
    const ArrayView matrix = view.as_matrix();
    transposed = matrix.rows() > 1 && matrix.strides[0] != 1;
    const ArrayView stored = transposed ? matrix.transposed() : matrix;
    leading = static_cast<int>(std::max<Index>(1, stored.cols() > 1 ? stored.strides[1] : stored.rows()));
  }

  /// Whether the triangle is the upper one of what is stored.
  bool stores_upper(Triangle triangle) const { return transposed == (triangle == Triangle::lower); }
  /// Of a single column.
  int step() const { return transposed ? leading : 1; }
};

/// Of two routines, the one for T.
template <class T>
constexpr auto routine_for(auto single, auto twice) {
  if constexpr (std::is_same_v<T, float>) {
    return single;
  } else {
    return twice;
  }
}

}  // namespace hr::linalg
