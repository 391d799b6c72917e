#include "kernel/exact_objective.h"

#include <cmath>
#include <numeric>

#include "kernel/pairs.h"
#include "linalg/cholesky.h"
#include "runtime/host_memory.h"
#include "runtime/plan.h"
#include "runtime/random.h"

namespace hr::kernel {
namespace {

using linalg::Triangle;
constexpr Index kNumber = size_of(DType::float64);

}  // namespace

std::vector<bool> draw_rows(Index rows, Index count, std::uint64_t seed) {
  std::vector<bool> drawn(rows);
  for (Index i = 0; i < rows; ++i) {
    drawn[i] = random_below(~seed, i, rows - i) < count;
    count -= drawn[i] ? 1 : 0;
  }
  return drawn;
}

/// Some rows, on the device.
struct ExactObjective::Slice {
  Index first = 0;
  Array f, y;
  Array trains;  ///< One for a row that is fitted, zero for one held out.
  Array e, g;    ///< e is zero in rows held out.
  Array q, fb;   ///< For `loocv` only; fb is F B.
};

ExactObjective::ExactObjective(Call& call, const TrainingSet& data, const Kernel& kernel, const Plan& plan)
    : call_(call),
      device_(call.device()),
      data_(data),
      objective_(plan.options.objective),
      jitter_(plan.jitter),
      m_(plan.centers.rows),
      t_(data.targets()),
      dense_(linalg::make_dense(call, device_)) {
  const Rows& x = data.x();
  const Index n = x.rows();
  const Index d = x.cols();
  if (objective_ == Objective::holdout) {
    held_rows_ = std::llround(plan.options.holdout * static_cast<double>(n));
    if (held_rows_ == 0 || held_rows_ == n) {
      call.fail("holdout is {}, which sets aside {} of {} rows; some must be on each side.", plan.options.holdout,
                held_rows_, n);
    }
    held_ = draw_rows(n, held_rows_, plan.seed);
  }

  const Outline& centers = plan.centers;
  const Gram::Plan exact{.precision = DType::float64};
  const Index for_gram =
      std::max(Gram(call, *dense_, kernel, x, centers, exact).least_bytes(),
               Gram(call, *dense_, kernel, Rows::stand_in(centers, d), centers, exact).least_bytes());
  const Index wide = PullBack::padded(m_);
  const Index fixed = dense_->workspace_bytes() + (5 * m_ * wide + 6 * m_ * (t_ + 1)) * kNumber + for_gram +
                      PullBack::bytes(device_, centers, d) + dense_rows_bytes(centers, d);
  const auto needs = [&](Index rows) {
    return fixed + dense_rows_bytes(x.outline(rows), d) + rows * (3 * wide + 6 * t_ + 5) * kNumber;
  };
  call.require_memory(std::max(needs(1), plan.least_bytes), ", or use fewer centers");
  const Index room = device_.available();
  const Index for_slices = room - (room - needs(1)) / 4;
  constexpr double kSliceSeconds = 0.2;  // Larger ones gain nothing, and would delay the answer to Ctrl-C.
  const auto useful =
      static_cast<Index>(kSliceSeconds * device_.flops_per_second() / static_cast<double>(m_ * (m_ + 40 * d)));
  slice_rows_ = largest_that_fits(1, std::min(n, useful), [&](Index rows) { return needs(rows) <= for_slices; });
  keeps_f_ = needs(slice_rows_) + n * m_ * kNumber <= for_slices;
  gram_allowance_ = for_gram + room - for_slices;
}

bool ExactObjective::scores_residuals() const {
  return objective_ == Objective::loocv || objective_ == Objective::gcv || objective_ == Objective::holdout;
}

double ExactObjective::trace(const ArrayView& square) const {
  std::vector<double> diagonal(m_);
  call_.copy(square.diagonal(), ArrayView(diagonal.data(), {m_}));
  return std::accumulate(diagonal.begin(), diagonal.end(), 0.0);
}

double ExactObjective::inner(const ArrayView& a, const ArrayView& b) const {
  const std::vector<double> dots = dense_->column_dots(a, b);
  return std::accumulate(dots.begin(), dots.end(), 0.0);
}

void ExactObjective::evaluate_kernel(const Setting& setting, const Rows& x, const ArrayView& out) {
  Gram gram(call_, *dense_, setting.kernel, x, setting.centers.outline(), {.precision = DType::float64});
  gram.load(setting.centers, gram_allowance_);
  gram.matrix(out);
}

void ExactObjective::factor_centers(const Setting& setting) {
  evaluate_kernel(setting, setting.centers, l_);
  call_.check_watched();
  device_.assign(l_.diagonal(), multiply_add(1.0, l_.diagonal(), jitter_ * std::abs(trace(l_))));
  if (const Index minor = linalg::factor_in_place(*dense_, l_); minor != 0) {
    call_.fail<NumericalError>(
        "the centers' kernel matrix is not positive definite: its leading minor of order {} "
        "fails. Use a positive definite kernel (the sigmoid is not one), or raise jitter.",
        minor);
  }
}

void ExactObjective::over_slices(const Setting& setting, const std::function<void(Slice&)>& task) {
  for (Index first = 0; first < data_.rows(); first += slice_rows_) {
    call_.poll();
    const Index rows = std::min(slice_rows_, data_.rows() - first);
    Slice slice{.first = first, .f = f_ ? Array(f_.slice_rows(first, rows), nullptr) : device_.allocate({rows, m_})};
    if (!f_ || !accumulated_) {
      evaluate_kernel(setting, data_.x().slice(first, rows), slice.f);
      dense_->divide(l_.transposed(), Triangle::upper, slice.f);
    }
    slice.y = device_.allocate({rows, t_});
    data_.center(device_, call_.widened(data_.y().slice_rows(first, rows)), slice.y);
    std::vector<double> trains(rows, 1.0);
    for (Index i = 0; i < rows && !held_.empty(); ++i) trains[i] = held_[first + i] ? 0 : 1;
    slice.trains = call_.widened(ArrayView(trains.data(), {rows}));
    task(slice);
  }
}

void ExactObjective::accumulate(const Setting& setting) {
  if (!l_) {
    for (Array* square : {&l_, &a_, &b_, &u_}) *square = device_.allocate({m_, m_});
    s_ = device_.allocate({m_, PullBack::padded(m_)});
    for (Array* vectors : {&c_, &beta_, &gamma_}) *vectors = device_.allocate({m_, t_});
    if (keeps_f_) f_ = device_.allocate({data_.rows(), m_});
  }
  accumulated_ = false;
  factor_centers(setting);
  for (const Array& sums : {a_, c_}) device_.assign(sums, just(0.0));
  y_squares_ = 0;
  over_slices(setting, [&](Slice& slice) {
    Array f = slice.f;
    if (!held_.empty()) {
      f = device_.allocate(f.shape);
      device_.assign(f, multiply_add(slice.trains, slice.f));
    }
    dense_->square(1, f.transposed(), 1, a_);
    dense_->multiply(1, f.transposed(), slice.y, 1, c_);
    y_squares_ += inner(slice.y, slice.y);
  });
  call_.check_watched();
  device_.mirror(a_);
  if (objective_ == Objective::nystrom_creg || objective_ == Objective::sgpr) {
    kernel_trace_ = trace_of(call_, setting.kernel, data_.x());
  }
  accumulated_ = true;
}

double ExactObjective::solve(double v) {
  device_.copy(a_, u_);
  device_.assign(u_.diagonal(), multiply_add(1.0, u_.diagonal(), v));
  if (const Index minor = linalg::factor_in_place(*dense_, u_); minor != 0) {
    call_.fail<NumericalError>("the penalty is lost in rounding: the leading minor of order {} fails. Raise it.",
                               minor);
  }
  device_.assign(b_, just(0.0));
  device_.assign(b_.diagonal(), just(1.0));
  device_.copy(c_, beta_);
  for (const ArrayView& rows : {ArrayView(b_), beta_.transposed()}) {
    dense_->divide(u_.transposed(), Triangle::upper, rows);
    dense_->divide(u_, Triangle::lower, rows);
  }
  std::vector<double> diagonal(m_);
  call_.copy(u_.diagonal(), ArrayView(diagonal.data(), {m_}));
  double log_determinant = 0;
  for (const double pivot : diagonal) log_determinant += 2 * std::log(pivot);
  return log_determinant;
}

// The scored sum is that of weight_i |e_i|^2, and the objective `factor` times it.
double ExactObjective::score(Slice& slice, double factor) {
  const Index rows = slice.f.rows();
  slice.e = device_.allocate({rows, t_});
  slice.g = device_.allocate({rows, t_});
  device_.copy(slice.y, slice.e);
  dense_->multiply(-1, slice.f, beta_, 1, slice.e);
  const std::vector<double> squares = dense_->column_dots(slice.e.transposed(), slice.e.transposed());
  std::vector<double> weights(rows, 1 / static_cast<double>(t_ * (held_.empty() ? data_.rows() : held_rows_)));
  for (Index i = 0; i < rows && !held_.empty(); ++i) weights[i] *= held_[slice.first + i] ? 1 : 0;
  if (objective_ == Objective::loocv) {
    slice.fb = device_.allocate(slice.f.shape);
    dense_->multiply(1, slice.f, b_, 0, slice.fb);
    std::vector<double> q = dense_->column_dots(slice.fb.transposed(), slice.f.transposed());
    for (Index i = 0; i < rows; ++i) {
      const double rest = 1 - q[i];  // One less the leverage.
      weights[i] /= rest * rest;
      q[i] = 2 * weights[i] * squares[i] / rest;
    }
    slice.q = call_.widened(ArrayView(q.data(), {rows}));
  }
  const double sum = std::inner_product(weights.begin(), weights.end(), squares.begin(), 0.0);
  for (double& weight : weights) weight *= -2 * factor;
  device_.assign(slice.g, multiply_add(call_.widened(ArrayView(weights.data(), {rows})), slice.e));
  device_.assign(slice.e, multiply_add(slice.trains, slice.e));
  return sum;
}

// Under `loocv` it leaves C = F' diag(q) F in `u_`.
double ExactObjective::sum_residuals(const Setting& setting, double factor) {
  const Array by_values = device_.zeros({m_, t_});
  double sum = 0;
  device_.assign(u_, just(0.0));
  over_slices(setting, [&](Slice& slice) {
    sum += score(slice, factor);
    dense_->multiply(1, slice.f.transposed(), slice.g, 1, by_values);
    if (!slice.q) return;
    device_.assign(slice.fb, multiply_add(slice.q, slice.f));
    dense_->multiply(1, slice.f.transposed(), slice.fb, 1, u_);
  });
  dense_->multiply(1, b_, by_values, 0, gamma_);
  return sum;
}

Evaluation ExactObjective::operator()(const Setting& setting, bool by_kernel) {
  if (by_kernel || !accumulated_) accumulate(setting);
  const auto n = static_cast<double>(data_.rows() - held_rows_);
  const auto m = static_cast<double>(m_);
  const auto t = static_cast<double>(t_);
  const double v = n * setting.penalty;
  const double ld = solve(v) - m * std::log(v);
  const double norm = inner(beta_, beta_);
  const double fit = std::max(y_squares_ - inner(c_, beta_), v * norm);
  const double dof = inner(a_, b_);
  const double gap = std::max(0.0, kernel_trace_ - trace(a_));
  const double factor = objective_ == Objective::gcv ? 1 / std::pow(1 - dof / n, 2) : (scores_residuals() ? 1 : 0);

  Evaluation result;
  Terms by;
  device_.assign(gamma_, just(0.0));
  if (scores_residuals()) {
    result.value = factor * sum_residuals(setting, factor);
    by.dof = objective_ == Objective::gcv ? 2 * result.value / (n - dof) : 0;
  } else {
    const Combination combination = combine(objective_, {fit, dof, gap, ld, v}, n, t);
    result.value = combination.value;
    by = combination.by;
  }

  // U = v by.dof B^2 + by.ld B - B C B is what the derivatives by K, by Kj and by v have in common.
  const ArrayView s = s_.slice_cols(0, m_);
  if (objective_ == Objective::loocv) {
    dense_->multiply(1, b_, u_, 0, s);
    dense_->multiply(-1, s, b_, 0, u_);
  } else {
    device_.assign(u_, multiply_add(by.ld, b_));
    if (by.dof != 0) dense_->multiply(v * by.dof, b_, b_, 1, u_);
  }
  result.grad_log_penalty =
      v * (by.v + by.fit * norm + trace(u_) - by.dof * trace(b_) - inner(gamma_, beta_)) - by.ld * m;
  if (by_kernel) differentiate(setting, by, factor, result);
  if (!std::isfinite(result.value) || !std::isfinite(result.grad_log_penalty)) {
    call_.fail<NumericalError>("the objective is not finite at a penalty of {:g}. Raise that, or scale y towards one.",
                               setting.penalty);
  }
  return result;
}

Evaluation ExactObjective::gap(const Setting& setting, double factor, bool by_kernel) {
  accumulate(setting);
  for (const Array& unused : {b_, u_, beta_, gamma_}) device_.assign(unused, just(0.0));
  Evaluation result{.value = factor * std::max(0.0, kernel_trace_ - trace(a_))};
  if (by_kernel) differentiate(setting, {.gap = factor}, 0, result);
  return result;
}

void ExactObjective::differentiate(const Setting& setting, const Terms& by, double factor, Evaluation& out) {
  const double v = static_cast<double>(data_.rows() - held_rows_) * setting.penalty;
  const auto over_l = [&](const ArrayView& rows) { dense_->divide(l_, Triangle::lower, rows); };
  const auto add_to_diagonal = [&](const ArrayView& square, double addend) {
    device_.assign(square.diagonal(), multiply_add(1.0, square.diagonal(), addend));
  };
  out.grad_log_sigma = zero_log_sigma(setting.kernel);
  out.grad_centers = zeros_on_host(setting.centers.shape());
  PullBack pull_back(call_, setting.kernel, setting.centers);

  // By Kj: inverse(L') S inverse(L). Each center stands on both sides, and in the trace that sizes the jitter.
  const ArrayView s = s_.slice_cols(0, m_);
  device_.assign(s_, just(0.0));
  device_.assign(s, multiply_add(v, u_));
  device_.assign(s, multiply_add(-v * by.dof, b_, s));
  device_.assign(s, multiply_add(by.gap, a_, s));
  add_to_diagonal(s, -by.ld);
  dense_->multiply(v * by.fit, beta_, beta_.transposed(), 1, s);
  dense_->multiply(-v / 2, gamma_, beta_.transposed(), 1, s);
  dense_->multiply(-v / 2, beta_, gamma_.transposed(), 1, s);
  over_l(s);
  over_l(s.transposed());
  add_to_diagonal(s, jitter_ * trace(s));
  pull_back.add(dense_rows(call_, setting.centers), s_);
  pull_back.drain(out.grad_log_sigma, 1, out.grad_centers, 2);

  // By K. The division by L goes into the small factors: Q / L, B / L, and the two sets of coefficients.
  add_to_diagonal(u_, -by.gap);
  over_l(u_);
  device_.copy(b_, s);
  if (objective_ == Objective::loocv) over_l(s);
  const Array with_g = call_.widened(beta_);
  const Array with_e = device_.allocate({m_, t_});
  device_.assign(with_e, multiply_add(-2 * by.fit, beta_, gamma_));
  over_l(with_g.transposed());
  over_l(with_e.transposed());
  over_slices(setting, [&](Slice& slice) {
    score(slice, factor);
    const Array padded = pull_back.blank_weights(slice.f.rows());
    const ArrayView weights = padded.slice_cols(0, m_);
    if (objective_ != Objective::holdout) dense_->multiply(2, slice.f, u_, 0, weights);
    if (slice.q) {
      device_.assign(slice.fb, multiply_add(slice.q, slice.f));
      dense_->multiply(2, slice.fb, s, 1, weights);
    }
    dense_->multiply(1, slice.e, with_e.transposed(), 1, weights);
    dense_->multiply(-1, slice.f, gamma_, 0, slice.e);
    device_.assign(slice.g, multiply_add(slice.trains, slice.e, slice.g));
    dense_->multiply(1, slice.g, with_g.transposed(), 1, weights);
    pull_back.add(dense_rows(call_, data_.x().slice(slice.first, slice.f.rows())), padded);
  });
  pull_back.drain(out.grad_log_sigma, 1, out.grad_centers, 1);
}

}  // namespace hr::kernel
