#include "kernel/products.h"

#include "kernel/diagnosis.h"
#include "kernel/gram.h"
#include "kernel/pairs.h"
#include "kernel/pull_back.h"
#include "kernel/settings.h"
#include "runtime/checks.h"
#include "runtime/plan.h"
#include "runtime/team.h"

namespace hr::kernel {
namespace {

constexpr Index kNumber = size_of(DType::float64);
constexpr std::string_view kStage = "kernel product";

/// k(x, z) within the budget. If all of z does not fit, it goes in strips, and x in bands whose sums wait on the
/// device for every strip.
class Tiling {
 public:
  /// `center_vectors` counts the float64 arrays of v's shape that the caller will hold.
  /// With none, the plan's companion is K itself, of which a strip streams only its own columns.
  Tiling(Call& call, const Kernel& kernel, const Rows& x, const Rows& z, Gram::Plan plan, Index center_vectors)
      : center_vectors_(center_vectors),
        call_(call),
        kernel_(kernel),
        x_(x),
        z_(z),
        plan_(std::move(plan)),
        dense_(linalg::make_dense(call, call.device())) {
    constexpr Index kLeast = 256;  // Rows of a strip or a band.
    const Index shared = dense_->workspace_bytes() + plan_.targets * kNumber;
    const auto vectors = [&](Index strip) { return center_vectors * strip * plan_.targets * kNumber; };
    const auto needs = [&](Index strip) {
      const Outline centers = strip < z.rows() ? z.outline(strip) : z.outline();
      return vectors(strip) + Gram(call, *dense_, kernel, facing(x, 0, strip), centers, plan_for(strip)).least_bytes();
    };
    const Index band_row = (2 * plan_.targets + 1) * kNumber;
    const Index whole = needs(z.rows());
    const Index room = call.device().available() - shared;
    if (whole > room) {
      call.require_memory(shared + std::min(whole, needs(kLeast) + kLeast * band_row));
      const Index spare = room - needs(kLeast) - kLeast * band_row;
      band_ = kLeast + spare / 4 / band_row;
      strip_ = largest_that_fits(kLeast, z.rows() - 1,
                                 [&](Index strip) { return needs(strip) <= needs(kLeast) + spare / 2; });
    }
    allowance_ = room - vectors(strip_) - (is_whole() ? 0 : band_ * band_row);
  }

  bool is_whole() const { return strip_ == z_.rows(); }

  /// `task(first, count)` for each band of x.
  void over_bands(const std::function<void(Index, Index)>& task) const {
    for (Index first = 0; first < x_.rows(); first += band_) {
      const Index count = std::min(band_, x_.rows() - first);
      task(first, count);
      if (!is_whole()) call_.report(kStage, first + count, x_.rows());
    }
  }

  /// `task(gram, first, count)` for each strip of z against `rows`.
  void over_strips(const Rows& rows, const std::function<void(Gram&, Index, Index)>& task) const {
    for (Index first = 0; first < z_.rows(); first += strip_) {
      const Rows centers = z_.slice(first, strip_);
      Gram gram(call_, *dense_, kernel_, facing(rows, first, strip_), centers.outline(), plan_for(centers.rows()));
      if (is_whole()) gram.report_as(kStage);
      gram.load(centers, allowance_);
      task(gram, first, centers.rows());
    }
  }

  /// K v for a band, on the device.
  Array band_product(const Rows& rows, const ArrayView& v) const {
    Array u = call_.device().zeros({rows.rows(), plan_.targets});
    if (!v) return u;
    over_strips(rows, [&](Gram& gram, Index first, Index count) {
      gram.add_product(call_.widened(v.slice_rows(first, count)), u);
    });
    return u;
  }

 private:
  /// What a strip of centers meets of some rows.
  Rows facing(const Rows& rows, Index first, Index count) const {
    return kernel_.family == Family::precomputed ? Rows({rows.data.slice_cols(first, count), nullptr}) : rows;
  }

  Gram::Plan plan_for(Index strip) const {
    Gram::Plan plan = plan_;
    if (center_vectors_ == 0) plan.companions[0] = plan.companions[0].slice_cols(0, strip);
    return plan;
  }

  Index center_vectors_;
  Call& call_;
  const Kernel& kernel_;
  Rows x_, z_;
  Gram::Plan plan_;
  std::unique_ptr<linalg::Dense> dense_;
  Index band_ = x_.rows();
  Index strip_ = z_.rows();
  Index allowance_ = 0;
};

void multiply_normal_alone(Call& call, const Kernel& kernel, const Rows& x, const Rows& z, const DmmvTerms& terms,
                           const ArrayView& out) {
  Executor& device = call.device();
  const Tiling tiling(call, kernel, x, z, {x.dtype(), out.cols(), {terms.w, terms.weight}}, 3);
  const auto add = [&](const Rows& rows, const ArrayView& v, const RowTerms& row_terms, bool fresh) {
    tiling.over_strips(rows, [&](Gram& gram, Index first, Index count) {
      const ArrayView part = out.slice_rows(first, count);
      const Array sums = fresh ? device.zeros({count, out.cols()}) : call.widened(part);
      gram.add_normal(call.widened(v), row_terms, sums);
      const Array rounded = device.allocate(part.shape, part.dtype);
      device.copy(sums, rounded);
      call.watch(rounded);
      call.copy(rounded, part);
    });
  };
  if (tiling.is_whole()) {
    add(x, terms.v, {.weight = terms.weight, .source = terms.w}, true);
    return;
  }
  tiling.over_bands([&](Index first, Index count) {
    const Array u = tiling.band_product(x.slice(first, count), terms.v);
    const Array weight = call.widened(terms.weight.slice_rows(first, count));
    const Array w = call.widened(terms.w.slice_rows(first, count));
    device.assign(u, multiply_add(grid_or(weight, 1), u, grid_or(w, 0)));
    add(x.slice(first, count), {}, {.source = u}, first == 0);
  });
}

void multiply_normal(Call& call, const Kernel& kernel, const Rows& x, const Rows& z, const DmmvTerms& terms,
                     const ArrayView& out) {
  if (call.team().size() == 1) {
    multiply_normal_alone(call, kernel, x, z, terms, out);
    return;
  }
  std::vector<Array> sums(call.team().size());
  call.team().over_rows(x.rows(), [&](int worker, Call& own, Index first, Index count) {
    sums[worker] = Array::empty(out.shape, DType::float64);
    const DmmvTerms part{terms.v, terms.w.slice_rows(first, count), terms.weight.slice_rows(first, count)};
    multiply_normal_alone(own, kernel, x.slice(first, count), z, part, sums[worker]);
  });
  call.copy(sum_of(call, sums), out);
  call.watch(out);
}

void multiply_alone(Call& call, const Kernel& kernel, const Rows& x, const Rows& z, const ArrayView& v, DType precision,
                    std::span<const double> intercept, const ArrayView& out) {
  Executor& device = call.device();
  const Tiling tiling(call, kernel, x, z, {precision, v.cols(), {out}}, 1);
  const Array addend = intercept.empty() ? Array() : device.row(intercept);
  if (tiling.is_whole()) {
    tiling.over_strips(x, [&](Gram& gram, Index, Index) { gram.product(call.widened(v), grid_or(addend, 0), out); });
    return;
  }
  tiling.over_bands([&](Index first, Index count) {
    const Array u = tiling.band_product(x.slice(first, count), v);
    const Array rounded = device.allocate(u.shape, out.dtype);
    device.assign(rounded, multiply_add(1.0, u, grid_or(addend, 0)));
    call.watch(rounded);
    call.copy(rounded, out.slice_rows(first, count));
  });
}

void require_pair(const Call& call, const Kernel& kernel, const Matrix& x, const Matrix& z) {
  require_points(call, "X", x);
  require_points(call, "Z", z);
  if (z.cols() != x.cols()) call.fail("Z has {} features, but X has {}; they must agree.", z.cols(), x.cols());
  require_valid(call, kernel, x);
}

/// Checks the points, and runs `work` on them unless there are no pairs or no results, which leaves `out` zero.
void compute(Call& call, const Kernel& kernel, const Matrix& x, const Matrix& z, const ArrayView& out,
             const std::function<void(const Rows&, const Rows&)>& work, bool paired = false) {
  const Rows rows(call, "X", x);
  const Rows centers(call, "Z", z);
  require_finite(call, "Z", centers);
  if (x.rows() > 0 && z.rows() > 0 && out.size() > 0) {
    run_explained(call, kernel, rows, "Z", centers, [&] { work(rows, centers); }, paired);
    return;
  }
  require_finite(call, "X", rows);
  call.at(out).assign(out, just(0.0));
  call.check_watched();
}

bool is_same(const ArrayView& a, const ArrayView& b) {
  return a.data == b.data && a.dtype == b.dtype && a.shape == b.shape && a.strides == b.strides;
}

void require_vectors(const Call& call, const Matrix& x, const Matrix& z, const ArrayView& v, const ArrayView& w) {
  if (v) require_floats(call, "v", v, 1, 2, "(m,) or (m, t)");
  if (w) require_floats(call, "w", w, 1, 2, "(n,) or (n, t)");
  require_same_rows(call, "v", v, "Z", z);
  require_same_rows(call, "w", w, "X", x);
  if (v && w && v.cols() != w.cols()) call.fail("w has {} columns, but v has {}; they must agree.", w.cols(), v.cols());
}

Shape rows_like(Index rows, const ArrayView& v) { return v.ndim() == 1 ? Shape{rows} : Shape{rows, v.cols()}; }

}  // namespace

void multiply(Call& call, const Kernel& kernel, const Rows& x, const Rows& z, const ArrayView& v, DType precision,
              std::span<const double> intercept, const ArrayView& out) {
  call.team().over_rows(x.rows(), [&](int /*worker*/, Call& own, Index first, Index count) {
    multiply_alone(own, kernel, x.slice(first, count), z, v, precision, intercept, out.slice_rows(first, count));
  });
}

Array Kernel::matrix(const Matrix& x, const Matrix& z, const ArrayView& out, const Context& context) const {
  Call call("kernel.matrix", context);
  require_pair(call, *this, x, z);
  const Shape shape{x.rows(), z.rows()};
  if (out && (out.shape != shape || out.dtype != x.dtype())) {
    call.fail("out is {} of shape {}; it must be {} of shape {}.", name_of(out.dtype), out.shape.text(),
              name_of(x.dtype()), shape.text());
  }
  if (may_overlap(out, x.data) || may_overlap(out, z.data))
    call.fail("out shares memory with X or Z; give it its own.");
  if (out) require_own_elements(call, "out", out);
  // A host result must cross the link too, which `place` learns from a view of its size.
  const ArrayView result_like = out ? out : ArrayView(nullptr, x.dtype(), shape, x.device());
  call.place({x.data, z.data, result_like}, operations_in(x, z.rows(), 0));
  Array result = out ? Array(out, nullptr) : call.result(shape, x.dtype(), x.device());

  compute(call, *this, x, z, result, [&](const Rows& rows, const Rows& centers) {
    call.team().over_rows(x.rows(), [&](int /*worker*/, Call& own, Index top, Index height) {
      const Rows band = rows.slice(top, height);
      Tiling(own, *this, band, centers, {x.dtype(), 1, {result}}, 0)
          .over_strips(band, [&](Gram& gram, Index first, Index count) {
            gram.matrix(result.slice_rows(top, height).slice_cols(first, count));
          });
    });
    if (is_same(x.data, z.data) && is_same(x.indices, z.indices) && is_same(x.indptr, z.indptr)) {
      call.at(result).mirror(result);
      if (is_distance(family)) call.at(result).assign(result.diagonal(), just(1.0));
    }
  });
  return result;
}

Array Kernel::diag(const Matrix& x, const Matrix& z, const Context& context) const {
  Call call("kernel.diag", context);
  require_pair(call, *this, x, z);
  require_valid(call, *this, z);
  if (z.rows() != x.rows()) call.fail("Z has {} rows, but X has {}; they must agree.", z.rows(), x.rows());
  call.place({x.data, z.data}, 0);
  Array result = call.result({x.rows()}, x.dtype(), x.device());
  const auto work = [&](const Rows& left, const Rows& right) {
    call.team().over_rows(x.rows(), [&](int /*worker*/, Call& own, Index first, Index count) {
      pair_up(own, *this, left.slice(first, count), right.slice(first, count), result.slice_rows(first, count));
    });
  };
  compute(call, *this, x, z, result, work, true);
  return result;
}

Array Kernel::mmv(const Matrix& x, const Matrix& z, const ArrayView& v, const Context& context) const {
  Call call("kernel.mmv", context);
  require_pair(call, *this, x, z);
  require_floats(call, "v", v, 1, 2, "(m,) or (m, t)");
  require_same_rows(call, "v", v, "Z", z);
  call.place({x.data, z.data, v}, operations_in(x, z.rows(), v.cols()));
  require_finite(call, "v", v);
  Array result = call.result(rows_like(x.rows(), v), x.dtype(), x.device());
  compute(call, *this, x, z, result, [&](const Rows& rows, const Rows& centers) {
    multiply(call, *this, rows, centers, v, x.dtype(), {}, result);
  });
  return result;
}

Array Kernel::dmmv(const Matrix& x, const Matrix& z, const DmmvTerms& terms, const Context& context) const {
  Call call("kernel.dmmv", context);
  const auto& [v, w, weight] = terms;
  require_pair(call, *this, x, z);
  if (!v && !w) call.fail("v and w are both absent; give one, or both.");
  require_vectors(call, x, z, v, w);
  if (weight) require_floats(call, "weight", weight, 1, 1, "(n,)");
  require_same_rows(call, "weight", weight, "X", x);

  const ArrayView& like = v ? v : w;
  call.place({x.data, z.data, v, w, weight}, operations_in(x, z.rows(), like.cols()));
  require_finite(call, "v", v);
  require_finite(call, "w", w);
  require_finite(call, "weight", weight);
  Array result = call.result(rows_like(z.rows(), like), x.dtype(), x.device());
  compute(call, *this, x, z, result,
          [&](const Rows& rows, const Rows& centers) { multiply_normal(call, *this, rows, centers, terms, result); });
  return result;
}

Gradient Kernel::mmv_grad(const Matrix& x, const Matrix& z, const ArrayView& w, const ArrayView& v,
                          const Context& context) const {
  constexpr double kPassesOfWork = 8;
  Call call("kernel.mmv_grad", context);
  require_pair(call, *this, x, z);
  require_differentiable(call, *this, x);
  if (!v || !w) call.fail("w and v must both be given.");
  require_vectors(call, x, z, v, w);
  call.place({x.data, z.data, v, w}, kPassesOfWork * operations_in(x, z.rows(), v.cols()));
  require_finite(call, "v", v);
  require_finite(call, "w", w);
  Gradient result{zero_log_sigma(*this), call.result(z.shape(), x.dtype(), x.device())};
  compute(call, *this, x, z, result.grad_z, [&](const Rows& rows, const Rows& centers) {
    differentiate_product(call, *this, rows, centers, w, v, result);
  });
  return result;
}

}  // namespace hr::kernel
