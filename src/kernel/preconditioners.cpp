#include "kernel/preconditioners.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "linalg/streamed.h"
#include "runtime/cpu/simd.h"

namespace hr::kernel {
namespace {

/// `kRoundingShare` of the trace, once `addend` is on the diagonal.
double rounding_of(const std::vector<double>& diagonal, double addend) {
  return kRoundingShare *
         std::accumulate(diagonal.begin(), diagonal.end(), addend * static_cast<double>(diagonal.size()));
}

}  // namespace

Index InverseOfP::bytes(const linalg::Dense& dense, Index m, Index targets, bool resident) {
  const Index vectors = m * (targets + 3) * size_of(DType::float64);
  return vectors + (resident ? m * m * size_of(DType::float64) + 2 * linalg::resident_cholesky_bytes(dense, m) : 0);
}

InverseOfP::InverseOfP(Call& call, linalg::Dense& dense, const CenterMatrix& kj, const Shard& shard, Index targets,
                       std::optional<Index> tile_allowance)
    : call_(call), dense_(dense), kj_(kj), shard_(shard), tile_allowance_(tile_allowance) {
  const Index m = kj.kmm.rows();
  // Sharing takes a factor's m^3 / 3 operations off each rank, and sends its 4 m^2 bytes to all. A GPU never gains.
  const bool gains = !tile_allowance && !call.device().device().is_gpu() &&
                     static_cast<double>(m) / 3 / call.device().flops_per_second() > 4 / Ranks::kBytesPerSecond;
  is_shared_ = shard.is_shared() && !shard.ranks->any(!gains) &&
               shard.ranks->are_same(text_of(linalg::blas_description(), simd_target(), call.host().threads()));
  square_ = new_square();
  scratch_ = call.device().allocate({m, targets});
}

Array InverseOfP::new_square() const {
  const Shape shape{kj_.kmm.rows(), kj_.kmm.rows()};
  return tile_allowance_ ? Array::empty(shape, DType::float64) : call_.device().allocate(shape);
}

InverseOfP::Diagonal InverseOfP::diagonal() const {
  Diagonal values(square_.rows());
  call_.copy(square_.diagonal(), ArrayView(values.data(), {square_.rows()}));
  if (is_shared_) shard_.ranks->sum(values);
  return values;
}

Index InverseOfP::factor(const ArrayView& lower, Diagonal diagonal, double addend,
                         std::unique_ptr<linalg::Cholesky>& out) {
  for (double& value : diagonal) value += addend;
  if (is_shared_ && !shard_.ranks->is_lead()) std::ranges::fill(diagonal, 0);
  call_.copy(ArrayView(diagonal.data(), {lower.rows()}), lower.diagonal());
  out.reset();
  out = tile_allowance_ ? linalg::streamed_cholesky(call_, dense_, lower, *tile_allowance_)
        : is_shared_    ? linalg::shared_cholesky(call_, *shard_.ranks, dense_, lower)
                        : linalg::resident_cholesky(dense_, lower);
  return static_cast<Index>(shard_.ranks->maximum_of(static_cast<double>(out->failing_minor())));
}

void InverseOfP::add_square(const ArrayView& a, double beta, const ArrayView& out) {
  linalg::square_streamed(call_, dense_, a, beta, out, tile_allowance_.value_or(0));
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

void InverseOfP::from_centers(const RowTerms& weights, double typical, std::span<const Index> rows, bool as_published) {
  const double floor = std::max(1e-3 * typical, 1e-100);
  const Index m = square_.rows();
  std::vector<double> inverses(m, typical / weights.weight_scale);
  inverse_weights_ = {};
  if (weights.weight && !rows.empty()) inverses = shard_.gather_values(call_, weights.weight, rows);
  for (double& value : inverses) value = static_cast<double>(m) / std::max(value * weights.weight_scale, floor);
  inverse_weights_ = call_.widened(ArrayView(inverses.data(), {m}));

  // Where Kmm is nil, H is penalty delta and P is shift^2 / m + penalty shift.
  const double ridge = kj_.penalty * static_cast<double>(m);
  const bool lowers = !as_published && kj_.delta > ridge;
  const double shift = lowers ? std::sqrt(ridge * kj_.delta) : kj_.delta;
  factor_with_shifts(std::max(shift, kRoundingShare * kj_.trace), [&](double extra) {
    call_.report("preconditioner", 0, 2);
    if (is_shared_) call_.host().assign_lower(square_.transposed(), just(0.0));
    write_kmm();
    const Diagonal plain = diagonal();
    Diagonal raised = plain;
    for (Index j = 0; j < m; ++j) raised[j] += kj_.penalty * inverses[j];
    if (const Index minor = factor(square_, raised, shift + extra, first_); minor != 0) return minor;
    call_.report("preconditioner", 1, 2);
    return factor(square_.transposed(), plain, shift + extra, second_);
  });
  call_.report("preconditioner", 2, 2);
}

void InverseOfP::write_kmm(double factor) {
  Executor& holder = call_.at(square_);
  const auto [first, count] = (is_shared_ ? *shard_.ranks : Ranks::alone()).share_of(square_.rows());
  const ArrayView own = square_.slice_rows(first, count);
  if (is_shared_ || factor == 0) holder.assign_lower(square_, just(0.0));
  if (factor == 0) return;
  (is_shared_ ? kj_.own_rows : kj_.kmm).matrix(own);
  if (factor != 1) holder.assign(own, multiply_add(factor, own));
}

void InverseOfP::collect(const ArrayView& lower, bool counts) {
  if (!is_shared_) return shard_.sum_triangle(call_, lower, counts);
  if (!counts) call_.host().assign_lower(lower, just(0.0));
}

void InverseOfP::from_sketch(const Sketch& sketch, Index block_rows) {
  Executor& holder = call_.at(square_);
  inverse_weights_ = {};
  const auto write = [&] {
    write_kmm(is_shared_ || shard_.ranks->is_lead() ? kj_.penalty : 0);
    sketch.stream(square_.rows(), block_rows, [&](const ArrayView& b) { add_square(b, 1, square_); });
    collect(square_, true);
  };
  write();
  // The upper triangle keeps P for another attempt. Ranks would all spend the time of that, and seldom need it.
  if (!is_shared_) holder.mirror(square_);
  const Diagonal plain = diagonal();
  const double rounding = rounding_of(plain, kj_.penalty * kj_.delta);
  factor_with_shifts(rounding, [&](double extra) {
    if (extra != 0) is_shared_ ? write() : holder.mirror(square_.transposed());
    return factor(square_, plain, kj_.penalty * kj_.delta + rounding + extra, first_);
  });
}

void InverseOfP::from_whitened_sketch(const Sketch& sketch, Index block_rows, bool keeps) {
  const Index m = square_.rows();
  inverse_weights_ = {};
  const Array whitened = call_.device().allocate({block_rows, m});
  factor_with_shifts(std::max(kj_.delta, kRoundingShare * kj_.trace), [&](double extra) {
    write_kmm();
    if (const Index minor = factor(square_, diagonal(), kj_.delta + extra, first_); minor != 0) return minor;
    double earlier = 0;
    sketch.stream(m, block_rows, [&](const ArrayView& b) {
      const ArrayView f = whitened.slice_rows(0, b.cols()).transposed();
      first_->forward_alone(b, f);
      add_square(f, std::exchange(earlier, 1), square_.transposed());
    });
    collect(square_.transposed(), earlier != 0);
    kept_ = {};
    if (keeps) call_.copy(square_, kept_ = new_square());
    return factor_whitened();
  });
}

Index InverseOfP::factor_whitened() {
  const Diagonal plain = diagonal();
  return factor(square_.transposed(), plain, kj_.penalty + rounding_of(plain, kj_.penalty), second_);
}

bool InverseOfP::from_kept_sketch() {
  if (!kept_) return false;
  call_.copy(kept_, square_);
  return factor_whitened() == 0;
}

// A solve magnifies rounding, so all take the lead's.
void InverseOfP::apply(const ArrayView& g, const ArrayView& out) const {
  if (is_shared_ || shard_.ranks->is_lead()) solve(g, out);
  shard_.ranks->agree(call_, out);
}

void InverseOfP::solve(const ArrayView& g, const ArrayView& out) const {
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
