// The public calls: their checks, results and verdicts.
#include "headrace/eigh.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "linalg/eigh/batch.h"
#include "linalg/eigh/mapping.h"
#include "runtime/checks.h"
#include "runtime/queueing.h"
#include "runtime/shapes.h"

namespace hr::linalg {
namespace {

using spectral::Batch;
using spectral::Engine;
using spectral::Mapping;
using spectral::Request;
using Views = std::span<const ArrayView>;

constexpr Index kLargestOrder = 32768;

Shape leading(const Shape& shape, int axes, const Shape& then = {}) { return joined(part_of(shape, 0, axes), then); }

/// A vector for each matrix, or one number, as a matrix of one row.
ArrayView as_row(const ArrayView& array, int batch_axes) {
  if (!array) return {};
  const bool is_vector = array.ndim() > batch_axes;
  ArrayView view = array;
  view.shape = leading(array.shape, batch_axes, {1, is_vector ? array.shape[batch_axes] : 1});
  view.strides = leading(array.strides, batch_axes, {0, is_vector ? array.strides[batch_axes] : 1});
  return view;
}

void require_matrices(const Call& call, std::string_view name, const ArrayView& a) {
  if (!is_float(real_type(a.dtype))) {
    call.fail("{} is {}; it must be float32, float64, complex64 or complex128.", name, name_of(a.dtype));
  }
  if (a.ndim() < 2 || a.shape[a.ndim() - 1] != a.shape[a.ndim() - 2]) {
    call.fail("{} has shape {}; it must be square matrices, (..., n, n).", name, a.shape.text());
  }
  if (a.shape[a.ndim() - 1] > kLargestOrder) {
    call.fail("{} has shape {}; the largest order is {}.", name, a.shape.text(), kLargestOrder);
  }
}

/// Absent arrays pass.
void require_like(const Call& call, std::string_view name, const ArrayView& array, const Shape& shape, DType dtype,
                  Device device) {
  if (!array) return;
  if (array.shape != shape) call.fail("{} has shape {}; it must be {}.", name, array.shape.text(), shape.text());
  if (array.dtype != dtype) call.fail("{} is {}; it must be {}.", name, name_of(array.dtype), name_of(dtype));
  if (array.device != device) call.fail("{} is on {}; move it to {}.", name, array.device.name(), device.name());
}

double spacing_of(DType dtype) {
  return real_type(dtype) == DType::float32 ? spectral::Format<float>::kSpacing : spectral::Format<double>::kSpacing;
}

/// A call that decomposes `a`.
class Decomposition {
 public:
  Decomposition(Call& call, const ArrayView& a, const EighOptions& options) : call_(call), a_(a), options_(options) {
    require_matrices(call, "a", a);
    require_like(call, "basis", options.basis, a.shape, a.dtype, a.device);
    require_not_negative(call, "tol", options.tol.value_or(0));
    if (options.max_sweeps < 0) call.fail("max_sweeps is {}; it must be zero or more.", options.max_sweeps);
    if (options.method == EighMethod::basis_kept) call.fail("method must be direct or jacobi.");
    if (options.tol == 0.0 && options.method == EighMethod::direct) {
      call.fail("tol is 0, which only Jacobi can meet; raise tol, or leave method out.");
    }
    const auto [first, last] = options.subset_by_index.value_or(std::pair(Index{0}, order()));
    if (options.subset_by_index && (first < 0 || first >= last || last > order())) {
      call.fail("subset_by_index is ({}, {}); it must have 0 <= lo < hi <= {}.", first, last, order());
    }
    // From a basis, a tiny matrix needs only a few rotations, and loses less by them than by a direct solve.
    constexpr Index kTiny = 4;
    const bool prefers_jacobi = options.tol == 0.0 || (options.basis && order() <= kTiny && options.max_sweeps >= 10);
    request_ = {.upper = options.upper,
                .sort = options.sort,
                .first = first,
                .last = last,
                .jacobi = options.method ? options.method == EighMethod::jacobi : prefers_jacobi,
                .tol = options.tol.value_or(spacing_of(a.dtype)),
                .max_sweeps = options.max_sweeps};
  }

  Index order() const { return a_.shape[axes()]; }
  Index wanted() const { return request_.last - request_.first; }
  int axes() const { return a_.ndim() - 2; }

  /// A function needs all values, in ascending order.
  void ask_for_all() {
    if (options_.subset_by_index) call_.fail("subset_by_index is for eigh and eigvalsh; leave it out.");
    request_.sort = Sort::ascending;
  }

  /// Chooses the devices and makes the report, which is the call's first result.
  EighReport start() {
    const Shape shape = leading(a_.shape, axes());
    count_ = ArrayView(a_.data, a_.dtype, leading(shape, axes(), {1})).size();
    call_.place({a_}, static_cast<double>(count_) * operations());
    waits_ = settle_waiting(call_, a_, options_.errors);
    EighReport report{call_.result(shape, DType::int32, a_.device)};
    if (options_.report) {
      report.sweeps = call_.result(shape, DType::int32, a_.device);
      report.residual = call_.result(shape, real_type(a_.dtype), a_.device);
      report.method = call_.result(shape, DType::int32, a_.device);
    }
    return report;
  }

  /// `work(engine, request, input, results)` gets chunks of `input` and `results`. After the solver, it may take
  /// `later_matrices` more for each matrix.
  void run(EighReport& report, const ArrayView& input, const std::vector<ArrayView>& results, bool vectors,
           Index later_matrices, const std::function<void(Engine&, const Request&, const ArrayView&, Views)>& work) {
    Batch batch{count_, operations(), {a_, options_.basis, input}};
    for (const Array* part : {&report.status, &report.sweeps, &report.residual, &report.method}) {
      batch.outputs.push_back(as_row(*part, axes()));
      if (*part && order() == 0 && count_ > 0) call_.at(a_).assign(part->flat(), just(0.0));
    }
    batch.outputs.insert(batch.outputs.end(), results.begin(), results.end());
    batch.bytes = [&](const Engine& engine, Index count) {
      const Index matrices = count * order() * order() * size_of(a_.dtype);
      const Index beside = count * spectral::vector_bytes(order());
      const Index solving = engine.solver_bytes(a_.dtype, count, order(), request_.jacobi, vectors) +
                            (options_.basis ? 3 * matrices + beside : 0);
      return later_matrices > 0 ? beside + std::max(solving, later_matrices * matrices) : solving;
    };
    batch.work = [&](Engine& engine, Views inputs, Views outputs) {
      Request request = request_;
      request.a = inputs[0];
      request.basis = inputs[1];
      std::tie(request.status, request.sweeps, request.residual, request.method) =
          std::tie(outputs[0], outputs[1], outputs[2], outputs[3]);
      work(engine, request, inputs[2], outputs.subspan(4));
    };
    spectral::run(call_, batch, waits_);
    if (options_.errors == Errors::raise && count_ > 0) {
      judge(report);
    } else if (waits_) {
      call_.synchronize();
    }
  }

 private:
  double operations() const { return spectral::operations_for(order(), request_.jacobi); }

  std::string name_of_matrix(Index index) const {
    return axes() == 0 ? "a" : fmt::format("a[{}]", subscripts(index, leading(a_.shape, axes())));
  }

  void judge(EighReport& report) const {
    if (!spectral::make_engine(call_, call_.at(a_))->has_faults(report.status.flat())) return;
    std::vector<std::int32_t> statuses(count_);
    call_.copy(report.status.flat(), ArrayView(statuses.data(), {count_}));
    report.unconverged = std::ranges::count(statuses, static_cast<int>(EighStatus::not_converged));

    constexpr std::size_t kNamed = 3;
    constexpr std::array kFaults{
        std::pair(EighStatus::not_finite, "NaN or infinity in the input"),
        std::pair(EighStatus::overflow, "an eigenvalue or a result beyond the range of the format"),
        std::pair(EighStatus::outside_domain, "an eigenvalue outside the function's domain")};
    std::vector<std::string> findings;
    for (const auto& [status, fault] : kFaults) {
      std::vector<std::string> names;
      Index found = 0;
      for (Index b = 0; b < count_; ++b) {
        if (statuses[b] != static_cast<int>(status)) continue;
        if (++found <= Index{kNamed}) names.push_back(name_of_matrix(b));
      }
      if (found == 0) continue;
      findings.push_back(fmt::format("{} of {} matrices {} {}: {}{}", found, count_, found == 1 ? "has" : "have", fault,
                                     fmt::join(names, ", "), found > Index{kNamed} ? " and more" : ""));
    }
    if (findings.empty()) return;
    const bool is_outside = std::ranges::count(statuses, static_cast<int>(EighStatus::outside_domain)) > 0;
    call_.fail<NumericalError>(R"({}. {}Mend the input, or pass errors="flag" to get the other results and a status.)",
                               fmt::join(findings, "; "),
                               is_outside ? "The inverse root of a singular matrix needs eps= or rcond=. " : "");
  }

  Call& call_;
  const ArrayView& a_;
  const EighOptions& options_;
  Request request_;
  Index count_ = 0;
  bool waits_ = true;
};

Eigh decompose(Call& call, const ArrayView& a, const EighOptions& options, bool vectors) {
  Decomposition decomposition(call, a, options);
  const int axes = decomposition.axes();
  Eigh result{.report = decomposition.start()};
  result.w = call.result(leading(a.shape, axes, {decomposition.wanted()}), real_type(a.dtype), a.device);
  if (vectors) result.v = call.result(leading(a.shape, axes + 1, {decomposition.wanted()}), a.dtype, a.device);
  decomposition.run(result.report, {}, {as_row(result.w, axes), result.v}, vectors, 0,
                    [](Engine& engine, const Request& request, const ArrayView& /*input*/, Views results) {
                      engine.eigh(request, results[0], results[1]);
                    });
  return result;
}

/// The function, or with `grad_x` its gradient.
Matrices map(Call& call, const ArrayView& a, const Mapping& f, const ArrayView* grad_x, const EighOptions& options) {
  Decomposition decomposition(call, a, options);
  decomposition.ask_for_all();
  if (grad_x != nullptr) {
    if (!*grad_x) call.fail("grad_x is missing.");
    require_like(call, "grad_x", *grad_x, a.shape, a.dtype, a.device);
  }
  Matrices result{.report = decomposition.start()};
  result.x = call.result(a.shape, a.dtype, a.device);
  decomposition.run(result.report, grad_x != nullptr ? *grad_x : ArrayView(), {result.x}, true, 2,
                    [&](Engine& engine, const Request& request, const ArrayView& gradient, Views results) {
                      if (gradient) {
                        engine.function_backward(request, f, gradient, results[0]);
                      } else {
                        engine.function(request, f, results[0]);
                      }
                    });
  return result;
}

Mapping mapping_of(const Call& call, const Function& f) {
  if (f.kind == Function::Kind::log) return {Mapping::Kind::log};
  if (f.kind == Function::Kind::exp) return {Mapping::Kind::exp};
  if (!std::isfinite(f.exponent)) call.fail("f is {}; an exponent must be finite.", f.exponent);
  return {Mapping::Kind::power, f.exponent};
}

Mapping mapping_of(const Call& call, double p, const InverseRootOptions& root) {
  if (!(p > 0 && std::isfinite(p) && std::isfinite(1 / p))) call.fail("p is {}; it must be positive and finite.", p);
  require_not_negative(call, "eps", root.eps);
  require_not_negative(call, "rcond", root.rcond.value_or(0));
  const bool clips = root.negative == InverseRootOptions::Negative::clip;
  return {clips ? Mapping::Kind::clipped_root : Mapping::Kind::shifted_root, -1 / p, root.eps, root.rcond.value_or(-1)};
}

}  // namespace

Eigh eigh(const ArrayView& a, const EighOptions& options, const Context& context) {
  Call call("linalg.eigh", context);
  return decompose(call, a, options, true);
}

Eigh eigvalsh(const ArrayView& a, const EighOptions& options, const Context& context) {
  Call call("linalg.eigvalsh", context);
  return decompose(call, a, options, false);
}

Matrices matrix_function(const ArrayView& a, const Function& f, const EighOptions& options, const Context& context) {
  Call call("linalg.matrix_function", context);
  return map(call, a, mapping_of(call, f), nullptr, options);
}

Matrices inverse_root(const ArrayView& a, double p, const InverseRootOptions& root, const EighOptions& options,
                      const Context& context) {
  Call call("linalg.inverse_root", context);
  return map(call, a, mapping_of(call, p, root), nullptr, options);
}

Matrices matrix_function_backward(const ArrayView& a, const Function& f, const ArrayView& grad_x,
                                  const EighOptions& options, const Context& context) {
  Call call("linalg.matrix_function_backward", context);
  return map(call, a, mapping_of(call, f), &grad_x, options);
}

Matrices inverse_root_backward(const ArrayView& a, double p, const ArrayView& grad_x, const InverseRootOptions& root,
                               const EighOptions& options, const Context& context) {
  Call call("linalg.inverse_root_backward", context);
  return map(call, a, mapping_of(call, p, root), &grad_x, options);
}

Array eigh_backward(const ArrayView& w, const ArrayView& v, const ArrayView& grad_w, const ArrayView& grad_v,
                    std::optional<double> gap_tol, const Context& context) {
  Call call("linalg.eigh_backward", context);
  require_matrices(call, "v", v);
  if (!w) call.fail("w is missing.");
  const int axes = v.ndim() - 2;
  const Index n = v.shape[axes];
  const Shape values = leading(v.shape, axes + 1);
  require_like(call, "w", w, values, real_type(v.dtype), v.device);
  require_like(call, "grad_w", grad_w, values, real_type(v.dtype), v.device);
  require_like(call, "grad_v", grad_v, v.shape, v.dtype, v.device);
  require_not_negative(call, "gap_tol", gap_tol.value_or(0));

  const Index count = n > 0 ? w.size() / n : 0;
  const double operations = spectral::operations_for(n, false) / 2;
  call.place({v}, static_cast<double>(count) * operations);
  const bool waits = !may_leave_running(call, v);
  if (!waits) call.device().link()->leave_running();
  Array result = call.result(v.shape, v.dtype, v.device);
  Batch batch{count, operations, {v, as_row(w, axes), as_row(grad_w, axes), grad_v}, {result}};
  batch.bytes = [&](const Engine& /*engine*/, Index length) {
    return length * (2 * n * n * size_of(v.dtype) + spectral::vector_bytes(n));
  };
  batch.work = [&](Engine& engine, Views inputs, Views outputs) {
    const double gap = gap_tol.value_or(spectral::noise_of(n, spacing_of(v.dtype)));
    engine.eigh_backward({inputs[1], inputs[0], inputs[2], inputs[3], gap}, outputs[0]);
  };
  spectral::run(call, batch, waits);
  if (waits) call.synchronize();
  return result;
}

}  // namespace hr::linalg
