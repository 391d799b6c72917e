// A Gram matrix resolves only the directions within a few orders of magnitude of the strongest. So each one here is
// used for those alone, and the rest are found from the next, which is formed without them.
#include "linalg/low_rank.h"

#include <algorithm>
#include <numeric>

#include "headrace/eigh.h"
#include "runtime/random.h"

namespace hr::linalg {
namespace {

constexpr Index kFirstBlock = 16;
constexpr Index kLargestBlock = 512;

double root_of_sum(const std::vector<double>& squares) {
  return std::sqrt(std::reduce(squares.begin(), squares.end()));
}

Index extension_bytes(Index rows, Index cols, Index rank, Index count) {
  const Index order = rank + count;
  return 8 * ((order + 2 * count) * (rows + cols) + 2 * order * order);
}

class RangeFinder {
 public:
  RangeFinder(Call& call, Dense& dense, const ArrayView& matrix)
      : call_(call), dense_(dense), device_(dense.device()), residual_(matrix) {
    found_.coordinates = device_.allocate({0, matrix.rows()});
    found_.basis = device_.allocate({0, matrix.cols()});
    found_.row_squares = found_.residual_squares = squares_of(matrix);
  }

  LowRank run(RankTolerance tolerance) && {
    const Index full = std::min(residual_.rows(), residual_.cols());
    const double slack = tolerance.frobenius * root_of_sum(found_.row_squares) / 2;
    double negligible = 0;
    for (Index block = kFirstBlock; rank() < full; block = std::min(2 * block, kLargestBlock)) {
      if (root_of_sum(found_.residual_squares) <= std::max(slack, negligible)) break;
      call_.poll();
      const std::vector<double> gains = extend(std::min(block, full - rank()));
      if (gains.empty()) break;
      negligible = std::max(negligible, tolerance.spectral * std::sqrt(std::ranges::max(gains)) / 8);
      // Noise in many directions has a large norm, but a block that finds so little has passed over no strong one.
      if (root_of_sum(gains) <= negligible) break;
    }
    rotate();
    return std::move(found_);
  }

 private:
  Index rank() const { return found_.basis.rows(); }

  std::vector<double> squares_of(const ArrayView& rows) {
    return dense_.column_dots(rows.transposed(), rows.transposed());
  }

  /// Of the rows' Gram matrix, on the host and descending.
  Eigh spectrum_of(const ArrayView& rows) {
    constexpr Index kLargestOnHost = 128;
    const Index order = rows.rows();
    const Array gram = device_.allocate({order, order});
    dense_.multiply(1, rows, rows.transposed(), 0, gram);
    const Array on_host = Array::empty(gram.shape, DType::float64);
    call_.copy(gram, on_host);
    const bool is_small = order <= kLargestOnHost;
    const Context context{.devices = {is_small ? Device::cpu() : device_.device()},
                          .memory = is_small ? std::nullopt : std::optional(device_.available()),
                          .threads = 1,
                          .stream = call_.context().stream,
                          .canceled = call_.context().canceled};
    return eigh(on_host, {.sort = Sort::descending}, context);
  }

  /// How many of the leading values are above a share of the first.
  static Index resolved(const Eigh& spectrum, double share) {
    const std::span values(spectrum.w.as<double>(), spectrum.w.size());
    return std::ranges::count_if(values, [&](double value) { return value > 0 && value > share * values[0]; });
  }

  /// The combinations of `rows` that the columns of a host matrix name.
  Array combined(const ArrayView& columns, const ArrayView& rows) {
    const Array on_device = call_.widened(columns);
    Array result = device_.allocate({columns.cols(), rows.cols()});
    dense_.multiply(1, on_device.transposed(), rows, 0, result);
    return result;
  }

  /// Orthonormal rows that span the strong directions of `rows` outside the basis.
  Array orthonormalized(const ArrayView& rows) {
    if (rank() > 0) {
      const Array overlap = device_.allocate({rows.rows(), rank()});
      dense_.multiply(1, rows, found_.basis.transposed(), 0, overlap);
      dense_.multiply(-1, overlap, found_.basis, 1, rows);
    }
    const Eigh spectrum = spectrum_of(rows);
    const ArrayView strong = spectrum.v.slice_cols(0, resolved(spectrum, 1e-12));
    if (strong.size() == 0) return {};
    const Grid vectors(strong);
    for (Index i = 0; i < strong.rows(); ++i) {
      for (Index j = 0; j < strong.cols(); ++j)
        vectors.set(i, j, vectors(i, j) / std::sqrt(spectrum.w.as<double>()[j]));
    }
    return combined(strong, rows);
  }

  Array sample(Index count) {
    const Array mixture = Array::empty({residual_.rows(), count}, DType::float64);
    for (Index i = 0; i < mixture.size(); ++i) {
      mixture.as<double>()[i] = static_cast<double>(random_bits(rank(), i) >> 11U) * 0x1p-52 - 1;
    }
    return combined(mixture, residual_);
  }

  void append(Array& stack, const ArrayView& rows) {
    Array taller = device_.allocate({stack.rows() + rows.rows(), rows.cols()});
    device_.copy(stack, taller.slice_rows(0, stack.rows()));
    device_.copy(rows, taller.slice_rows(stack.rows(), rows.rows()));
    stack = std::move(taller);
  }

  /// Moves up to `count` more directions out of the residual, and returns the square of what each took.
  std::vector<double> extend(Index count) {
    call_.require_memory(extension_bytes(residual_.rows(), residual_.cols(), rank(), count));
    Array basis = orthonormalized(sample(count));
    if (basis) basis = orthonormalized(basis);
    if (!basis) return {};
    const Array coordinates = device_.allocate({basis.rows(), residual_.rows()});
    dense_.multiply(1, residual_, basis.transposed(), 0, coordinates.transposed());
    dense_.multiply(-1, coordinates.transposed(), basis, 1, residual_);
    append(found_.basis, basis);
    append(found_.coordinates, coordinates);
    found_.residual_squares = squares_of(residual_);
    return squares_of(coordinates);
  }

  /// Turns the basis into singular vectors.
  void rotate() {
    std::vector<double>& values = found_.singular_values;
    while (std::ssize(values) < rank()) {
      const Index first = std::ssize(values);
      const Eigh spectrum = spectrum_of(found_.coordinates.slice_rows(first, rank()));
      for (const ArrayView& stack : {found_.coordinates, found_.basis}) {
        const ArrayView rest = stack.slice_rows(first, rank());
        device_.copy(combined(spectrum.v, rest), rest);
      }
      const Index count = resolved(spectrum, 1e-6);
      for (Index k = 0; k < count; ++k) values.push_back(std::sqrt(spectrum.w.as<double>()[k]));
      if (count == 0) values.resize(rank());
    }
  }

  Call& call_;
  Dense& dense_;
  Executor& device_;
  ArrayView residual_;
  LowRank found_;
};

}  // namespace

Index least_decomposition_bytes(Index rows, Index cols) {
  return extension_bytes(rows, cols, 0, std::min({kFirstBlock, rows, cols}));
}

LowRank decompose(Call& call, Dense& dense, const ArrayView& matrix, RankTolerance tolerance) {
  return RangeFinder(call, dense, matrix).run(tolerance);
}

}  // namespace hr::linalg
