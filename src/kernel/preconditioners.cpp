#include "kernel/preconditioners.h"

#include <algorithm>
#include <utility>

namespace hr::kernel {

Index InverseOfP::bytes(const linalg::Dense& dense, Index m, Index targets) {
  return (m * (m + targets + 4) + 1) * size_of(DType::float64) + 2 * linalg::Cholesky::bytes(dense, m);
}

InverseOfP::InverseOfP(Call& call, linalg::Dense& dense, const CenterMatrix& kj, Index targets)
    : call_(call), dense_(dense), kj_(kj) {
  const Index m = kj.kmm.rows();
  square_ = call.device().allocate({m, m});
  diagonal_ = call.device().allocate({m});
  scratch_ = call.device().allocate({m, targets});
}

void InverseOfP::factor_with_shifts(double unit, const std::function<Index(double)>& attempt) {
  constexpr int kRaises = 4;
  shift_ = 0;
  for (int raises = 0;; ++raises) {
    first_.reset();
    second_.reset();
    const Index minor = attempt(shift_);
    if (minor == 0) return;
    call_.check_watched();
    if (raises == kRaises) {
      call_.fail<NumericalError>(
          "the preconditioner is not positive definite: its leading minor of order {} fails. Use a positive definite "
          "kernel (the sigmoid is not one), or raise jitter.",
          minor);
    }
    shift_ = 10 * (shift_ + unit) - unit;
  }
}

void InverseOfP::from_centers(const TrainingSet& data, const Centers& centers, bool as_published) {
  constexpr double kLeastWeight = 1e-3;
  Executor& device = call_.device();
  const Index m = square_.rows();
  std::vector<double> weights(m, 1 / data.weight_scale());
  if (data.weight() && !centers.rows.empty()) call_.take(data.weight(), centers.rows, ArrayView(weights.data(), {m}));
  for (double& weight : weights) weight = static_cast<double>(m) / std::max(weight * data.weight_scale(), kLeastWeight);
  inverse_weights_ = call_.widened(ArrayView(weights.data(), {m}));

  // Where Kmm is nil, H is penalty delta and P is shift^2 / m + penalty shift.
  const double ridge = kj_.penalty * static_cast<double>(m);
  const bool lowers = !as_published && kj_.delta > ridge;
  const double shift = lowers ? std::sqrt(ridge * kj_.delta) : kj_.delta;
  factor_with_shifts(std::max(shift, kRoundingShare * kj_.trace), [&](double extra) {
    call_.report("preconditioner", 0, 2);
    kj_.kmm.matrix(square_);
    device.assign(diagonal_, multiply_add(1.0, square_.diagonal(), shift + extra));
    device.assign(square_.diagonal(), multiply_add(kj_.penalty, inverse_weights_, diagonal_));
    if (const Index minor = first_.emplace(dense_, square_).failing_minor(); minor != 0) return minor;
    call_.report("preconditioner", 1, 2);
    device.copy(diagonal_, square_.diagonal());
    return second_.emplace(dense_, square_.transposed()).failing_minor();
  });
  call_.report("preconditioner", 2, 2);
}

double InverseOfP::lift_diagonal(double addend) {
  Executor& device = call_.device();
  const Array ones = device.allocate(diagonal_.shape);
  device.assign(ones, just(1.0));
  device.assign(diagonal_, multiply_add(1.0, square_.diagonal(), addend));
  const double share = kRoundingShare * dense_.column_dots(diagonal_, ones).front();
  device.assign(diagonal_, multiply_add(1.0, diagonal_, share));
  return share;
}

void InverseOfP::from_sketch(const Sketch& sketch, Index block_rows) {
  Executor& device = call_.device();
  inverse_weights_ = {};
  kj_.kmm.matrix(square_);
  device.assign(square_, multiply_add(kj_.penalty, square_));
  sketch.stream(square_.rows(), block_rows, [&](const ArrayView& b) { dense_.square(1, b, 1, square_); });
  device.mirror(square_);  // The upper triangle keeps P for another attempt.
  factor_with_shifts(lift_diagonal(kj_.penalty * kj_.delta), [&](double extra) {
    if (extra != 0) device.mirror(square_.transposed());
    device.assign(square_.diagonal(), multiply_add(1.0, diagonal_, extra));
    return first_.emplace(dense_, square_).failing_minor();
  });
}

void InverseOfP::from_whitened_sketch(const Sketch& sketch, Index block_rows) {
  Executor& device = call_.device();
  const Index m = square_.rows();
  inverse_weights_ = {};
  const Array whitened = device.allocate({block_rows, m});
  factor_with_shifts(std::max(kj_.delta, kRoundingShare * kj_.trace), [&](double extra) {
    kj_.kmm.matrix(square_);
    device.assign(square_.diagonal(), multiply_add(1.0, square_.diagonal(), kj_.delta + extra));
    if (const Index minor = first_.emplace(dense_, square_).failing_minor(); minor != 0) return minor;
    double kept = 0;
    sketch.stream(m, block_rows, [&](const ArrayView& b) {
      const ArrayView f = whitened.slice_rows(0, b.cols()).transposed();
      first_->forward(b, f);
      dense_.square(1, f, std::exchange(kept, 1), square_.transposed());
    });
    lift_diagonal(kj_.penalty);
    device.copy(diagonal_, square_.diagonal());
    return second_.emplace(dense_, square_.transposed()).failing_minor();
  });
}

void InverseOfP::apply(const ArrayView& g, const ArrayView& out) const {
  call_.device().copy(g, out);
  if (!second_) {
    first_->solve(out, scratch_);
  } else if (inverse_weights_) {
    first_->solve(out, scratch_);
    call_.device().assign(out, multiply_add(inverse_weights_, out));
    second_->solve(out, scratch_);
  } else {
    first_->forward(out, scratch_);
    second_->solve(scratch_, out);
    first_->backward(scratch_, out);
  }
}

}  // namespace hr::kernel
