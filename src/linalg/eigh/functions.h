// f(A) = V f(w) V', and the gradients of that and of the decomposition itself.
#pragma once

#include "linalg/eigh/mapping.h"
#include "linalg/eigh/warm_start.h"

namespace hr::linalg::spectral {

/// The ascending values of a chunk's matrices, and a function of them.
template <class R>
struct Spectra {
  Stack<R> w;
  Stack<double> f;
  Mapping mapping;
  int n;
  double noise;

  HR_PORTABLE Mapped of(Index b) const { return {mapping, w(b, 0, 0), w(b, 0, n - 1), noise}; }
};

/// Decomposes into `spectra.w` and `v`, and fills `spectra.f`. If there are `scales`, those must fit the format,
/// and scales[b] suits the largest.
template <class T, class Backend>
void map_spectra(Backend& backend, const Request& request, const Spectra<RealOf<T>>& spectra, Stack<T> v,
                 Scale<double>* scales) {
  using R = RealOf<T>;
  decompose(backend, request, spectra.w.data, v.data);
  const Record<R> record{request.status.as<std::int32_t>()};
  backend.each(request.a.shape[0], 1, spectra.n,
               [=] HR_TASK(Index b, int /*row*/, int j) { spectra.f.at(b, 0, j) = spectra.of(b)(spectra.w(b, 0, j)); });
  backend.each(request.a.shape[0], 1, 1, [=] HR_TASK(Index b, int /*row*/, int /*col*/) {
    double largest = 0;
    for (int j = 0; j < spectra.n; ++j) {
      if (!spectra.of(b).is_in_domain(spectra.w(b, 0, j))) record.fail(b, EighStatus::outside_domain);
      largest = max(largest, abs(spectra.f(b, 0, j)));
    }
    if (scales == nullptr) return;
    if (largest > Format<R>::kLargest) record.fail(b, EighStatus::overflow);
    scales[b] = Scale<double>(largest);
  });
}

/// Working memory for `map_spectra`.
template <class R>
struct SpectraRoom {
  Scratch<R> w;
  Scratch<double> f;
  Spectra<R> spectra;

  SpectraRoom(Executor& device, Index count, int n, const Mapping& mapping)
      : w(device, count, 1, n),
        f(device, count, 1, n),
        spectra{w.stack, f.stack, mapping, n, noise_of(n, Format<R>::kSpacing)} {}
};

template <class T>
HR_PORTABLE T undone(const Scale<double>& scale, T x) {
  using R = RealOf<T>;
  if constexpr (kIsComplex<T>) {
    return T(undone(scale, x.re), undone(scale, x.im));
  } else {
    return static_cast<R>(scale.undo(static_cast<double>(x)));
  }
}

/// `out` holds V meanwhile.
template <class T, class Backend>
void apply_function(Backend& backend, const Request& request, const Mapping& mapping, Stack<T> out) {
  using R = RealOf<T>;
  const Index count = request.a.shape[0];
  const int n = static_cast<int>(request.a.shape[1]);
  const SpectraRoom<R> room(backend.executor(), count, n, mapping);
  const Stack<double> f = room.f.stack;
  const Scratch<Scale<double>> scale_room(backend.executor(), count, 1, 1);
  Scale<double>* scales = scale_room.stack.data;
  map_spectra(backend, request, room.spectra, out, scales);

  const Scratch<T> matrices[] = {{backend.executor(), count, n, n}, {backend.executor(), count, n, n}};
  const Stack<T> weighted = matrices[0].stack;
  const Stack<T> x = matrices[1].stack;
  const Record<R> record{request.status.as<std::int32_t>()};
  backend.each(count, n, n, [=] HR_TASK(Index b, int i, int j) {
    weighted.at(b, i, j) = static_cast<R>(scales[b].apply(f(b, 0, j))) * out(b, i, j);
  });
  multiply<T>(backend, {count, n, weighted, out.adjoint(), x});
  backend.each(count, n, n, [=] HR_TASK(Index b, int i, int j) {
    out.at(b, i, j) = record.has_failed(b) ? T(not_a_number<R>()) : undone(scales[b], x.hermitian(b, i, j));
  });
}

/// out = the Hermitian part of V inner V'. `out` may be V; `inner` and `spare` are lost.
template <class T, class Backend>
void turn_back(Backend& backend, Index count, int n, Stack<T> v, Stack<T> inner, Stack<T> spare, Stack<T> out) {
  multiply<T>(backend, {count, n, v, inner, spare});
  multiply<T>(backend, {count, n, spare, v.adjoint(), inner});
  backend.each(count, n, n, [=] HR_TASK(Index b, int i, int j) { out.at(b, i, j) = hermitian_part(inner, b, i, j); });
}

/// grad A = V (K o (V' G V)) V', where K holds the divided differences of f, and G is the Hermitian part of grad X.
template <class T, class Backend>
void differentiate_function(Backend& backend, const Request& request, const Mapping& mapping, Stack<T> grad_x,
                            Stack<T> out) {
  using R = RealOf<T>;
  const Index count = request.a.shape[0];
  const int n = static_cast<int>(request.a.shape[1]);
  const SpectraRoom<R> room(backend.executor(), count, n, mapping);
  const Spectra<R> spectra = room.spectra;
  map_spectra(backend, request, spectra, out, nullptr);

  const Scratch<T> matrices[] = {{backend.executor(), count, n, n}, {backend.executor(), count, n, n}};
  const Stack<T> inner = matrices[0].stack;
  const Stack<T> spare = matrices[1].stack;
  const Record<R> record{request.status.as<std::int32_t>()};
  backend.each(count, n, n,
               [=] HR_TASK(Index b, int i, int j) { inner.at(b, i, j) = hermitian_part(grad_x, b, i, j); });
  multiply<T>(backend, {count, n, inner, out, spare});
  multiply<T>(backend, {count, n, out.adjoint(), spare, inner});
  backend.each(count, n, n, [=] HR_TASK(Index b, int i, int j) {
    const Slope slope =
        spectra.of(b).slope(spectra.w(b, 0, i), spectra.w(b, 0, j), spectra.f(b, 0, i), spectra.f(b, 0, j));
    inner.at(b, i, j) = slope.times(inner(b, i, j));
  });
  backend.each(count, 1, 1, [=] HR_TASK(Index b, int /*row*/, int /*col*/) {
    if (!spectra.of(b).is_shifted()) return;
    // The least value moves all the others, and its own argument not at all.
    double others = 0;
    for (int j = 1; j < n; ++j) others += real(inner(b, j, j));
    inner.at(b, 0, 0) = number<T>(-others);
  });
  turn_back(backend, count, n, out, inner, spare, out);

  const Stack<double> poisons = spectra.f;
  backend.each(count, 1, n, [=] HR_TASK(Index b, int /*row*/, int j) {
    R given = 0;
    R made = 0;
    for (int i = 0; i < n; ++i) {
      given = add_poison(grad_x(b, i, j), given);
      made = add_poison(out(b, i, j), made);
    }
    poisons.at(b, 0, j) = !(given == 0) ? 2 : made == 0 ? 0 : 1;
  });
  backend.each(count, 1, 1, [=] HR_TASK(Index b, int /*row*/, int /*col*/) {
    double worst = 0;
    for (int j = 0; j < n; ++j) worst = max(worst, poisons(b, 0, j));
    if (worst > 0) record.fail(b, worst > 1 ? EighStatus::not_finite : EighStatus::overflow);
  });
  backend.each(count, n, n, [=] HR_TASK(Index b, int i, int j) {
    if (record.has_failed(b)) out.at(b, i, j) = T(not_a_number<R>());
  });
}

/// A complex vector's phase is fixed by its pivot, in row k: that takes i Im(M_jj) / v_kj from grad V at (k, j).
template <class T, class Backend>
void account_for_phases(Backend& backend, Index count, int n, Stack<T> v, Stack<T> m) {
  using R = RealOf<T>;
  const Scratch<std::int32_t> row_room(backend.executor(), count, 1, n);
  const Scratch<T> change_room(backend.executor(), count, 1, n);
  const Stack<std::int32_t> rows = row_room.stack;
  const Stack<T> changes = change_room.stack;
  backend.each(count, 1, n, [=] HR_TASK(Index b, int /*row*/, int j) {
    int k = 0;
    for (int i = 1; i < n; ++i) k = square(v(b, i, j)) > square(v(b, k, j)) ? i : k;
    rows.at(b, 0, j) = k;
    changes.at(b, 0, j) = T(R(0), imag(m(b, j, j)) / square(v(b, k, j))) * v(b, k, j);
  });
  backend.each(count, n, n, [=] HR_TASK(Index b, int i, int j) {
    m.at(b, i, j) = m(b, i, j) - conj(v(b, rows(b, 0, j), i)) * changes(b, 0, j);
  });
}

/// grad A = V (diag(grad w) + F o (M - M') / 2) V', where M = V' grad V and F_ij = 1 / (w_j - w_i).
template <class T, class Backend>
void differentiate_eigh(Backend& backend, const Gradients& gradients, Stack<T> out) {
  using R = RealOf<T>;
  const Index count = gradients.v.shape[0];
  const int n = static_cast<int>(gradients.v.shape[1]);
  const Stack<R> w(gradients.w);
  const Stack<R> grad_w(gradients.grad_w);
  const double gap_tol = gradients.gap_tol;
  const bool with_vectors = static_cast<bool>(gradients.grad_v);
  const Scratch<T> matrices[] = {{backend.executor(), count, n, n}, {backend.executor(), count, n, n}};
  const Scratch<double> gap_room(backend.executor(), count, 1, 1);
  const Stack<T> inner = matrices[0].stack;
  const Stack<T> m = matrices[1].stack;
  double* gaps = gap_room.stack.data;

  copy(backend, count, n, Stack<T>(gradients.v), out);
  if (with_vectors) {
    copy(backend, count, n, Stack<T>(gradients.grad_v), inner);
    multiply<T>(backend, {count, n, out.adjoint(), inner, m});
    if constexpr (kIsComplex<T>) account_for_phases(backend, count, n, out, m);
  }
  backend.each(count, 1, 1, [=] HR_TASK(Index b, int /*row*/, int /*col*/) {
    R largest = 0;
    for (int j = 0; j < n; ++j) largest = max(largest, abs(w(b, 0, j)));
    gaps[b] = gap_tol * largest;
  });
  backend.each(count, n, n, [=] HR_TASK(Index b, int i, int j) {
    const double gap = static_cast<double>(w(b, 0, j)) - w(b, 0, i);
    T entry = T(i == j && grad_w.data != nullptr ? grad_w(b, 0, j) : R(0));
    if (with_vectors && i != j && !(abs(gap) <= gaps[b])) {
      entry = static_cast<R>(0.5 / gap) * (m(b, i, j) - conj(m(b, j, i)));
    }
    inner.at(b, i, j) = entry;
  });
  turn_back(backend, count, n, out, inner, m, out);
}

}  // namespace hr::linalg::spectral
