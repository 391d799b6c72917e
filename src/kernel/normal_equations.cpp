#include "kernel/normal_equations.h"

#include <algorithm>
#include <cmath>

#include "kernel/pairs.h"
#include "linalg/conjugate_gradient.h"
#include "linalg/tiles.h"
#include "runtime/host_memory.h"

namespace hr::kernel {
namespace {

constexpr Index kNumber = size_of(DType::float64);
constexpr Index kSideShare = 16;  // Of the spare memory, for each of the two lesser Grams.

/// Whether K's entries can be far above one, or H's far above the penalty.
bool is_unbounded(const Kernel& kernel) { return !is_distance(kernel.family) && kernel.family != Family::sigmoid; }

}  // namespace

double jitter_of(const FitOptions& options, DType data) {
  return options.jitter.value_or(data == DType::float32 ? 1e-6 : 1e-13);
}

// Rounding K to float32 adds about 1e-14 to H in every direction. Unless the jitter's share of H is well above that,
// the fit takes the rounding for features.
DType precision_for(const FitOptions& options, double least_penalty, DType data, Index m) {
  constexpr double kLeastShare = 1e-12;
  const double share = least_penalty * jitter_of(options, data) * static_cast<double>(m);
  return is_unbounded(options.kernel) || share < kLeastShare ? DType::float64 : data;
}

NormalEquations::NormalEquations(Call& call, const FitOptions& options, const Rows& x, const Outline& centers,
                                 Model& model, const Demands& demands)
    : call_(call),
      options_(options),
      model_(model),
      shard_(demands.shard.value_or(Shard::whole(x.rows()))),
      m_(centers.rows),
      t_(demands.targets),
      vectors_(demands.vectors + 1),
      dense_(linalg::make_dense(call, call.device())),
      gram_(call, *dense_, model.kernel, x, centers,
            {model.precision, t_, demands.companions, true, options.store_kernel}),
      // Only the whitened sketch is free of the penalty, so a path takes that.
      whitens_sketch_(is_unbounded(model.kernel) || options.penalty.values.size() > 1 ||
                      options.penalty.values.front() * jitter_of(options, x.dtype()) < 10 * kRoundingShare),
      sketch_tile_bytes_((whitens_sketch_ ? 2 : 1) * gram_.lead().tile_rows() * m_ * kNumber) {
  if (model.precision == DType::float32) {
    wide_.emplace(call, *dense_, model.kernel, x, centers, Gram::Plan{DType::float64, t_, demands.companions});
  }
  may_sketch_ = options.preconditioner == Preconditioner::sketch;
  lay_out(centers, false);
  const Index least_streamed = least_bytes(0);
  lay_out(centers, true);
  if (least_bytes(0) > std::max(least_streamed, call.device().available())) lay_out(centers, false);

  const bool finds_sigma_here =
      is_distance(model.kernel.family) && model.kernel.sigma.is_auto() && !call.device().device().is_gpu();
  const Index for_sigma = finds_sigma_here ? median_distance_bytes(centers, x.cols()) : 0;
  call.team().require_memory([&](int worker) { return std::max(least_bytes(worker), worker == 0 ? for_sigma : 0); },
                             options.store_kernel.value_or(false) ? ", or use fewer centers, or do not store the kernel"
                                                                  : ", or use fewer centers");
  if (const double square = std::pow(m_, 2) * kNumber; !resident_ && square > static_cast<double>(host_memory_size())) {
    call.fail<MemoryError>(
        "{} centers need a square of {:.0f} bytes, which fits neither the budget nor the host's {} "
        "bytes. Use fewer centers.",
        m_, square, host_memory_size());
  }
  may_sketch_ = may_sketch_ || (options.preconditioner == Preconditioner::automatic &&
                                least_bytes(0) + sketch_tile_bytes_ <= call.device().available());
  may_sketch_ = !ranks().any(!may_sketch_);
  share_out();
}

void NormalEquations::lay_out(const Outline& centers, bool resident) {
  resident_ = resident;
  const ArrayView square = resident ? ArrayView() : ArrayView(nullptr, DType::float64, {m_, m_});

  const Rows points = centers_ != nullptr ? centers_->points : Rows::stand_in(centers, gram_.x().cols());
  kmm_.emplace(call_, *dense_, model_.kernel, points, centers, Gram::Plan{DType::float64, t_, {square}, true, false});
  if (!shard_.is_shared()) return;
  const auto [first, count] = ranks().share_of(m_);
  const Rows own = centers_ != nullptr ? points.slice(first, count) : points;
  kmm_rows_.emplace(call_, *dense_, model_.kernel, own, centers, Gram::Plan{DType::float64, t_, {}, true, false});
}

Index NormalEquations::least_bytes(int worker) const {
  Index bytes = gram_.least_bytes(worker) + (wide_ ? wide_->least_bytes(worker) : 0) +
                (resident_ ? 0 : linalg::Tiles::least_bytes(*dense_, m_, DType::float64));
  if (worker > 0) return bytes;
  bytes += dense_->workspace_bytes() + (vectors_ * m_ + 5) * t_ * kNumber + linalg::ConjugateGradient::bytes(m_, t_);
  return bytes + InverseOfP::bytes(*dense_, m_, t_, resident_) + kmm_->least_bytes() +
         (kmm_rows_ ? kmm_rows_->least_bytes() : 0) + (may_sketch_ ? sketch_tile_bytes_ : 0);
}

void NormalEquations::share_out() {
  Team& team = call_.team();
  for (int worker = 0; worker < team.size(); ++worker) {
    spare_.push_back(team[worker].device().available() - least_bytes(worker));
  }
  if (may_sketch_) {
    // Deep enough for its square to run at full speed or, if that is on the host, to repay moving it.
    const Index deep = resident_ || !call_.device().device().is_gpu() ? 2048 : 16384;
    const Index tile = gram_.lead().tile_rows();
    const Index more = std::min(spare_[0] / 4 / sketch_tile_bytes_, std::min(deep, 4 * m_) / tile);
    block_rows_ = (1 + more) * tile;
    spare_[0] -= more * sketch_tile_bytes_;
    const Index square = m_ * m_ * kNumber;
    keeps_sketch_ =
        options_.penalty.values.size() > 1 && (resident_ ? square <= spare_[0] / 2 : square <= host_memory_size() / 4);
    keeps_sketch_ = !ranks().any(!keeps_sketch_);
    if (keeps_sketch_ && resident_) spare_[0] -= square;
  }
  if (!resident_) {
    const Index more = std::ranges::min(spare_) / 2;
    tile_allowance_ = linalg::Tiles::least_bytes(*dense_, m_, DType::float64) + more;
    for (Index& spare : spare_) spare -= more;
  }
}

void NormalEquations::load(const Centers& centers) {
  centers_ = &centers;
  const Index spare_for_kmm = spare_[0] / kSideShare / (kmm_rows_ ? 2 : 1);
  const Index for_kmm = kmm_->least_bytes() + spare_for_kmm;
  lay_out(centers.points.outline(), resident_);
  const double trace = ranks().agreed(trace_of(call_, model_.kernel, centers.points));
  gram_.load(centers.points, [&](int worker) { return spare_[worker] - 2 * (spare_[worker] / kSideShare); });
  kmm_->load(centers.points, for_kmm);
  if (kmm_rows_) kmm_rows_->load(centers.points, for_kmm);
  kj_.emplace(
      CenterMatrix{*kmm_, kmm_rows_ ? *kmm_rows_ : *kmm_, trace, jitter_of(options_, gram_.x().dtype()) * trace, 0});
  inverse_.emplace(call_, *dense_, *kj_, shard_, t_, resident_ ? std::nullopt : std::optional(tile_allowance_));
  scratch_ = call_.device().allocate({m_, t_});
  if (shard_.is_shared() && model_.kernel.family == Family::custom) require_same_function();
  if (may_sketch_) price_of_4m_ = price_of_sketch(4 * m_);
  buckets_ = first_buckets();
}

// Code cannot be compared, but its values on the centers can.
void NormalEquations::require_same_function() {
  constexpr double kRounding = 1e-5;
  Executor& device = call_.device();
  const Array ones = device.allocate({m_, t_});
  device.assign(ones, just(1.0));
  device.assign(scratch_, just(0.0));
  kmm_.value().add_product(ones, scratch_);
  const double own = dense_->column_dots(scratch_, scratch_).front();
  if (ranks().any(std::abs(ranks().agreed(own) - own) > kRounding * own))
    call_.fail("the ranks differ in the values of the kernel function; that must be the same on all.");
}

void NormalEquations::normal(SharedGram& gram, const ArrayView& v, const RowTerms& terms, const ArrayView& u,
                             double sign, const ArrayView& out) {
  Executor& device = call_.device();
  device.assign(out, just(0.0));
  gram.add_normal(v, terms, out);
  device.assign(out, multiply_add(sign / static_cast<double>(shard_.total), out));
  if (u) {
    device.assign(out, multiply_add(sign * kj_.value().penalty, times_kj(u), out));
  }
  ranks().sum(call_, out);
  call_.watch(out);
}

void NormalEquations::multiply(const ArrayView& v, const RowTerms& terms, const ArrayView& out) {
  normal(gram_, v, terms, v, 1, out);
}

void NormalEquations::descend(const ArrayView& v, const RowTerms& terms, const ArrayView& u, const ArrayView& out) {
  normal(*for_residuals_, v, terms, u, -1, out);
}

void NormalEquations::values(const ArrayView& v, double addend, bool for_residuals, const ArrayView& out) {
  (for_residuals ? *for_residuals_ : gram_).product(v, addend, out);
}

std::vector<double> NormalEquations::squared_norms(const ArrayView& v) {
  std::vector<double> norms = dense_->column_dots(v, times_kj(v));
  ranks().sum(norms);
  return norms;
}

ArrayView NormalEquations::times_kj(const ArrayView& v) {
  call_.device().assign(scratch_, multiply_add(ranks().is_lead() ? kj_.value().delta : 0, v));
  Gram& own = kj_.value().own_rows;
  own.add_product(v, scratch_.slice_rows(ranks().share_of(m_).first, own.rows()));
  return scratch_;
}

void NormalEquations::apply_inverse(const ArrayView& g, const ArrayView& out) const { inverse_.value().apply(g, out); }

bool NormalEquations::widen_residuals() {
  if (!wide_ || for_residuals_ != &gram_) return false;
  wide_->load(centers_->points, [&](int worker) { return spare_[worker] / kSideShare; });
  for_residuals_ = &*wide_;
  return true;
}

double NormalEquations::price_of_sketch(Index buckets) const {
  constexpr double kFlopsInMoving = 15000;  // What a GPU can do while an element crosses the link and returns.
  constexpr double kCollectivesOfAStep = 14;
  const Gram& gram = gram_.lead();
  const Index n = gram_.x().rows();
  const auto rows = static_cast<double>(Sketch::rows(shard_.total, m_, buckets)) * shard_.share();
  const bool moves = !resident_ && call_.device().device().is_gpu();
  const double flops = std::pow(m_, 2) * (whitens_sketch_ ? 2 : 1) *
                       std::max(rows, moves ? kFlopsInMoving * std::ceil(rows / static_cast<double>(block_rows_)) : 0);
  const double adding_up = shard_.is_shared() ? std::pow(m_, 2) / 2 * kNumber / Ranks::kBytesPerSecond : 0;
  const double sketch =
      ranks().maximum_of(flops / call_.device().flops_per_second() + gram.seconds(n, false)) + adding_up;
  const auto uses = static_cast<double>(keeps_sketch_ ? options_.penalty.values.size() : 1);
  const double waiting = shard_.is_shared() ? kCollectivesOfAStep * Ranks::kSecondsOfACollective : 0;
  return sketch / uses /
         (ranks().maximum_of(gram.seconds(std::max<Index>(gram.rows(), 1), gram.is_stored())) + waiting);
}

// A sketch of 4m takes about 10 steps, one of 2m about 18.
Index NormalEquations::first_buckets() const {
  constexpr double kPriceFor4m = 15;
  constexpr double kPriceFor2m = 25;
  if (!may_sketch_) return 0;
  if (options_.preconditioner == Preconditioner::sketch || price_of_4m_ < kPriceFor4m) return 4 * m_;
  return price_of_sketch(2 * m_) < kPriceFor2m ? 2 * m_ : 0;
}

double NormalEquations::patience() const { return may_sketch_ && buckets_ == 0 ? price_of_4m_ : HUGE_VAL; }

void NormalEquations::precondition(const RowTerms& weights, double typical, bool last) {
  InverseOfP& inverse = inverse_.value();
  if (buckets_ == 0) {
    inverse.from_centers(weights, typical, centers_->rows, options_.tol == 0);
  } else if (const Sketch sketch(call_, gram_, shard_, weights, centers_->rows, buckets_, model_.seed);
             whitens_sketch_) {
    inverse.from_whitened_sketch(sketch, block_rows_, keeps_sketch_ && last);
  } else {
    inverse.from_sketch(sketch, block_rows_);
  }
  model_.preconditioner = buckets_ > 0 ? Preconditioner::sketch : Preconditioner::centers;
  model_.shift = std::max(model_.shift, inverse.shift());
}

void NormalEquations::adjust_preconditioner(const RowTerms& weights) {
  if (!inverse_.value().from_kept_sketch()) precondition(weights, 1, true);
}

}  // namespace hr::kernel
