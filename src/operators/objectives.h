// What a search makes small: the error on validation runs, and the restricted likelihood.
#pragma once

#include "operators/system.h"

namespace hr::operators {

/// The outputs of `inputs`' runs, in their order and over their amplitudes, as a panel with spare rows for B.
Array load_outputs(Bench& bench, const Inputs& inputs, const Table& y, const linalg::Allocator& allocate,
                   Index spare = 0);

/// True outputs on the device, and the mean relative error against them.
class Truth {
 public:
  /// Of some rows of `y`, whose runs have, or are flattened from, the given shape.
  Truth(Bench& bench, const Table& y, std::span<const int> rows, const Shape& shape);

  double error(Bench& bench, const ArrayView& found) const;
  /// The same, which leaves the error's gradient in the place of `found`.
  double error_and_gradient(Bench& bench, const ArrayView& found) const;
  /// In Frobenius norm.
  double relative_difference(Bench& bench, const ArrayView& found) const;

 private:
  /// For each run and time, times `unit_`.
  struct Norms {
    double miss = 0;
    double size = 0;
  };
  std::vector<Norms> norms(Bench& bench, const ArrayView& found) const;
  double mean_of(const std::vector<Norms>& norms) const;

  Array values_;
  Slicing slicing_;
  double unit_;
};

struct Training {
  const OperatorOptions& options;
  const Inputs& inputs;
  ArrayView outputs;  ///< A panel.

  /// For a search, whose result must not depend on the ordering that the user chose. `columns` is the width of the
  /// panels that will be solved for.
  System system(Bench& bench, const Parameters& parameters, Index columns) const;
};

struct Validation {
  /// Of some rows, which are checked as queries.
  Validation(Bench& bench, const Inputs& inputs, const Table& x, const Table& y, std::span<const int> rows,
             const Shape& shape);

  Array x;
  Truth truth;
};

struct Score {
  double value = 0;
  Slopes slopes;
  double density = 0;
};

/// `predictions`, if it is given, gets those of the validation runs.
Score validation_error(Bench& bench, const Training& training, const Validation& validation,
                       const Parameters& parameters, bool with_slopes, Array* predictions = nullptr);

class Likelihood {
 public:
  Likelihood(Bench& bench, const Training& training, Mean mean);

  /// False if the mean explains the outputs to rounding.
  bool exists() const { return static_cast<bool>(z_); }
  Score operator()(Bench& bench, const Parameters& parameters, double density_penalty) const;

 private:
  const Training& training_;
  Array z_;
};

}  // namespace hr::operators
