// Results that have no derivatives: masks, and functions that move in steps.
#include <limits>

#include "ad/border.h"
#include "ad/tape.h"

namespace hr::ad {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Dual stepped(Op op, const Dual& x) { return Dual(plain_result(op, {x.state()})); }

Mask compared(std::string_view name, Op op, const Dual& a, const Dual& b) {
  const auto without_rows = [](const Dual& x) {
    State state = x.state();
    state.first = state.second = Rows(state.value);
    return Dual(std::move(state));
  };
  common_shape(name, a.shape(), b.shape());
  return Mask(Dual(plain_result(op, aligned(name, {without_rows(a), without_rows(b)}))));
}

}  // namespace

Mask::Mask(const Dual& truth) {
  State state = (truth.order() > 0 ? truth.detached() : truth).state();
  state.is_weak = true;
  state_ = std::make_shared<const State>(std::move(state));
}

Array Mask::value(const Context& context) const {
  if (state_->is_recorded()) {
    fail<NotRecordable>("compile", "a branch or an index on values cannot be recorded; choose by where.");
  }
  return deliver(state_->value, DType::uint8, context);
}

Dual Mask::numbers() const { return Dual(*state_); }

Dual Dual::detached() const { return stepped(Op::convert, *this); }

Mask less(const Dual& a, const Dual& b) { return compared("less", Op::less, a, b); }
Mask less_equal(const Dual& a, const Dual& b) { return compared("less_equal", Op::less_equal, a, b); }
Mask equal(const Dual& a, const Dual& b) { return compared("equal", Op::equal, a, b); }
Mask not_equal(const Dual& a, const Dual& b) { return compared("not_equal", Op::not_equal, a, b); }
Mask isnan(const Dual& x) { return not_equal(x, x); }
Mask isinf(const Dual& x) { return equal(abs(x.detached()), kInfinity); }
Mask isfinite(const Dual& x) { return less(abs(x.detached()), kInfinity); }

Dual sign(const Dual& x) { return stepped(Op::sign, x); }
Dual floor(const Dual& x) { return stepped(Op::floor, x); }
Dual ceil(const Dual& x) { return stepped(Op::ceil, x); }
Dual trunc(const Dual& x) { return stepped(Op::trunc, x); }
Dual rint(const Dual& x) { return stepped(Op::rint, x); }

}  // namespace hr::ad
