#include "ad/solve/direct.h"

#include <Eigen/LU>
#include <Eigen/SparseCholesky>
#include <Eigen/SparseLU>
#include <algorithm>
#include <functional>

#include "runtime/host_memory.h"

// Eigen's own version frees the vector twice if it cannot grow it. This one throws `std::bad_alloc`.
template <>
template <class Vector>
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
Eigen::Index Eigen::internal::SparseLUImpl<double, hr::Index>::expand(Vector& vector, Index& length, Index /*used*/,
                                                                      Index keeps_length, Index& expansions) {
  if (expansions > 0 && keeps_length == 0) length += length / 2 + 1;
  vector.conservativeResize(length);
  if (expansions > 0) ++expansions;
  return 0;
}

namespace hr::ad {
namespace {

// Eigen counts a factor's entries in the type of the indices, unchecked.
using Sparse = Eigen::SparseMatrix<double, Eigen::ColMajor, Index>;
using Vector = Eigen::VectorXd;
using Solve = std::function<Vector(const Vector&)>;

void scale(Sparse& a, const Vector& rows, const Vector& cols) {
  for (Index j = 0; j < a.outerSize(); ++j) {
    for (Sparse::InnerIterator entry(a, j); entry; ++entry)
      entry.valueRef() = entry.value() * rows[entry.row()] * cols[j];
  }
}

/// The largest size in each row, or each column.
Vector largest_in(const Sparse& a, bool rows) {
  Vector largest = Vector::Zero(a.rows());
  for (Index j = 0; j < a.outerSize(); ++j) {
    for (Sparse::InnerIterator entry(a, j); entry; ++entry) {
      double& own = largest[rows ? entry.row() : j];
      own = std::max(own, std::abs(entry.value()));
    }
  }
  return largest;
}

/// Rounding seldom leaves a singular matrix an exact zero for a pivot. But two steps of inverse iteration find how much
/// the inverse of an equilibrated matrix can magnify.
bool is_regular(const Solve& solve, Index order, DType dtype) {
  // Entries in float32 were rounded more, but the condition of a fine grid is no sign of that.
  const auto grid = static_cast<double>(4 * order * order);
  const double most = std::min(0.25 / epsilon_of(DType::float64), std::max(0.25 / epsilon_of(dtype), grid));
  const std::vector<double> probe = probe_vector(order);
  Vector x = Eigen::Map<const Vector>(probe.data(), order);
  for (int turn = 0; turn < 2; ++turn) {
    x = solve(x / x.cwiseAbs().maxCoeff());
    if (!x.allFinite() || x.cwiseAbs().maxCoeff() > most) return false;
  }
  return true;
}

/// A long row, such as a global constraint, fills all rows below it if it becomes a pivot. So where such rows are few,
/// these weights put them last in line.
Vector demotions(const std::vector<Index>& starts) {
  constexpr double kDemoted = 0x1p-30;
  const auto n = static_cast<Index>(starts.size()) - 1;
  const double longest = 100 + 10 * std::sqrt(static_cast<double>(n));
  Vector weights(n);
  for (Index i = 0; i < n; ++i) {
    const auto length = static_cast<double>(starts[i + 1] - starts[i]);
    weights[i] = length > longest ? kDemoted * inverse_binade(length) : 1;
  }
  return 10 * (weights.array() < 1).count() < n ? weights : Vector::Ones(n);
}

/// Improves x by its residual, and says whether that ends as small as rounding allows.
bool refine(const Sparse& a, const Solve& solve, const Vector& b, Vector& x) {
  constexpr int kMostTurns = 5;
  constexpr double kBackwardError = 1e-14;
  for (int turn = 0; turn < kMostTurns; ++turn) {
    const Vector residual = b - a * x;
    const Vector allowed = kBackwardError * x.cwiseAbs().maxCoeff() * (a.cwiseAbs() * Vector::Ones(x.size()));
    if ((residual.cwiseAbs().array() <= allowed.array()).all()) return true;
    x += solve(residual);
  }
  return false;
}

struct Cholesky : Eigen::SimplicialLLT<Sparse> {
  /// Of the factor, once the pattern has been analysed: even if there was then no room for it.
  Index bytes() const { return m_matrix.nonZeros() * Index{sizeof(double) + sizeof(Index)}; }
};

}  // namespace

struct Factors::Kept {
  std::vector<Index> starts;
  std::vector<Index> columns;
  Eigen::SparseLU<Sparse> lu;
  Cholesky cholesky;
};

Factors::Factors(Call& call) : call_(call) {}
Factors::~Factors() = default;

Solution Factors::solve(const LinearSystem& system) {
  const Entries matrix = system.matrix().without_zeros();
  const Index n = matrix.rows();
  std::vector<Index> starts = download<Index>(matrix.starts);
  std::vector<Index> columns = download<Index>(matrix.index);
  Sparse a = Eigen::Map<const Eigen::SparseMatrix<double, Eigen::RowMajor, Index>>(
      n, n, matrix.size(), starts.data(), columns.data(), download<double>(matrix.coef).data());
  const bool is_new = !kept_ || kept_->starts != starts || kept_->columns != columns;

  Vector rows = Vector::Ones(n);
  Vector cols = Vector::Ones(n);
  if (system.is_hessian) {
    const Vector diagonal = a.diagonal();
    if (diagonal.minCoeff() <= 0) return {Outcome::indefinite};
    cols = rows = diagonal.cwiseSqrt().unaryExpr(&inverse_binade);
    scale(a, rows, cols);
  } else {
    Index empty = 0;
    if (largest_in(a, false).minCoeff(&empty) == 0) {
      return {Outcome::singular, {}, fmt::format("no equation depends on unknown {}", empty)};
    }
    rows = largest_in(a, true).unaryExpr(&inverse_binade);
    scale(a, rows, cols);
    cols = largest_in(a, false).unaryExpr(&inverse_binade);
    scale(a, Vector::Ones(n), cols);
  }

  if (is_new) {
    kept_ = std::make_unique<Kept>();
    kept_->starts = std::move(starts);
    kept_->columns = std::move(columns);
  }
  std::vector<double> values = download<double>(system.b);
  Eigen::Map<Vector> result(values.data(), n);
  const Vector b = rows.cwiseProduct(result);
  // False if it fails, or is inaccurate for its weights.
  const auto solve_by = [&](auto& factors, const Vector& weights) {
    call_.poll();
    factors.factorize(Sparse(weights.asDiagonal() * a));
    call_.poll();
    const Solve solve = [&](const Vector& given) -> Vector {
      return factors.solve(Vector(weights.cwiseProduct(given)));
    };
    if (factors.info() != Eigen::Success || !is_regular(solve, n, matrix.coef.dtype)) return false;
    Vector x = solve(b);
    if (!weights.isOnes() && !refine(a, solve, b, x)) return false;
    result = cols.cwiseProduct(x);
    return true;
  };
  try {
    if (is_new) system.is_hessian ? kept_->cholesky.analyzePattern(a) : kept_->lu.analyzePattern(a);
    if (system.is_hessian) {
      if (kept_->cholesky.bytes() > host_memory_size()) throw std::bad_alloc();
      return solve_by(kept_->cholesky, Vector::Ones(n)) ? Solution{Outcome::solved, upload(system.b.place, values)}
                                                        : Solution{Outcome::indefinite};
    }
    constexpr Index kAffordableFill = 10000;  // A full factor of this order takes 0.8 GB.
    const Vector weights = demotions(kept_->starts);
    if (solve_by(kept_->lu, weights) ||
        (!weights.isOnes() && n <= kAffordableFill && solve_by(kept_->lu, Vector::Ones(n)))) {
      return {Outcome::solved, upload(system.b.place, values)};
    }
    return {Outcome::singular, {}, "its inverse would magnify rounding errors beyond the solution"};
  } catch (const std::bad_alloc&) {
    const Index bytes = std::exchange(kept_, nullptr)->cholesky.bytes();
    call_.fail<MemoryError>("the host has too little memory to factor a matrix of {} rows and {} entries{}.", n,
                            a.nonZeros(), bytes > 0 ? fmt::format(", whose factor needs {} bytes", bytes) : "");
  }
}

std::vector<double> dense_inverse(const std::vector<double>& matrix, Index order) {
  const Eigen::MatrixXd inverse = Eigen::Map<const Eigen::MatrixXd>(matrix.data(), order, order).inverse();
  return {inverse.data(), inverse.data() + inverse.size()};
}

}  // namespace hr::ad
