#include "kernel/ridge_solver.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <random>

#include "kernel/diagnosis.h"
#include "kernel/preconditioners.h"
#include "kernel/settings.h"
#include "linalg/conjugate_gradient.h"

namespace hr::kernel {
namespace {

using Outcome = RidgeModel::Outcome;
constexpr Index kNumber = size_of(DType::float64);

double trace_of(const Kernel& kernel, const ArrayView& centers, int threads) {
  if (is_distance(kernel.family)) return static_cast<double>(centers.rows());
  CpuExecutor host(centers.rows() * kNumber, threads);
  std::vector<double> values(centers.rows());
  make_cpu_engine(host, {profile_of(kernel, centers.dtype), DType::float64, DType::float64, 1, centers.cols()})
      ->pair_up(centers, centers, {}, false, ArrayView(values.data(), {centers.rows()}));
  double trace = 0;
  for (const double value : values) trace += std::abs(value);
  return trace;
}

double jitter_of(const RidgeOptions& options, DType data) {
  return options.jitter.value_or(data == DType::float32 ? 1e-6 : 1e-13);
}

/// Whether K's entries can be far above one, or H's far above the penalty.
bool is_unbounded(const Kernel& kernel) {
  return kernel.family == Family::linear || kernel.family == Family::polynomial;
}

/// Rounding K to float32 adds about 1e-14 to H in every direction. Unless the jitter's share of H is well above that,
/// the fit takes the rounding for features.
DType precision_for(const RidgeOptions& options, DType data, Index m) {
  constexpr double kLeastShare = 1e-12;
  const double share = options.penalty * jitter_of(options, data) * static_cast<double>(m);
  return is_unbounded(options.kernel) || share < kLeastShare ? DType::float64 : data;
}

/// The fit. Its constructor only plans: it shares out the budget, or says how much is missing.
class Solver {
 public:
  /// `model` has its kernel, in which sigma may still be "auto". `centers` counts only by its shape.
  Solver(Call& call, const RidgeOptions& options, const TrainingSet& data, const ArrayView& centers, RidgeModel& model)
      : call_(call),
        device_(call.device()),
        options_(options),
        data_(data),
        model_(model),
        m_(centers.rows()),
        t_(data.targets()),
        dense_(linalg::make_dense(call, device_)),
        gram_(call, *dense_, model.kernel, data.x(), centers,
              {model.precision, t_, {data.y(), data.weight()}, true, options.store_kernel}),
        kmm_(call, *dense_, model.kernel, centers, centers, {DType::float64, t_, {}, true, false}),
        jitter_(jitter_of(options, data.x().dtype)),
        whitens_sketch_(is_unbounded(model.kernel) || options.penalty * jitter_ < 10 * kRoundingShare) {
    if (model.precision == DType::float32) {
      wide_.emplace(call, *dense_, model.kernel, data.x(), centers,
                    Gram::Plan{DType::float64, t_, {data.y(), data.weight()}});
    }
    constexpr Index kFastBlockRows = 2048;  // Of the sketch: deep enough for its square to run at full speed.
    const Index tile_bytes = (whitens_sketch_ ? 2 : 1) * gram_.tile_rows() * m_ * kNumber;
    const Index vectors = (3 * m_ + 5) * t_ * kNumber + linalg::ConjugateGradient::bytes(m_, t_);
    Index least = dense_->workspace_bytes() + vectors + InverseOfP::bytes(*dense_, m_, t_) + gram_.least_bytes() +
                  kmm_.least_bytes() + (wide_ ? wide_->least_bytes() : 0);
    const bool may_sketch =
        options.preconditioner == Preconditioner::sketch ||
        (options.preconditioner == Preconditioner::automatic && least + tile_bytes <= device_.available());
    least += may_sketch ? tile_bytes : 0;
    const bool finds_sigma_here =
        is_distance(model.kernel.family) && model.kernel.sigma.is_auto() && !device_.device().is_gpu();
    call.require_memory(std::max(least, finds_sigma_here ? median_distance_bytes(m_, centers.cols()) : 0),
                        options.store_kernel.value_or(false) ? ", or use fewer centers, or do not store the kernel"
                                                             : ", or use fewer centers");

    Index spare = device_.available() - least;
    if (may_sketch) {
      const Index more = std::min(spare / 4 / tile_bytes, std::min(kFastBlockRows, 4 * m_) / gram_.tile_rows());
      block_rows_ = (1 + more) * gram_.tile_rows();
      spare -= more * tile_bytes;
    }
    side_share_ = spare / 16;
    gram_allowance_ = gram_.least_bytes() + spare - 2 * side_share_;
  }

  void run(const Centers& centers, const ArrayView& start) {
    gram_.load(centers.points, gram_allowance_);
    kmm_.load(centers.points, kmm_.least_bytes() + side_share_);
    const double trace = trace_of(model_.kernel, centers.points, call_.host().threads());

    kj_.emplace(CenterMatrix{kmm_, trace, jitter_ * trace, options_.penalty});

    coef_ = device_.zeros({m_, t_});
    scratch_ = device_.allocate({m_, t_});
    const Array b = device_.allocate({m_, t_});
    normal(gram_, {}, data_.misfit(device_), -1, b);
    call_.check_watched();

    InverseOfP inverse(call_, *dense_, *kj_, t_);
    linalg::ConjugateGradient cg(
        *dense_, coef_, [&](const ArrayView& p, const ArrayView& out) { normal(gram_, p, data_.weighting(), 1, out); },
        [&](const ArrayView& g, const ArrayView& out) { inverse.apply(g, out); });
    const auto precondition = [&](Index buckets) {
      if (buckets == 0) {
        inverse.from_centers(data_, centers, options_.tol == 0);
      } else if (const Sketch sketch(call_, gram_, data_, centers.rows, buckets, model_.seed); whitens_sketch_) {
        inverse.from_whitened_sketch(sketch, block_rows_);
      } else {
        inverse.from_sketch(sketch, block_rows_);
      }
      model_.preconditioner = buckets > 0 ? Preconditioner::sketch : Preconditioner::centers;
      model_.shift = inverse.shift();
      cg.set_reference(b, data_.mean_squares());
    };

    precondition(first_buckets());
    if (start) {
      start_from(start, cg);
    } else {
      cg.restart([&](const ArrayView& g) { device_.copy(b, g); });
    }
    model_.outcome = options_.tol == 0 ? take_every_step(cg) : converge(cg, [&] { precondition(4 * m_); });
    model_.residual = cg.residual();
    model_.coef = coefficients();
  }

 private:
  /// out = sign (K' (weight (K v) + offset) / n + penalty Kj v).
  void normal(Gram& gram, const ArrayView& v, const RowTerms& terms, double sign, const ArrayView& out) {
    device_.assign(out, just(0.0));
    gram.add_normal(v, terms, out);
    device_.assign(out, multiply_add(sign / static_cast<double>(data_.rows()), out));
    if (v) {
      device_.assign(scratch_, multiply_add(kj_.value().delta, v));
      kmm_.add_product(v, scratch_);
      device_.assign(out, multiply_add(sign * options_.penalty, scratch_, out));
    }
    call_.watch(out);
  }

  /// From the true residual. Subtracting Y on the n side keeps its rounding in proportion to the misfit, not to Y.
  void restart(linalg::ConjugateGradient& cg) {
    cg.restart([&](const ArrayView& g) { normal(*for_residuals_, coef_, data_.misfit(device_), -1, g); });
  }

  /// A column that is worse than zero starts from zero.
  void start_from(const ArrayView& start, linalg::ConjugateGradient& cg) {
    call_.copy(start, coef_);
    device_.assign(coef_, multiply_add(device_.row(data_.inverse_units()), coef_));
    restart(cg);
    if (cg.residual() <= 1) return;
    std::vector<double> kept(t_);
    for (Index j = 0; j < t_; ++j) kept[j] = cg.residual_of(j) <= 1 ? 1 : 0;
    device_.assign(coef_, multiply_add(device_.row(kept), coef_));
    restart(cg);
  }

  /// Where H is as small as the jitter, P^-1 magnifies the float32 rounding of a residual beyond any `tol`, the more
  /// so the fewer and noisier the rows. Residuals in float64 lift that floor; the steps stay in float32.
  bool widen_residuals() {
    if (!wide_ || for_residuals_ != &gram_) return false;
    wide_->load(model_.centers, wide_->least_bytes() + side_share_);
    for_residuals_ = &*wide_;
    return true;
  }

  /// What a sketch costs, counted in products with H.
  double price_of_sketch(Index buckets) const {
    const auto m = static_cast<double>(m_);
    const double flops =
        static_cast<double>(Sketch::rows(data_.rows(), m_, buckets)) * m * m * (whitens_sketch_ ? 2 : 1);
    return (flops / dense_->flops_per_second() + gram_.evaluation_seconds()) / gram_.product_seconds();
  }

  /// Zero for the centers' preconditioner. A sketch of 4m takes about 10 steps, one of 2m about 18.
  Index first_buckets() const {
    constexpr double kPriceFor4m = 15;
    constexpr double kPriceFor2m = 25;
    if (block_rows_ == 0) return 0;
    if (options_.preconditioner == Preconditioner::sketch || price_of_sketch(4 * m_) < kPriceFor4m) return 4 * m_;
    return price_of_sketch(2 * m_) < kPriceFor2m ? 2 * m_ : 0;
  }

  /// False if the callback asks to stop.
  bool step(linalg::ConjugateGradient& cg, double target) {
    if (!cg.step(target)) {
      call_.check_watched();
      call_.fail<NumericalError>(
          "the system is not positive definite: <p, H p> <= 0 at step {}. Use a positive definite kernel (the sigmoid "
          "is not one), or raise penalty or jitter.",
          model_.n_iter + 1);
    }
    call_.report("solve", ++model_.n_iter, options_.max_iter);
    return !options_.callback || !options_.callback(model_.n_iter, coefficients(), cg.residual());
  }

  Outcome take_every_step(linalg::ConjugateGradient& cg) {
    constexpr double kBeyondRounding = 1e-20;  // Further steps would only drive the vectors to underflow.
    while (model_.n_iter < options_.max_iter && step(cg, kBeyondRounding)) {
    }
    return Outcome::stopped;
  }

  /// Steps to half of `tol`, checks the true residual, and goes on from that for as long as doing so halves it.
  Outcome converge(linalg::ConjugateGradient& cg, const std::function<void()>& change_to_sketch) {
    const double target = options_.tol / 2;
    // Change once the steps spent would have paid for it, but while enough remain to use it.
    const double patience = std::min(price_of_sketch(4 * m_), static_cast<double>(options_.max_iter) * 0.6);
    const auto can_change = [&] { return block_rows_ > 0 && model_.preconditioner == Preconditioner::centers; };
    double last = std::numeric_limits<double>::infinity();
    while (!(cg.residual() <= options_.tol)) {
      if (model_.n_iter >= options_.max_iter) return Outcome::max_iter;
      if (!(cg.residual() <= last / 2)) {
        if (!widen_residuals()) return Outcome::stalled;
        restart(cg);
      }
      last = cg.residual();
      while (cg.residual() > target && model_.n_iter < options_.max_iter) {
        if (!step(cg, target)) return Outcome::stopped;
        if (can_change() && static_cast<double>(model_.n_iter) >= patience && cg.residual() > 2 * options_.tol &&
            model_.n_iter < options_.max_iter) {
          change_to_sketch();
          last = std::numeric_limits<double>::infinity();
          break;
        }
      }
      restart(cg);
    }
    return Outcome::converged;
  }

  /// On the host, in the units of y.
  Array coefficients() {
    Array coef = Array::empty({m_, t_}, DType::float64);
    call_.copy(coef_, coef);
    call_.host().assign(coef, multiply_add(ArrayView(data_.units().data(), {1, t_}), coef));
    return coef;
  }

  Call& call_;
  Executor& device_;
  const RidgeOptions& options_;
  const TrainingSet& data_;
  RidgeModel& model_;
  Index m_, t_;
  std::unique_ptr<linalg::Dense> dense_;
  Gram gram_, kmm_;
  double jitter_;
  bool whitens_sketch_;
  std::optional<Gram> wide_;  // K in float64, for a float32 fit whose residual is lost in rounding.
  Gram* for_residuals_ = &gram_;
  Index gram_allowance_ = 0;
  Index side_share_ = 0;  // What each of the other two Grams gets beyond its least.
  Index block_rows_ = 0;  // Zero if there is to be no sketch.
  std::optional<CenterMatrix> kj_;
  Array coef_, scratch_;
};

std::uint64_t seed_for(const RidgeOptions& options, const RidgeModel* previous) {
  if (options.random_state) return *options.random_state;
  return options.warm_start && previous != nullptr ? previous->seed : std::random_device()();
}

/// The last fit's coefficients if they belong to these centers, else absent.
ArrayView warm_start(const RidgeOptions& options, const RidgeModel* previous, const Array& centers, Index targets) {
  if (!options.warm_start || previous == nullptr) return {};
  const Array& old = previous->centers;
  const bool same = old.shape == centers.shape && old.dtype == centers.dtype && previous->coef.cols() == targets &&
                    std::memcmp(old.data, centers.data, old.bytes()) == 0;
  return same ? previous->coef : Array();
}

}  // namespace

RidgeModel solve_ridge(Call& call, const RidgeOptions& options, const TrainingSet& data, const RidgeModel* previous) {
  const ArrayView& x = data.x();
  RidgeModel model;
  model.kernel = options.kernel;
  model.seed = seed_for(options, previous);
  model.intercept = data.intercept();
  const Index m = count_centers(call, options, data.weighted_rows(), x.cols());
  model.precision = precision_for(options, x.dtype, m);
  // A first plan, so that too small a budget is refused before any work.
  static_cast<void>(Solver(call, options, data, ArrayView(nullptr, x.dtype, {m, x.cols()}), model));

  const Centers centers = choose_centers(call, options, data, model.seed);
  model.centers = centers.points;
  if (!centers.rows.empty()) {
    model.center_rows = Array::empty({m}, DType::int64);
    std::ranges::copy(centers.rows, model.center_rows.as<Index>());
  }
  if (is_distance(model.kernel.family) && model.kernel.sigma.is_auto()) {
    model.kernel.sigma = median_distance(call, centers.points);
  }
  run_explained(call, model.kernel, x, "centers", centers.points, [&] {
    Solver(call, options, data, centers.points, model)
        .run(centers, warm_start(options, previous, centers.points, data.targets()));
    if (first_not_finite_row(model.coef, 1) < m) call.fail("the coefficients overflow float64; scale y down.");
  });
  return model;
}

}  // namespace hr::kernel
