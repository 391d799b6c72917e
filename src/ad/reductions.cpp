// Sums and what follows from them, and extrema.
#include <algorithm>

#include "ad/border.h"
#include "ad/tape.h"
#include "runtime/host_memory.h"

namespace hr::ad {
namespace {

/// The longest line that a recording takes layer by layer, so that it can be fused.
constexpr Index kMostRecordedLayers = 32;

/// An array with the axes that go joined into a last one.
struct Lines {
  State state;
  Shape result;  ///< What the caller expects.
  Index length = 1;

  Lines(std::string_view name, const State& x, const Axes& axes, bool keepdims) : result(x.shape()) {
    std::vector<int> going = checked_axes(name, axes, x.ndim());
    std::ranges::sort(going);
    const State moved = x.permuted(with_last(going, x.ndim()));
    const Shape kept = part_of(moved.shape(), 0, x.ndim() - static_cast<int>(going.size()));
    for (const int axis : going) length *= std::exchange(result[axis], 1);
    if (!keepdims) result = kept;
    state = moved.reshaped(joined(kept.size() < Shape::kMaxAxes ? kept : Shape{size_of(kept)}, {length}));
  }

  int last() const { return state.ndim() - 1; }
  Dual layer(Index k) const {
    return Dual(state.viewed([axis = last(), k](const Tensor& tensor) { return tensor.picked(axis, k); }));
  }
  Dual finished(const State& reduced) const { return Dual(reduced.reshaped(result)); }
};

/// Sums of sums could grow without bound, so they merge now. A sum of slots can wait until it is next broadcast.
Rows summed_rows(const Frame& frame, const Rows& terms, const Entries& sums) {
  Rows result(frame, sums);
  result.settled = terms.rest ? 0 : std::max<Index>(sums.size() - 1, 0);
  return tidied(result);
}

/// Element i of the result adds the flat elements from `starts[i]` up to `starts[i + 1]`.
// NOLINTNEXTLINE(misc-no-recursion): a replay's operands are not recorded
State summed_ranges(const State& x, const Tensor& starts) {
  if (x.is_recorded()) {
    return record({.kind = Step::Kind::total,
                   .frame = x.value.with(Shape{starts.size() - 1}),
                   .replay = [starts](const States& in) { return summed_ranges(in[0], starts); },
                   .name = "a long sum, a sparse product or a scatter_add"},
                  {x});
  }
  const Tensor sums = reduce(Reduction::sum, x.value, starts);
  return x.with(sums, [&](const Rows& rows) { return summed_rows(sums, rows, rows.entries().grouped(starts)); });
}

/// The flat place of each line's first largest element, or first NaN.
Tensor first_largest(std::string_view name, const Tensor& values) {
  const int last = values.ndim() - 1;
  if (values.shape[last] == 0) fail(name, "there are no elements to choose from.");
  const Tensor dense = values.dense();
  const Tensor largest = reduce(Reduction::largest, dense).reshaped(with_extent(values.shape, last, 1));
  const Tensor wins = equals(dense, largest) + differs(dense, dense);
  const Tensor places = Tensor::ramp(dense);
  return -reduce(Reduction::largest, choose(wins, -places, integer(places, -dense.size())));
}

/// Of some layers of a recording, by halves: the first of equals wins, and so does the first NaN.
// NOLINTNEXTLINE(misc-no-recursion): to the depth of a logarithm
Dual extreme_layer(const Lines& lines, Index first, Index count, double sign) {
  if (count == 1) return lines.layer(first);
  const Dual a = extreme_layer(lines, first, count / 2, sign);
  const Dual b = extreme_layer(lines, first + count / 2, count - count / 2, sign);
  return where((sign > 0 ? a >= b : a <= b) | isnan(a), a, b);
}

Dual extremum(std::string_view name, const Dual& x, const Axes& axes, bool keepdims, double sign) {
  const Lines lines(name, x.state(), axes, keepdims);
  const Replay chosen = [name, sign](const States& in) {
    return in[0].gathered(first_largest(name, in[0].value * sign));
  };
  if (!x.is_recorded() || lines.length == 0) return lines.finished(chosen({lines.state}));
  if (lines.length <= kMostRecordedLayers) return lines.finished(extreme_layer(lines, 0, lines.length, sign).state());
  return lines.finished(record({.frame = lines.state.value.with(part_of(lines.state.shape(), 0, lines.last())),
                                .replay = chosen,
                                .name = "an extremum of many elements",
                                .widest = [](const States& in) { return sum(Dual(in[0]), -1).state(); }},
                               {lines.state}));
}

Array place_of_extremum(std::string_view name, const Dual& x, std::optional<int> axis, bool keepdims, double sign,
                        const Context& context) {
  const Lines lines(name, State::constant(concrete(name, x.state()).value), axis ? Axes(*axis) : Axes(), keepdims);
  const Tensor places = first_largest(name, lines.state.value * sign);
  return deliver(map(Op::modulo, {places, integer(places, lines.length)}).reshaped(lines.result), context);
}

/// A sparse matrix's parts, checked.
Entries received_rows(const Matrix& a, const Place& place) {
  constexpr std::string_view kName = "matmul";
  if (!a.is_sparse() || a.data.ndim() != 1 || a.indices.shape != a.data.shape || a.indptr.ndim() != 1 || a.rows() < 0) {
    fail(kName, "A must be in compressed sparse rows, with an index for each entry.");
  }
  const Entries rows{receive_integers(kName, "A.indptr", a.indptr, place),
                     receive(kName, a.data, place, float_type(kName, "A.data", a.data)),
                     receive_integers(kName, "A.indices", a.indices, place)};
  require_within<InputError>(kName, "A.indptr", rows.starts, 0, rows.size() + 1);
  if (least_of(lengths_of(rows.starts)) < 0) fail(kName, "A.indptr must ascend.");
  const Index first = least_of(rows.starts);
  const Index count = last_of(rows.starts) - first;
  Entries used{rows.starts - first, rows.coef.sliced(0, first, count), rows.index.sliced(0, first, count)};
  require_within<InputError>(kName, "A.indices", used.index, 0, a.cols());
  return used;
}

}  // namespace

Dual sum(const Dual& x, const Axes& axes, bool keepdims) {
  constexpr Index kFewLayers = 16;
  const Lines lines("sum", x.state(), axes, keepdims);
  const State& all = lines.state;
  const auto widest = static_cast<Index>(std::max(all.first.slots.size(), all.second.slots.size()));
  if (lines.length > 0 && lines.length <= (x.is_recorded() ? kMostRecordedLayers : kFewLayers) &&
      lines.length * widest <= Rows::kMostSlots && !all.first.rest &&
      !all.second.rest) {  // Layer by layer, so that slots stay slots.
    Dual total = lines.layer(0);
    for (Index k = 1; k < lines.length; ++k) total += lines.layer(k);
    return lines.finished(total.state());
  }
  return lines.finished(summed_ranges(all, Tensor::ramp(all.value.list(size_of(lines.result) + 1)) * lines.length));
}

Dual mean(const Dual& x, const Axes& axes, bool keepdims) {
  double count = 1;
  for (const int axis : checked_axes("mean", axes, x.ndim())) count *= static_cast<double>(x.shape()[axis]);
  return sum(x, axes, keepdims) / count;
}

Dual prod(const Dual& x, const Axes& axes, bool keepdims) {
  constexpr Index kInTurn = 64;
  Lines lines("prod", x.state(), axes, keepdims);
  if (lines.length == 0) return Dual(x.state().with(Tensor::full(x.state().value.with(lines.result), 1)));
  // Long lines first multiply neighbours, so that the work does not grow as the square of their length.
  for (; lines.length > kInTurn; lines.length = lines.state.shape()[lines.last()]) {
    const Index even = round_up(lines.length, 2);
    const Dual all(
        lines.state.padded(filled(lines.last() + 1, 0), with_extent(lines.state.shape(), lines.last(), even), 1));
    lines.state = (all[{Ellipsis(), Slice{0, {}, 2}}] * all[{Ellipsis(), Slice{1, {}, 2}}]).state();
  }
  Dual product = lines.layer(0);
  for (Index k = 1; k < lines.length; ++k) product *= lines.layer(k);
  return lines.finished(product.state());
}

Dual min(const Dual& x, const Axes& axes, bool keepdims) { return extremum("min", x, axes, keepdims, -1); }
Dual max(const Dual& x, const Axes& axes, bool keepdims) { return extremum("max", x, axes, keepdims, 1); }

Array argmin(const Dual& x, std::optional<int> axis, bool keepdims, const Context& context) {
  return place_of_extremum("argmin", x, axis, keepdims, -1, context);
}
Array argmax(const Dual& x, std::optional<int> axis, bool keepdims, const Context& context) {
  return place_of_extremum("argmax", x, axis, keepdims, 1, context);
}

Dual norm(const Dual& x, const Axes& axes, bool keepdims, double p) {
  checked_axes("norm", axes, x.ndim());
  if (std::isinf(p)) return extremum("norm", abs(x), axes, keepdims, p > 0 ? 1 : -1);
  if (!(p > 0)) fail("norm", "ord is {}; it must be positive or infinite.", p);
  if (p == 1) return sum(abs(x), axes, keepdims);
  return p == 2 ? sqrt(sum(square(x), axes, keepdims)) : power(sum(power(abs(x), p), axes, keepdims), 1 / p);
}

// NOLINTNEXTLINE(misc-no-recursion): a replay's operands are not recorded
Dual cumsum(const Dual& x, int axis) {
  axis = checked_axis("cumsum", axis, x.ndim());
  if (x.is_recorded()) {
    const Replay again = [axis](const States& in) { return cumsum(Dual(in[0]), axis).state(); };
    return Dual(record({.frame = x.state().value, .replay = again, .name = "a cumsum", .widest = again}, {x.state()}));
  }
  const State lines = moveaxis(x, {axis}, {-1}).state();
  const Tensor sums = cumulate(lines.value);
  const State result = lines.with(sums, [&](const Rows& rows) {
    const Entries entries = rows.entries();
    const Tensor places = Tensor::ramp(sums);
    const Tensor firsts = gather(entries.starts, places.sliced(sums.ndim() - 1, 0, 1).broadcast(sums.shape));
    return summed_rows(sums, rows, entries.ranges(firsts, gather(entries.starts, places + 1) - firsts));
  });
  return moveaxis(Dual(result), {-1}, {axis});
}

Dual diff(const Dual& x, int n, int axis) {
  if (n < 0) fail("diff", "n is {}; it must not be negative.", n);
  axis = checked_axis("diff", axis, x.ndim());
  Dual result = x;
  for (Index left = x.shape()[axis] - 1; n > 0 && left >= 0; --n, --left) {
    result = Dual(result.state().sliced(axis, 1, left)) - Dual(result.state().sliced(axis, 0, left));
  }
  return result;
}

Dual matmul(const Dual& a, const Dual& b) {
  if (a.ndim() == 0 || b.ndim() == 0 || a.shape()[a.ndim() - 1] != b.shape()[std::max(b.ndim() - 2, 0)]) {
    fail("matmul", "arrays of the shapes {} and {} cannot be multiplied.", a.shape().text(), b.shape().text());
  }
  if (b.ndim() == 1) return sum(a * b, -1);
  const Dual columns = moveaxis(b, {-2}, {-1});
  if (a.ndim() == 1) return sum(a * columns, -1);
  common_shape("matmul", part_of(a.shape(), 0, a.ndim() - 2), part_of(b.shape(), 0, b.ndim() - 2));
  return sum(expand_dims(a, {-2}) * expand_dims(columns, {-3}), -1);
}

Dual sparse_matmul(const Matrix& a, const Dual& x) {
  const Entries rows = received_rows(a, x.state().value.place);
  if (x.ndim() == 0 || x.shape()[0] != a.cols()) {
    fail("matmul", "A has shape {} and x {}; they cannot be multiplied.", a.shape().text(), x.shape().text());
  }
  const Shape others = part_of(x.shape(), 1);
  const Index lines = size_of(others);
  const State columns = x.state().reshaped({a.cols(), lines}).permuted({1, 0});
  const Dual terms = Dual(columns.taken(1, rows.index)) * Dual(State::constant(rows.coef));
  const Tensor firsts =
      Tensor::ramp(rows.starts.with(Shape{lines, 1})) * rows.size() + rows.starts.sliced(0, 0, a.rows());
  const Tensor starts = concatenated({firsts.flat(), Tensor::ramp(firsts.list(1), terms.size())}, 0);
  const State sums = summed_ranges(terms.state(), starts).reshaped({lines, a.rows()});
  return Dual(sums.permuted({1, 0}).reshaped(joined({a.rows()}, others)));
}

Dual scatter_add(const Dual& x, const ArrayView& target, Index size) {
  constexpr std::string_view kName = "scatter_add";
  if (target.shape != x.shape())
    fail(kName, "target has shape {}, but x has {}.", target.shape.text(), x.shape().text());
  if (size < 0) fail(kName, "size is {}; it must not be negative.", size);
  checked_bytes({size}, DType::float64);
  const Tensor targets = receive_integers(kName, "target", target, x.state().value.place);
  require_within<IndexError>(kName, "target", targets, 0, size);
  const Tensor order = order_of(targets, size);
  return Dual(summed_ranges(x.state().gathered(order), starts_of(gather(targets, order), size)));
}

}  // namespace hr::ad
