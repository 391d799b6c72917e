// The public calls on triangles. An upper triangle is the lower one of the transposed view.
#include <cmath>

#include "headrace/linalg.h"
#include "linalg/cholesky.h"
#include "linalg/streamed.h"
#include "runtime/checks.h"
#include "runtime/pipeline.h"
#include "runtime/team.h"

namespace hr::linalg {
namespace {

ArrayView as_lower(const ArrayView& a, bool upper) { return upper ? a.transposed() : a; }

void require_square(const Call& call, const ArrayView& a, bool overwrite) {
  require_floats(call, "A", a, 2, 2, "(n, n)");
  if (a.rows() != a.cols()) call.fail("A has shape {}; it must be square.", a.shape.text());
  if (overwrite) require_own_elements(call, "A", a);
}

/// Before anything is overwritten. Names the first bad element in the order of A's rows.
void require_finite_triangle(Call& call, const ArrayView& a, bool upper) {
  constexpr Index kElementsBetweenPolls = Index{1} << 26;
  const Index order = a.rows();
  const Index height = 1 + kElementsBetweenPolls / order;
  const ArrayView lower = as_lower(a, upper);
  for (Index top = 0; top < order; top += height) {
    call.poll();
    // Cut across the slower axis, so that a mapped file is read in order.
    const ArrayView corner = lower.slice_rows(top, height).slice_cols(top, height);
    call.watch(corner, Part::lower);
    call.watch(lower.is_column_major() ? lower.slice_rows(top + height, order).slice_cols(top, height)
                                       : lower.slice_rows(top, height).slice_cols(0, top));
  }
  if (!call.saw_not_finite()) return;
  read_on_host(call, {a}, [&](const Chunk& chunk) {
    for (Index i = chunk.first; i < chunk.first + chunk.rows; ++i) {
      const Index left = upper ? i : 0;
      const ArrayView row = chunk.inputs[0].slice_rows(i - chunk.first, 1).slice_cols(left, upper ? order : i + 1);
      const Index j = first_not_finite_row(row.transposed(), 1);
      if (j == row.cols()) continue;
      call.fail("A[{}, {}] is {}; the {} triangle must be finite.", i, left + j,
                std::isnan(Grid(row)(0, j)) ? "NaN" : "infinite", upper ? "upper" : "lower");
    }
  });
}

/// What every worker can spare, once each is known to have `least`.
Index allowance_of(Call& call, const std::function<Index(const Dense& lead)>& least) {
  Team& team = call.team();
  const Index bytes = least(*make_dense(call, call.device()));
  team.require_memory([&](int /*worker*/) { return bytes; });
  Index allowance = call.device().available();
  for (int worker = 1; worker < team.size(); ++worker)
    allowance = std::min(allowance, team[worker].device().available());
  return allowance;
}

/// In pieces, between which Ctrl-C is heard.
void over_lines(Call& call, const ArrayView& square, const std::function<void(Index, Index)>& task) {
  const Index lines = 1 + (Index{1} << 26) / square.rows();
  for (Index first = 0; first < square.rows(); first += lines) {
    call.poll();
    task(first, lines);
  }
}

/// `a` itself, or a copy in a's own order of storage.
Array array_to_change(Call& call, const ArrayView& a, bool overwrite) {
  if (overwrite) return {a, nullptr};
  const Array copy = call.result(a.shape, a.dtype, a.device);
  const ArrayView lines = as_lower(a, a.is_column_major());
  if (a.size() > 0) {
    over_lines(call, a, [&](Index first, Index count) {
      call.copy(lines.slice_rows(first, count), copy.slice_rows(first, count));
    });
  }
  return {as_lower(copy, a.is_column_major()), std::make_shared<Array>(copy)};
}

void clear_above_diagonal(Call& call, const ArrayView& lower) {
  const Index order = lower.rows();
  const ArrayView other = lower.transposed().slice_rows(1, order).slice_cols(0, order - 1);
  over_lines(call, lower, [&](Index first, Index count) {
    if (other.is_column_major()) {
      call.at(lower).assign_lower(other.slice_rows(first, order).slice_cols(first, count), just(0.0));
    } else {
      call.at(lower).assign(other.slice_rows(first, count).slice_cols(0, first), just(0.0));
      call.at(lower).assign_lower(other.slice_rows(first, count).slice_cols(first, count), just(0.0));
    }
  });
}

void require_regular(Call& call, const ArrayView& a) {
  std::vector<double> diagonal(a.rows());
  call.copy(a.diagonal(), ArrayView(diagonal.data(), {a.rows()}));
  if (const auto zero = std::ranges::find(diagonal, 0.0); zero != diagonal.end()) {
    call.fail<NumericalError>("A[{0}, {0}] is zero, so the triangle is singular.", zero - diagonal.begin());
  }
}

/// Checks a, and has `change(lower triangle, allowance)` work on it or on a copy.
Array changed(Call& call, const ArrayView& a, bool upper, bool overwrite,
              const std::function<void(const ArrayView&, Index)>& change) {
  require_square(call, a, overwrite);
  call.place({a}, std::pow(static_cast<double>(a.rows()), 3) / 6);
  if (a.size() == 0) return array_to_change(call, a, overwrite);
  const Index allowance =
      allowance_of(call, [&](const Dense& lead) { return Tiles::least_bytes(lead, a.rows(), a.dtype); });
  Array result = array_to_change(call, a, overwrite);  // First, since there may be no room for it.
  require_finite_triangle(call, a, upper);
  change(as_lower(result, upper), allowance);
  call.synchronize();
  return result;
}

}  // namespace

Array cholesky(const ArrayView& a, const CholeskyOptions& options, const Context& context) {
  Call call("linalg.cholesky", context);
  return changed(call, a, options.upper, options.overwrite, [&](const ArrayView& lower, Index allowance) {
    // A host matrix beyond the budget may be a file, which the bands read a few times and not once for each panel.
    const bool in_core =
        call.team().size() == 1 && is_operand(lower, call.device()) && (a.device.is_gpu() || a.bytes() <= allowance);
    const Index minor =
        in_core ? factor_in_place(*make_dense(call, call.device()), lower) : factor_streamed(call, lower, allowance);
    if (minor != 0) {
      call.fail<NumericalError>(
          "A is not positive definite: its leading minor of order {} fails. Add a little to the diagonal, if rounding "
          "is the cause.",
          minor);
    }
    if (options.clean) clear_above_diagonal(call, lower);
  });
}

Array lauum(const ArrayView& a, const LauumOptions& options, const Context& context) {
  Call call("linalg.lauum", context);
  return changed(call, a, options.upper, options.overwrite, [&](const ArrayView& lower, Index allowance) {
    try {
      multiply_transposed_streamed(call, lower, as_lower(lower, options.write_opposite), allowance);
      call.check_watched();
    } catch (const NotFinite&) {
      call.fail("the product overflows {}; scale A down.", name_of(a.dtype));
    }
  });
}

Array solve_triangular(const ArrayView& a, const ArrayView& b, const SolveTriangularOptions& options,
                       const Context& context) {
  Call call("linalg.solve_triangular", context);
  require_square(call, a, false);
  require_floats(call, "B", b, 1, 2, "(n,) or (n, t)");
  require_same_rows(call, "B", b, "A", a);
  call.place({a, b}, static_cast<double>(a.size()) * static_cast<double>(b.cols()) / 2);
  if (a.size() == 0) return call.result(b.shape, a.dtype, b.device);
  const Index order = a.rows();
  const Index column_bytes = order * size_of(a.dtype);
  Index least = 0;
  const Index allowance = allowance_of(
      call, [&](const Dense& lead) { return (least = Tiles::least_bytes(lead, order, a.dtype)) + column_bytes; });
  Array result = call.result(b.shape, a.dtype, b.device);
  require_finite_triangle(call, a, options.upper);
  require_finite(call, "B", b);
  require_regular(call, a);

  // Each worker takes some columns, and the triangle streams past as many of them as fit.
  const std::vector<Index> starts = call.team().split(b.cols());
  const Index width = 1 + (allowance - least - column_bytes) / 2 / column_bytes;
  try {
    call.team().run([&](int worker, Call& own) {
      const auto dense = make_dense(own, own.device());
      for (Index first = starts[worker]; first < starts[worker + 1]; first += width) {
        const Index count = std::min(width, starts[worker + 1] - first);
        const Array x = own.device().allocate({order, count}, a.dtype);
        own.copy(b.slice_cols(first, count), x);
        solve_streamed(own, *dense, as_lower(a, options.upper), options.transpose != options.upper, x,
                       allowance - x.bytes());
        own.watch(x);
        own.copy(x, result.slice_cols(first, count));
      }
    });
    call.check_watched();
  } catch (const NotFinite&) {
    call.fail<NumericalError>("the solution overflows {}: the triangle is too close to singular.", name_of(a.dtype));
  }
  return result;
}

}  // namespace hr::linalg
