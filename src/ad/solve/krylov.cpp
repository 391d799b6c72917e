#include "ad/solve/krylov.h"

#include <limits>

namespace hr::ad {
namespace {

struct Products {
  double mixed = 0;   ///< a . b
  double square = 0;  ///< a . a
};

Products products(const Tensor& a, const Tensor& b, const double* weights = nullptr) {
  // On a GPU, neighbouring threads take neighbouring elements.
  constexpr Index kMostShares = Index{1} << 16;
  constexpr Index kRun = 128;
  const bool strides = a.place.device.is_gpu();
  const Index shares = std::min(strides ? a.size() : ceil_div(a.size(), kRun), kMostShares);
  const Index length = ceil_div(a.size(), shares);
  const Tensor parts = Tensor::empty(a.with(Shape{2, shares}));
  run(a.place, {shares, 1, length},
      task::Dots{a.as<double>(), b.as<double>(), weights, a.size(), strides ? 1 : length, strides ? shares : 1, length,
                 shares, parts.as<double>()});
  const std::vector<double> sums = download<double>(reduce(Reduction::sum, parts));
  return {sums[0], sums[1]};
}

/// out = s a + t b.
void blend(const Tensor& out, double s, const Tensor& a, double t, const Tensor& b) {
  write(out, Op::chain, {scalar(a, s), a, scalar(b, t), b});
}

/// What both methods share: a system whose right side is scaled to be near one, and the judgement of progress.
class Iteration {
 public:
  Iteration(Call& call, const GridOperator& a, const Tensor& given, double rtol, Index spare_count)
      : call_(call), a_(a), target_(rtol), vectors_(a.matrix.vectors(4 + spare_count)) {
    write(r, Op::abs, {given});
    size_ = largest_of(r);
    if (size_ > 0) write(b_, Op::divide, {given, scalar(given, size_)});
    write(x, Op::multiply, {a.inverses, b_});
    if (size_ == 0) return;
    // Large rows, as of a penalty, must not hide the others; nor may those that a line search sees stay unsolved.
    write(weights_, Op::divide, {scalar(b_, 1), a.sizes});
    write(r, Op::multiply, {weights_, b_});
    write(r, Op::abs, {r});
    write(weights_, Op::divide, {weights_, scalar(b_, largest_of(r))});
    write(weights_, Op::divide, {weights_, scalar(b_, norm_of(b_))});
    write(weights_, Op::hypot, {weights_, scalar(b_, 1 / std::sqrt(products(b_, b_).square))});
  }

  /// In the norm by which a residual is judged, and in which the right side is about one.
  Products weighted(const Tensor& a, const Tensor& b) const { return products(a, b, weights_.as<double>()); }
  double norm_of(const Tensor& a) const { return std::sqrt(weighted(a, a).square); }

  const Tensor& spare(int k) const { return vectors_[4 + k]; }
  void multiply(const Tensor& v, const Tensor& out) const { a_.matrix.relax(v, nullptr, nullptr, out); }

  /// Makes `r` the true residual. False if the method is to stop.
  bool starts() {
    constexpr int kMostStarts = 4;
    constexpr double kLeastGain = 1e-6;
    write(r, Op::multiply, {x, a_.sizes});
    const double rounding = 2 * epsilon_of(DType::float64) * norm_of(r);
    a_.matrix.relax(x, &b_, nullptr, r);
    const double norm = reached_ = norm_of(r);
    is_solved_ = norm <= std::max(target_, std::min(rounding, kLeastGain));
    if (starts_ == 0) mark_ = norm;
    return !is_solved_ && !is_stalled_ && std::isfinite(norm) && ++starts_ <= kMostStarts;
  }

  bool is_enough(double norm) const { return !(norm > target_); }

  /// After an iteration, with the norm of its recurrence's residual.
  bool goes_on(double norm) {
    constexpr Index kPatience = 25;  // For halving the residual.
    constexpr Index kMostIterations = 300;
    call_.poll();
    ++iterations_;
    if (norm < mark_ / 2) {
      mark_ = norm;
      marked_at_ = iterations_;
    }
    is_stalled_ = iterations_ - marked_at_ >= kPatience || iterations_ >= kMostIterations;
    return !is_stalled_ && !is_enough(norm);
  }

  Solution result() const {
    if (!is_solved_) {
      return {Outcome::stalled,
              {},
              fmt::format("multigrid left {:.2g} of the residual after {} iterations", reached_, iterations_)};
    }
    write(x, Op::multiply, {x, scalar(x, size_ * a_.scale)});
    return {Outcome::solved, x, "", iterations_};
  }

 private:
  Call& call_;
  const GridOperator& a_;
  double target_;
  std::vector<Tensor> vectors_;
  const Tensor& b_ = vectors_[2];
  const Tensor& weights_ = vectors_[3];
  double size_ = 0;
  double reached_ = 0;
  double mark_ = 0;
  Index marked_at_ = 0;
  Index iterations_ = 0;
  int starts_ = 0;
  bool is_solved_ = false;
  bool is_stalled_ = false;

 public:
  const Tensor& x = vectors_[0];
  const Tensor& r = vectors_[1];
};

}  // namespace

Solution bicgstab(Call& call, const GridOperator& a, const Multigrid& cycle, const Tensor& b, double rtol) {
  Iteration system(call, a, b, rtol, 5);
  const Tensor& x = system.x;
  const Tensor& r = system.r;
  const Tensor& shadow = system.spare(0);
  const Tensor& p = system.spare(1);
  const Tensor& v = system.spare(2);
  const Tensor& z = system.spare(3);
  const Tensor& t = system.spare(4);
  while (system.starts()) {
    write(shadow, r);
    write(p, r);
    for (double rho = system.weighted(r, r).square;;) {
      cycle(p, z);
      system.multiply(z, v);
      const double alpha = rho / system.weighted(shadow, v).mixed;
      if (!std::isfinite(alpha)) break;
      blend(x, 1, x, alpha, z);
      blend(r, 1, r, -alpha, v);
      if (const double norm = system.norm_of(r); system.is_enough(norm) && !system.goes_on(norm)) break;

      cycle(r, z);
      system.multiply(z, t);
      const Products with_t = system.weighted(t, r);
      const double omega = with_t.mixed / with_t.square;
      if (!std::isfinite(omega) || omega == 0) break;
      blend(x, 1, x, omega, z);
      blend(r, 1, r, -omega, t);
      const Products with_r = system.weighted(r, shadow);
      if (!system.goes_on(std::sqrt(with_r.square))) break;
      const double beta = with_r.mixed / std::exchange(rho, with_r.mixed) * alpha / omega;
      blend(p, 1, p, -omega, v);
      blend(p, 1, r, beta, p);
    }
  }
  return system.result();
}

Solution conjugate_gradients(Call& call, const GridOperator& a, const Multigrid& cycle, const Tensor& b, double rtol) {
  Iteration system(call, a, b, rtol, 3);
  const Tensor& x = system.x;
  const Tensor& r = system.r;
  const Tensor& p = system.spare(0);
  const Tensor& v = system.spare(1);
  const Tensor& z = system.spare(2);
  while (system.starts()) {
    double rho = std::numeric_limits<double>::infinity();
    do {
      cycle(r, z);
      const double next = products(r, z).mixed;
      blend(p, 1, z, next / std::exchange(rho, next), p);
      system.multiply(p, v);
      const double curvature = products(p, v).mixed;
      if (rho <= 0 || curvature <= 0) return {Outcome::indefinite};
      blend(x, 1, x, rho / curvature, p);
      blend(r, 1, r, -rho / curvature, v);
    } while (system.goes_on(system.norm_of(r)));
  }
  return system.result();
}

}  // namespace hr::ad
