#include "kernel/products.h"

#include "kernel/diagnosis.h"
#include "kernel/gram.h"
#include "kernel/settings.h"
#include "runtime/checks.h"
#include "runtime/plan.h"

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
  Tiling(Call& call, const Kernel& kernel, const ArrayView& x, const ArrayView& z, Gram::Plan plan,
         Index center_vectors)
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
      return vectors(strip) + Gram(call, *dense_, kernel, x, z.slice_rows(0, strip), plan_for(strip)).least_bytes();
    };
    const Index band_row = (2 * plan_.targets + 1) * kNumber;
    const Index whole = needs(z.rows());
    call.require_memory(shared + std::min(whole, needs(kLeast) + kLeast * band_row));

    const Index room = call.device().available() - shared;
    if (whole > room) {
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
  void over_strips(const ArrayView& rows, const std::function<void(Gram&, Index, Index)>& task) const {
    for (Index first = 0; first < z_.rows(); first += strip_) {
      const ArrayView centers = z_.slice_rows(first, strip_);
      Gram gram(call_, *dense_, kernel_, rows, centers, plan_for(centers.rows()));
      if (is_whole()) gram.report_as(kStage);
      gram.load(centers, allowance_);
      task(gram, first, centers.rows());
    }
  }

  /// K v for a band, on the device.
  Array band_product(const ArrayView& rows, const ArrayView& v) const {
    Array u = call_.device().zeros({rows.rows(), plan_.targets});
    if (!v) return u;
    over_strips(rows, [&](Gram& gram, Index first, Index count) {
      gram.add_product(call_.widened(v.slice_rows(first, count)), u);
    });
    return u;
  }

 private:
  Gram::Plan plan_for(Index strip) const {
    Gram::Plan plan = plan_;
    if (center_vectors_ == 0) plan.companions[0] = plan.companions[0].slice_cols(0, strip);
    return plan;
  }

  Index center_vectors_;
  Call& call_;
  const Kernel& kernel_;
  ArrayView x_, z_;
  Gram::Plan plan_;
  std::unique_ptr<linalg::Dense> dense_;
  Index band_ = x_.rows();
  Index strip_ = z_.rows();
  Index allowance_ = 0;
};

void multiply_normal(Call& call, const Kernel& kernel, const ArrayView& x, const ArrayView& z, const DmmvTerms& terms,
                     const ArrayView& out) {
  Executor& device = call.device();
  const Tiling tiling(call, kernel, x, z, {x.dtype, out.cols(), {terms.w, terms.weight}}, 3);
  const auto add = [&](const ArrayView& rows, const ArrayView& v, const RowTerms& row_terms, bool fresh) {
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
    const Array u = tiling.band_product(x.slice_rows(first, count), terms.v);
    const Array weight = call.widened(terms.weight.slice_rows(first, count));
    const Array w = call.widened(terms.w.slice_rows(first, count));
    device.assign(u, multiply_add(grid_or(weight, 1), u, grid_or(w, 0)));
    add(x.slice_rows(first, count), {}, {.source = u}, first == 0);
  });
}

void pair_up(Call& call, const Kernel& kernel, const ArrayView& x, const ArrayView& z, const ArrayView& out) {
  constexpr Index kElementsBetweenPolls = Index{1} << 24;
  const Index d = x.cols();
  const auto dense = linalg::make_dense(call, call.device());
  Pipeline pipeline(call, call.device());
  const Index fixed = dense->workspace_bytes() + Frame::fixed_bytes(kernel, d) + kNumber;
  const Index per_row = pipeline.bytes_per_row({x, z, out}) + 2 * Frame::bytes_per_row(kernel, d) + 1;
  call.require_memory(fixed + per_row);
  const Index rows = std::min((call.device().available() - fixed) / per_row, 1 + kElementsBetweenPolls / d);

  const Frame frame(call, *dense, kernel, z);
  const auto engine = make_engine(call, *dense, {profile_of(kernel, x.dtype), x.dtype, DType::float64, 1, d});
  pipeline.run(x.rows(), rows, {x, z}, {out}, [&](const Chunk& chunk) {
    call.watch(chunk.inputs[0]);
    engine->pair_up(frame.prepare(chunk.inputs[0]), frame.prepare(chunk.inputs[1]), frame.axes(), false,
                    chunk.outputs[0]);
    call.watch(chunk.outputs[0]);
  });
}

void require_pair(const Call& call, const Kernel& kernel, const ArrayView& x, const ArrayView& z) {
  require_points(call, "X", x);
  require_points(call, "Z", z);
  if (z.cols() != x.cols()) call.fail("Z has {} features, but X has {}; they must agree.", z.cols(), x.cols());
  require_valid(call, kernel, x.cols());
}

/// Runs `work` unless there are no pairs or no results, which leaves `out` zero.
template <class Work>
void compute(Call& call, const Kernel& kernel, const ArrayView& x, const ArrayView& z, const ArrayView& out,
             const Work& work, bool paired = false) {
  require_finite(call, "Z", z);
  if (x.rows() > 0 && z.rows() > 0 && out.size() > 0) {
    run_explained(call, kernel, x, "Z", z, work, paired);
    return;
  }
  require_finite(call, "X", x);
  call.at(out).assign(out, just(0.0));
  call.check_watched();
}

Shape rows_like(Index rows, const ArrayView& v) { return v.ndim() == 1 ? Shape{rows} : Shape{rows, v.cols()}; }

}  // namespace

void multiply(Call& call, const Kernel& kernel, const ArrayView& x, const ArrayView& z, const ArrayView& v,
              DType precision, std::span<const double> intercept, const ArrayView& out) {
  Executor& device = call.device();
  const Tiling tiling(call, kernel, x, z, {precision, v.cols(), {out}}, 1);
  const Array addend = intercept.empty() ? Array() : device.row(intercept);
  if (tiling.is_whole()) {
    tiling.over_strips(x, [&](Gram& gram, Index, Index) { gram.product(call.widened(v), grid_or(addend, 0), out); });
    return;
  }
  tiling.over_bands([&](Index first, Index count) {
    const Array u = tiling.band_product(x.slice_rows(first, count), v);
    const Array rounded = device.allocate(u.shape, out.dtype);
    device.assign(rounded, multiply_add(1.0, u, grid_or(addend, 0)));
    call.watch(rounded);
    call.copy(rounded, out.slice_rows(first, count));
  });
}

Array Kernel::matrix(const ArrayView& x, const ArrayView& z, const ArrayView& out, const Context& context) const {
  Call call("kernel.matrix", context);
  require_pair(call, *this, x, z);
  const Shape shape{x.rows(), z.rows()};
  if (out && (out.shape != shape || out.dtype != x.dtype)) {
    call.fail("out is {} of shape {}; it must be {} of shape {}.", name_of(out.dtype), out.shape.text(),
              name_of(x.dtype), shape.text());
  }
  if (may_overlap(out, x) || may_overlap(out, z)) call.fail("out shares memory with X or Z; give it its own.");
  if (out.size() > 0 && ((out.rows() > 1 && out.strides[0] == 0) || (out.cols() > 1 && out.strides[1] == 0))) {
    call.fail("out repeats its elements (a stride is zero); give it its own memory.");
  }
  // A host result must cross the link too, which `place` learns from a view of its size.
  const ArrayView result_like = out ? out : ArrayView(nullptr, x.dtype, shape, x.device);
  call.place({x, z, result_like}, operations_in(x.rows(), z.rows(), x.cols(), 0, x.dtype));
  Array result = out ? Array(out, nullptr) : call.result(shape, x.dtype, x.device);

  compute(call, *this, x, z, result, [&] {
    Tiling(call, *this, x, z, {x.dtype, 1, {result}}, 0).over_strips(x, [&](Gram& gram, Index first, Index count) {
      gram.matrix(result.slice_cols(first, count));
    });
    if (x.data == z.data && x.dtype == z.dtype && x.shape == z.shape && x.strides == z.strides) {
      call.at(result).mirror(result);
      if (is_distance(family)) call.at(result).assign(result.diagonal(), just(1.0));
    }
  });
  return result;
}

Array Kernel::diag(const ArrayView& x, const ArrayView& z, const Context& context) const {
  Call call("kernel.diag", context);
  require_pair(call, *this, x, z);
  require_same_rows(call, "Z", z, "X", x);
  call.place({x, z}, 0);
  Array result = call.result({x.rows()}, x.dtype, x.device);
  compute(call, *this, x, z, result, [&] { pair_up(call, *this, x, z, result); }, true);
  return result;
}

Array Kernel::mmv(const ArrayView& x, const ArrayView& z, const ArrayView& v, const Context& context) const {
  Call call("kernel.mmv", context);
  require_pair(call, *this, x, z);
  require_floats(call, "v", v, 1, 2, "(m,) or (m, t)");
  require_same_rows(call, "v", v, "Z", z);
  call.place({x, z, v}, operations_in(x.rows(), z.rows(), x.cols(), v.cols(), x.dtype));
  require_finite(call, "v", v);
  Array result = call.result(rows_like(x.rows(), v), x.dtype, x.device);
  compute(call, *this, x, z, result, [&] { multiply(call, *this, x, z, v, x.dtype, {}, result); });
  return result;
}

Array Kernel::dmmv(const ArrayView& x, const ArrayView& z, const DmmvTerms& terms, const Context& context) const {
  Call call("kernel.dmmv", context);
  const auto& [v, w, weight] = terms;
  require_pair(call, *this, x, z);
  if (!v && !w) call.fail("v and w are both absent; give one, or both.");
  if (v) require_floats(call, "v", v, 1, 2, "(m,) or (m, t)");
  if (w) require_floats(call, "w", w, 1, 2, "(n,) or (n, t)");
  if (weight) require_floats(call, "weight", weight, 1, 1, "(n,)");
  require_same_rows(call, "v", v, "Z", z);
  require_same_rows(call, "w", w, "X", x);
  require_same_rows(call, "weight", weight, "X", x);
  if (v && w && v.cols() != w.cols()) call.fail("w has {} columns, but v has {}; they must agree.", w.cols(), v.cols());

  const ArrayView& like = v ? v : w;
  call.place({x, z, v, w, weight}, operations_in(x.rows(), z.rows(), x.cols(), like.cols(), x.dtype));
  require_finite(call, "v", v);
  require_finite(call, "w", w);
  require_finite(call, "weight", weight);
  Array result = call.result(rows_like(z.rows(), like), x.dtype, x.device);
  compute(call, *this, x, z, result, [&] { multiply_normal(call, *this, x, z, terms, result); });
  return result;
}

}  // namespace hr::kernel
