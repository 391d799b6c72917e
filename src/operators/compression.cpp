#include "operators/compression.h"

#include <numeric>

#include "linalg/low_rank.h"

namespace hr::operators {
namespace {

Index least_rank(const linalg::LowRank& found, double tolerance) {
  const double allowed = tolerance * tolerance * std::reduce(found.row_squares.begin(), found.row_squares.end());
  double lost = std::reduce(found.residual_squares.begin(), found.residual_squares.end());
  Index rank = std::ssize(found.singular_values);
  while (rank > 1 && (lost += std::pow(found.singular_values[rank - 1], 2)) <= allowed) --rank;
  return rank;
}

}  // namespace

Compressed compress(Bench& bench, const ArrayView& outputs, Index count, const Compression& compression,
                    const linalg::Allocator& allocate, Index spare) {
  const ArrayView y = outputs.slice_rows(0, count);
  const double unit = unit_of(bench, y);
  bench.device.assign(y, multiply_add(y, unit));
  const linalg::LowRank found = linalg::decompose(bench.call, *bench.dense, y, {.frobenius = compression.tolerance});
  const Index rank = std::min(compression.rank.value_or(least_rank(found, compression.tolerance)), found.basis.rows());
  if (rank == 0) return {};
  Compressed compressed{linalg::make_panel(bench.device, allocate, count, rank, spare),
                        allocate({rank, y.cols()}, DType::float64)};
  bench.device.assign(compressed.outputs.slice_rows(0, count),
                      multiply_add(found.coordinates.slice_rows(0, rank).transposed(), 1 / unit));
  bench.device.copy(found.basis.slice_rows(0, rank), compressed.basis);
  return compressed;
}

// Predictions are linear in the outputs, so those of a compressed model are the exact ones projected on its basis.
std::pair<Compression, double> choose_compression(Bench& bench, const Training& training, const Validation& validation,
                                                  const Candidate& winner) {
  const std::optional<double> given = training.options.output_tol;
  if (given == 0.0) return {{}, winner.validation_error};
  Array predictions;
  validation_error(bench, training, validation, winner, false, &predictions);
  const auto basis_for = [&](double tolerance) {
    const Array copy = bench.panel(training.inputs.count(), training.outputs.cols());
    bench.device.copy(training.outputs, copy);
    return compress(bench, copy, training.inputs.count(), {tolerance}, bench.working, 0).basis;
  };
  const auto error_with = [&](const ArrayView& basis) {
    if (!basis) return winner.validation_error;
    return validation.truth.error(bench, bench.product(bench.product(predictions, basis.transposed()), basis));
  };
  const double target = (1 - 1e-6) * training.options.target_error.value_or(HUGE_VAL);
  if (given) {
    const double error = error_with(basis_for(*given));
    if (error < target) return {{*given}, error};
    bench.call.fail<NumericalError>(
        R"(output_tol, {:.3g}, raises the validation error to {:.3g}, past target_error. Lower it, or use "auto".)",
        *given, error);
  }

  constexpr double kLeastTolerance = 1e-14;
  const double allowed = std::min(1.01 * winner.validation_error, target);
  double tolerance = std::clamp(winner.validation_error, 300 * kLeastTolerance, 0.3);
  while ((tolerance /= 30) > kLeastTolerance) {
    const Array basis = basis_for(tolerance);
    if (!basis) break;
    Index rank = basis.rows();
    if (error_with(basis) >= allowed) continue;
    for (Index too_few = 0; rank - too_few > 1;) {
      const Index middle = (rank + too_few) / 2;
      (error_with(basis.slice_rows(0, middle)) < allowed ? rank : too_few) = middle;
    }
    return {{tolerance, rank}, error_with(basis.slice_rows(0, rank))};
  }
  return {{}, winner.validation_error};
}

}  // namespace hr::operators
