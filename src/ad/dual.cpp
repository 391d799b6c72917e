// Making arrays of unknowns, and reading their derivatives.
#include <limits>

#include "ad/border.h"
#include "ad/derivatives.h"
#include "ad/tape.h"
#include "ad/tolerances.h"

namespace hr::ad {
namespace {

// Leaves room for the sums and products that indices go through.
constexpr Index kMostUnknowns = Index{1} << 61;

/// Of the caller's values, where the context says.
Tensor received(std::string_view name, std::string_view argument, const ArrayView& values, const Context& context) {
  const DType dtype = float_type(name, argument, values);
  return receive(name, values, choose_place(name, values, context),
                 values.dtype == DType::uint8 ? DType::float64 : dtype);
}

Rows simplified(const Rows& rows, const Pruning& pruning, Index bound, const SimplifyOptions& options) {
  const Entries sums = rows.merged(pruning, bound);
  const Index widest = sums.longest();
  require_width(options, widest);
  const Index width = options.width.value_or(widest);
  if (is_worth_padding(rows.size(), width, sums.size())) return {rows, sums.packed(width)};
  Rows result(rows, sums);
  result.least_width = width;
  return result;
}

/// A vector that the caller gave with a context.
Tensor received_beside(std::string_view name, std::string_view argument, const ArrayView& given, const Shape& shape,
                       const Tensor& value, const Context& context) {
  const DType own = float_type(name, argument, given);
  if (given.shape != shape) fail(name, "{} has shape {}; it must be {}.", argument, given.shape.text(), shape.text());
  if (given.device.is_gpu()) engine_at({given.device}).wait({given.device}, context.stream);
  return receive(name, given, value.place, value.dtype == DType::float64 ? value.dtype : own);
}

}  // namespace

Dual::Dual(double value) : Dual(value, DType::float64) {
  State weak = state();
  weak.is_weak = true;
  *this = Dual(std::move(weak));
}

Dual::Dual(double value, DType dtype) {
  if (!is_float(dtype)) fail("constant", "dtype is {}; it must be float32 or float64.", name_of(dtype));
  *this = Dual(State::constant(scalar({.dtype = dtype}, value)));
}

Dual::Dual(const ArrayView& values)
    : Dual(State::constant(
          receive("constant", values, {values.device, values.device}, float_type("constant", "an operand", values)))) {}

Dual::Dual(State state) : state_(std::make_shared<const State>(std::move(state))) {}

const Shape& Dual::shape() const { return state_->shape(); }
Index Dual::size() const { return state_->size(); }
DType Dual::dtype() const { return state_->value.dtype; }
Device Dual::device() const { return state_->value.place.device; }
Index Dual::n_vars() const { return state_->n_vars; }
int Dual::order() const { return state_->order; }
bool Dual::is_recorded() const { return state_->is_recorded(); }

Array Dual::value(const Context& context) const { return deliver(concrete("value", state()).value, context); }

Array Dual::coef(const Context& context) const {
  return deliver(concrete("coef", state()).first.packed(n_vars()).coef.at(state_->value.place), context);
}

Array Dual::index(const Context& context) const {
  return deliver(concrete("index", state()).first.packed(n_vars()).index.at(state_->value.place), index_type(n_vars()),
                 context);
}

Dual Dual::astype(DType to) const {
  if (!is_float(to)) fail("astype", "dtype is {}; derivatives need float32 or float64.", name_of(to));
  return Dual(state_->as_type(to));
}

Dual Dual::simplify(const SimplifyOptions& options) const {
  const Pruning pruning = pruning_of(options, dtype());
  // A plan merges by itself, but cannot prune.
  if (is_recorded() && pruning.atol == 0 && pruning.rtol == 0 && !options.width) return *this;
  State result = concrete("simplify", state());
  result.first = simplified(result.first, pruning, n_vars(), options);
  if (!result.second.is_empty()) result.second = simplified(result.second, pruning, n_vars() * kPairBase, {});
  return Dual(std::move(result));
}

Matrix Dual::to_csr(const Context& context) const { return deliver(jacobian_of(state()), n_vars(), context); }

Triplets Dual::triplets(const Context& context) const {
  const Entries j = jacobian_of(state());
  const DType integers = index_type(std::max(n_vars(), size()));
  return {deliver(j.coef, context), deliver(j.owners(), integers, context), deliver(j.index, integers, context)};
}

Array Dual::to_dense(const Context& context) const {
  const Tensor dense = Tensor::full(state_->value.with(Shape{size(), n_vars()}), 0).dense();
  const Entries j = jacobian_of(state());
  scatter(j.coef, j.owners() * n_vars() + j.index, dense);
  return deliver(dense, context);
}

Array Dual::jvp(const ArrayView& h, const Context& context) const {
  const Tensor step = received_beside("jvp", "h", h, {n_vars()}, state_->value, context);
  const Entries j = concrete("jvp", state()).first.entries();
  const Tensor terms = map(Op::chain, {gather(step, j.index), j.coef.as_type(step.dtype)});
  return deliver(reduce(Reduction::sum, terms, j.starts).reshaped(shape()), context);
}

Array Dual::vjp(const ArrayView& w, const Context& context) const {
  const Tensor weights = received_beside("vjp", "w", w, shape(), state_->value, context);
  const State own = concrete("vjp", state()).as_type(weights.dtype);
  return deliver(column_sums(scaled(weights, own.first), n_vars()).at(weights.place), context);
}

bool Dual::is_elliptic(double atol) const {
  if (!(atol >= 0)) fail("is_elliptic", "atol is {}; it must be zero or more.", atol);
  const Entries j = jacobian_of(state());
  const Tensor off_diagonal = choose(differs(j.index, j.owners()), j.coef, like(j.coef, 0));
  const Tensor rounding = reduce(Reduction::sum, map(Op::abs, {j.coef}), j.starts) * (2 * epsilon_of(dtype()));
  return largest_of(off_diagonal) <= atol && largest_of(-reduce(Reduction::sum, j.coef, j.starts) - rounding) <= atol;
}

Array Dual::gradient(const Context& context) const { return deliver(gradient_of(state()), context); }

Matrix Dual::hessian(const Context& context) const {
  return deliver(hessian_of("hessian", state()), n_vars(), context);
}

Dual variable(const ArrayView& x, const VariableOptions& options, const Context& context) {
  return variables({x}, options, context)[0];
}

std::vector<Dual> variables(const std::vector<ArrayView>& arrays, const VariableOptions& options,
                            const Context& context) {
  if (options.order != 1 && options.order != 2) fail("variable", "order is {}; it must be 1 or 2.", options.order);
  if (options.start < 0) fail("variable", "start is {}; it must not be negative.", options.start);
  Index n_vars = std::min(options.start, kMostUnknowns + 1);
  for (const ArrayView& x : arrays) {
    n_vars += x.size();
    if (x.device != arrays[0].device) {
      fail("variables", "the arrays are on {} and {}; move them to one device.", arrays[0].device.name(),
           x.device.name());
    }
  }
  if (const Index most = options.order == 1 ? kMostUnknowns : kPairBase; n_vars > most) {
    fail("variable", "start and the sizes add up to more than the {} unknowns that order {} allows.", most,
         options.order);
  }
  std::vector<Dual> all;
  for (Index start = options.start; const ArrayView& x : arrays) {
    all.emplace_back(unknowns(received("variable", "x", x, context), start, n_vars, options.order));
    start += x.size();
  }
  return all;
}

Dual array(const ArrayView& value, const ArrayView& coef, const ArrayView& index, std::optional<Index> n_vars,
           const Context& context) {
  if (coef.shape != index.shape || coef.ndim() == 0 || part_of(coef.shape, 0, coef.ndim() - 1) != value.shape) {
    fail("array", "value has shape {}, coef {} and index {}; the last two must be value's and one more axis.",
         value.shape.text(), coef.shape.text(), index.shape.text());
  }
  if (n_vars && (*n_vars < 0 || *n_vars > kMostUnknowns)) {
    fail("array", "n_vars is {}; it must be from 0 to {}.", *n_vars, kMostUnknowns);
  }
  Tensor values = received("array", "value", value, context);
  if (float_type("array", "coef", coef) == DType::float64) values = values.as_type(DType::float64);
  const Tensor indices = receive_integers("array", "index", index, values.place);
  require_within<InputError>("array", "index", indices, 0, n_vars.value_or(kMostUnknowns));
  const Shape rows{values.size(), coef.shape[coef.ndim() - 1]};
  const Block block{receive("array", coef, values.place, values.dtype).reshaped(rows), indices.reshaped(rows)};
  const Index count = n_vars ? *n_vars : indices.size() > 0 ? greatest_of(indices) + 1 : 0;
  return Dual(State{values, Rows(values, block), Rows(values), count, 1});
}

Dual constant(const ArrayView& values, const Context& context) {
  return Dual(State::constant(received("constant", "the array", values, context)));
}

Dual full_like(const Dual& like, const Dual& fill, const std::optional<Shape>& shape) {
  const Shape& wanted = shape ? *shape : like.shape();
  if (!broadcasts_to(fill.shape(), wanted)) {
    fail("full_like", "fill_value has shape {}, which does not broadcast to {}.", fill.shape().text(), wanted.text());
  }
  const Dual nothing(like.state().with(scalar(like.state().value, 0)));
  return Dual(aligned("full_like", {nothing, fill})[1].as_type(like.dtype()).broadcast(wanted));
}

}  // namespace hr::ad
