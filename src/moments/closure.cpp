#include "moments/closure.h"

#include <cmath>

#include "headrace/moments_cell.h"
#include "runtime/checks.h"

namespace hr::moments {
namespace {

constexpr int kMaxCellAxes = Shape::kMaxAxes - 2;

Closure shape_of(const Call& call, const ArrayView& m, Method method, std::optional<Variant> variant) {
  const Index count = m.shape[0];
  const auto refuse = [&](std::string_view needs) {
    call.fail("m has shape {}, which is {} moments; {}. The moments go along the first axis.", m.shape.text(), count,
              needs);
  };
  if (method != Method::hyqmom && variant) call.fail("variant is for hyqmom; leave it out.");
  if (method == Method::chyqmom) {
    if (count != 6 && count != 10 && count != 16) refuse("chyqmom takes 6, 10 or 16, for 4, 9 or 27 nodes");
    return *factored_closure(count, m.dtype);
  }
  if (method == Method::qmom) {
    if (count % 2 != 0 || count < 2 || count > 2 * kMaxGaussNodes) refuse("qmom takes an even number from 2 to 32");
  } else {
    if (count % 2 != 1 || count < 3 || count > 2 * kMaxGaussNodes) refuse("hyqmom takes an odd number from 3 to 31");
    if (count <= 5 && variant != Variant::recurrence) return *factored_closure(count, m.dtype);
    if (variant == Variant::cumulants) call.fail("variant is cumulants, which has at most 3 nodes; leave it out.");
  }
  return {.moments = static_cast<int>(count),
          .nodes = static_cast<int>(count + 1) / 2,
          .wheeler = true,
          .single = m.dtype == DType::float32};
}

}  // namespace

void require_moments(const Call& call, const ArrayView& m) {
  require_floats(call, "m", m, 1, 1 + kMaxCellAxes, "(moments, cells...), with at most 6 axes of cells");
}

void require_times(const Call& call, std::span<const double> times, double start) {
  for (std::size_t k = 0; k < times.size(); ++k) {
    if (!(times[k] >= (k == 0 ? start : times[k - 1]) && std::isfinite(times[k]))) {
      call.fail("times[{}] is {}; times must be finite, start at {} or later, and never decrease.", k, times[k], start);
    }
  }
}

std::optional<Closure> factored_closure(Index moments, DType dtype) {
  for (Closure closure : {Closure{3, 2, 1}, {5, 3, 1}, {6, 4, 2}, {10, 9, 2}, {16, 27, 3}}) {
    closure.single = dtype == DType::float32;
    if (closure.moments == moments) return closure;
  }
  return {};
}

Closure closure_for(const Call& call, const ArrayView& m, Method method, const InversionOptions& options) {
  require_moments(call, m);
  Closure closure = shape_of(call, m, method, options.variant);
  if (options.nodes.value_or(closure.nodes) != closure.nodes) {
    call.fail("nodes is {}, but the {} moments of m give {}; leave nodes out.", *options.nodes, closure.moments,
              closure.nodes);
  }
  if (!(options.max_skewness > 0)) call.fail("max_skewness is {}; it must be positive.", options.max_skewness);
  require_not_negative(call, "min_mass", options.min_mass);
  require_not_negative(call, "rmin", options.rmin);
  require_not_negative(call, "eabs", options.eabs);
  if (options.adaptive && !closure.wheeler) call.fail("adaptive is for qmom and hyqmom's recurrence; leave it out.");
  closure.adaptive = options.adaptive;
  closure.max_skewness = options.max_skewness;
  closure.min_mass = options.min_mass;
  closure.rmin = options.rmin;
  closure.eabs = options.eabs;
  return closure;
}

std::vector<Index> exponents_of(const Closure& closure) {
  std::vector<Index> exponents;
  for (int moment = 0; moment < closure.moments; ++moment) {
    for (int i = 0; i < closure.dims; ++i) {
      exponents.push_back(closure.wheeler ? moment : with_family(closure, [&]<int D, int P>(Family<D, P>) {
        return cell::Order<D, P>::exponent(moment, i);
      }));
    }
  }
  return exponents;
}

void refuse_invalid(Call& call, const Field& m, const Closure& closure, Product product) {
  // The statuses are found again, so that no call has to keep them for this.
  Census census;
  Pass pass{.operations = operations_of(closure), .inputs = {m}, .scratch_bytes = 1};
  pass.work = [&](const Block& block) {
    const Array status = block.device.allocate({block.cells}, DType::uint8);
    block.engine.invert({closure, product, block.cells, block.inputs[0], {}, {}, status.as<std::uint8_t>()});
    std::vector<std::uint8_t> seen(block.cells);
    call.copy(status, ArrayView(seen.data(), status.shape));
    for (Index i = 0; i < block.cells; ++i) census.note(seen[i] == Status::kInvalid, block.first + i);
  };
  run_alone(call, call.device(), pass, m.cells());
  if (census.count == 0) return;
  call.fail(
      "{} of {} cells {} invalid, the first being {}: a moment is not finite, the mass is negative, or the result "
      R"(would overflow. Mend them, or pass errors="flag" to get NaN there.)",
      census.count, m.cells(), census.count == 1 ? "is" : "are", m.name_of_cell("m", census.first));
}

}  // namespace hr::moments
