#include "ad/solve/direct.h"

#include <Eigen/LU>
#include <Eigen/SparseCholesky>
#include <Eigen/SparseLU>
#include <algorithm>
#include <limits>

namespace hr::ad {
namespace {

using Sparse = Eigen::SparseMatrix<double>;
using Vector = Eigen::VectorXd;

void scale(Sparse& a, const Vector& rows, const Vector& cols) {
  for (int j = 0; j < a.outerSize(); ++j) {
    for (Sparse::InnerIterator entry(a, j); entry; ++entry)
      entry.valueRef() = entry.value() * rows[entry.row()] * cols[j];
  }
}

/// The largest size in each row, or each column.
Vector largest_in(const Sparse& a, bool rows) {
  Vector largest = Vector::Zero(a.rows());
  for (int j = 0; j < a.outerSize(); ++j) {
    for (Sparse::InnerIterator entry(a, j); entry; ++entry) {
      double& own = largest[rows ? entry.row() : j];
      own = std::max(own, std::abs(entry.value()));
    }
  }
  return largest;
}

/// Rounding seldom leaves a singular matrix an exact zero for a pivot. But two steps of inverse iteration find how much
/// the inverse of an equilibrated matrix can magnify.
template <class Factorization>
bool is_regular(const Factorization& factors, Index order, DType dtype) {
  // Entries in float32 were rounded more, but the condition of a fine grid is no sign of that.
  const auto grid = static_cast<double>(4 * order * order);
  const double most = std::min(0.25 / epsilon_of(DType::float64), std::max(0.25 / epsilon_of(dtype), grid));
  const std::vector<double> probe = probe_vector(order);
  Vector x = Eigen::Map<const Vector>(probe.data(), order);
  for (int turn = 0; turn < 2; ++turn) {
    x = factors.solve(Vector(x / x.cwiseAbs().maxCoeff()));
    if (!x.allFinite() || x.cwiseAbs().maxCoeff() > most) return false;
  }
  return true;
}

}  // namespace

struct Factors::Kept {
  std::vector<std::int32_t> starts;
  std::vector<std::int32_t> columns;
  Eigen::SparseLU<Sparse> lu;
  Eigen::SimplicialLLT<Sparse> cholesky;
};

Factors::Factors(Call& call) : call_(call) {}
Factors::~Factors() = default;

Solution Factors::solve(const LinearSystem& system) {
  const Index n = system.matrix.rows();
  if (system.matrix.size() > std::numeric_limits<int>::max() / 4) {
    call_.fail<MemoryError>("the matrix has {} entries, too many to factor; pass a solver of your own.",
                            system.matrix.size());
  }
  std::vector<std::int32_t> starts = download<std::int32_t>(system.matrix.starts);
  std::vector<std::int32_t> columns = download<std::int32_t>(system.matrix.index);
  Sparse a = Eigen::Map<const Eigen::SparseMatrix<double, Eigen::RowMajor>>(
      n, n, system.matrix.size(), starts.data(), columns.data(), download<double>(system.matrix.coef).data());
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
  const auto solve_by = [&](auto& factors) -> Solution {
    if (is_new) factors.analyzePattern(a);
    call_.poll();
    factors.factorize(a);
    call_.poll();
    if (factors.info() != Eigen::Success || !is_regular(factors, n, system.matrix.coef.dtype)) {
      return {system.is_hessian ? Outcome::indefinite : Outcome::singular,
              {},
              "its inverse would magnify rounding errors beyond the solution"};
    }
    std::vector<double> values = download<double>(system.b);
    Eigen::Map<Vector> x(values.data(), n);
    const Vector solved = factors.solve(Vector(rows.cwiseProduct(x)));
    x = cols.cwiseProduct(solved);
    return {Outcome::solved, upload(system.b.place, values)};
  };
  try {
    if (system.is_hessian) return solve_by(kept_->cholesky);
    Solution solution = solve_by(kept_->lu);
    if (kept_->lu.lastErrorMessage().starts_with("UNABLE")) throw std::bad_alloc();
    return solution;
  } catch (const std::bad_alloc&) {
    call_.fail<MemoryError>("the host has too little memory to factor a matrix of {} rows and {} entries.", n,
                            a.nonZeros());
  }
}

std::vector<double> dense_inverse(const std::vector<double>& matrix, Index order) {
  const Eigen::MatrixXd inverse = Eigen::Map<const Eigen::MatrixXd>(matrix.data(), order, order).inverse();
  return {inverse.data(), inverse.data() + inverse.size()};
}

}  // namespace hr::ad
