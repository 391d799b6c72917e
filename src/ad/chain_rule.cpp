// Linear combinations, choices and products of rows.
#include <algorithm>
#include <limits>

#include "ad/rows.h"

namespace hr::ad {
namespace {

bool is_moderate(double scale) { return std::abs(scale) >= 0x1p-30 && std::abs(scale) <= 0x1p30; }

/// f c. Only the zeros of c are sure to stay.
Scaled times(const Scaled& f, const Scaled& c) {
  const double scale = f.scale * c.scale;
  if (c.is_number()) return {f.values.broadcast(c.values.shape), scale};
  if (f.is_number()) return {c.values, scale};
  return map(Op::chain, {f.values, c.values}, scale).broadcast(c.values.shape);
}

Scaled times(const Scaled& f, const Scaled& c, const Scaled& g, const Scaled& d) {
  return map(Op::chain, {f.values, c.values, g.values, d.values}, f.scale * c.scale, g.scale * d.scale);
}

void keep(Rows& rows, const Scaled& coef, const Tensor& index) {
  if (!coef.values.is_constant(0)) rows.slots.push_back({coef, index});
}

/// `visit(slot of a, slot of b, index)` for each index that either has. One of the two may be null.
template <class Visit>
void over_indices(const Rows& a, const Rows& b, const Visit& visit) {
  std::vector<const Slot*> left;
  left.reserve(b.slots.size());
  for (const Slot& slot : b.slots) left.push_back(&slot);
  for (const Slot& slot : a.slots) {
    const auto twin = std::ranges::find_if(left, [&](const Slot* other) { return other->index.is_same(slot.index); });
    visit(&slot, twin == left.end() ? nullptr : *twin, slot.index);
    if (twin != left.end()) left.erase(twin);
  }
  for (const Slot* slot : left) visit(nullptr, slot, slot->index);
}

/// A factor's element for each entry.
Tensor spread(const Tensor& factor, const Rows& rows) {
  if (factor.is_constant()) return scalar(factor, factor.constant);
  if (factor.size() == 1) return factor.reshaped({});
  return gather(factor.broadcast(rows.shape), rows.rest->owners());
}

Entries times(const Scaled& f, const Rows& rows) {
  Entries entries = *rows.rest;
  if (!f.is_number() || f.scale != 1) entries.coef = map(Op::chain, {spread(f.values, rows), entries.coef}, f.scale);
  return entries;
}

bool have_one_pattern(const Rows& a, const Rows& b) {
  return a.rest && b.rest && a.rest->size() == b.rest->size() && a.rest->index.is_same(b.rest->index) &&
         a.rest->starts.is_same(b.rest->starts);
}

void add_rest(Rows& sum, const Entries& entries) { sum.rest = sum.rest ? joined(*sum.rest, entries) : entries; }

}  // namespace

Scaled::Scaled(const Tensor& values, double scale) : values(values), scale(scale) {
  if (values.is_constant() && is_moderate(values.constant * scale)) {
    this->scale *= values.constant;
    this->values.constant = 1;
  } else if (!is_moderate(scale)) {
    this->values = map(Op::chain, {scalar(values, scale), values});
    this->scale = 1;
  }
}

Rows combine(const Scaled& f, const Rows& a, const Scaled& g, const Rows& b) {
  Rows sum(static_cast<const Frame&>(a));
  over_indices(a, b, [&](const Slot* left, const Slot* right, const Tensor& index) {
    keep(sum,
         !right  ? times(f, left->coef)
         : !left ? times(g, right->coef)
                 : times(f, left->coef, g, right->coef),
         index);
  });
  if (have_one_pattern(a, b)) {
    sum.rest = *a.rest;
    sum.rest->coef =
        map(Op::chain, {spread(f.values, a), a.rest->coef, spread(g.values, b), b.rest->coef}, f.scale, g.scale);
  } else {
    if (a.rest) add_rest(sum, times(f, a));
    if (b.rest) add_rest(sum, times(g, b));
  }
  sum.settled = std::max(a.settled, b.settled);
  return tidied(std::move(sum));
}

Rows choose(const Tensor& mask, const Rows& yes, const Rows& no) {
  Rows chosen(static_cast<const Frame&>(yes));
  const Scaled zero = Tensor::full(chosen, 0);
  over_indices(yes, no, [&](const Slot* left, const Slot* right, const Tensor& index) {
    const Scaled& a = left != nullptr ? left->coef : zero;
    const Scaled& b = right != nullptr ? right->coef : zero;
    const bool agree = a.scale == b.scale && a.values.is_same(b.values);
    keep(chosen, agree ? a : map(Op::select, {mask, a.values, b.values}, a.scale, b.scale), index);
  });
  if (have_one_pattern(yes, no)) {
    chosen.rest = *yes.rest;
    chosen.rest->coef = choose(spread(mask, yes), yes.rest->coef, no.rest->coef);
  } else {
    const auto where = [](const Tensor& wanted, const Rows& rows) {
      return rows.rest->filtered(spread(wanted, rows).broadcast(rows.rest->coef.shape));
    };
    if (yes.rest) add_rest(chosen, where(mask, yes));
    if (no.rest) add_rest(chosen, where(1 - mask, no));
  }
  chosen.settled = std::max(yes.settled, no.settled);
  return tidied(std::move(chosen));
}

Rows outer(const Rows& a, const Rows& b, bool mirrored) {
  Rows product(static_cast<const Frame&>(a));
  if (a.is_empty() || b.is_empty()) return product;
  if (a.rest || b.rest || std::ssize(a.slots) * std::ssize(b.slots) * (mirrored ? 2 : 1) > Rows::kMostSlots) {
    const Entries left = a.merged(kExactZeros, kPairBase);
    const Entries right = &a == &b ? left : b.merged(kExactZeros, kPairBase);
    return {a, mirrored ? joined(outer(left, right), outer(right, left)) : outer(left, right)};
  }
  Rows mirror = product;
  for (const Slot& left : a.slots) {
    const Tensor row = left.index * kPairBase;
    for (const Slot& right : b.slots) {
      const double scale = left.coef.scale * right.coef.scale;
      const Scaled coef = left.coef.is_number()    ? Scaled(right.coef.values, scale)
                          : right.coef.is_number() ? Scaled(left.coef.values, scale)
                                                   : map(Op::couple, {left.coef.values, right.coef.values}, scale);
      keep(product, coef, row + right.index);
      if (mirrored) keep(mirror, coef, right.index * kPairBase + left.index);
    }
  }
  return mirrored ? product + mirror : product;
}

}  // namespace hr::ad
