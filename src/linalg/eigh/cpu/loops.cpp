#include "linalg/eigh/cpu/loops.h"

#include <algorithm>

#include "runtime/cpu/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "linalg/eigh/cpu/loops.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file again for each target.
#include "linalg/eigh/cpu/numbers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hr::linalg::spectral::cpu::HWY_NAMESPACE {
namespace {

namespace simd = hr::HWY_NAMESPACE;
using simd::Pack;

template <class R>
HWY_INLINE Pack<R> counting_from(int first) {
  return Pack<R>(simd::hn::Iota(typename Pack<R>::Tag(), static_cast<R>(first)));
}

// Floor: the triangle is read and written once, from L2. Several columns at a time share the loads of the vectors.
template <class R>
void update_and_multiply(R* b, int stride, int first, int n, const R* y, const R* q, const R* x, R* p) {
  using P = Pack<R>;
  constexpr int kColumns = 4;
  std::fill(p, p + stride, R(0));
  for (int left = first / kColumns * kColumns; left < n; left += kColumns) {
    R* columns = b + Index{left} * stride;
    P minus_y[kColumns];
    P minus_q[kColumns];
    P own[kColumns];
    P sums[kColumns];
    for (int c = 0; c < kColumns; ++c) {
      minus_y[c] = P::broadcast(-y[left + c]);
      minus_q[c] = P::broadcast(-q[left + c]);
      own[c] = P::broadcast(x[left + c]);
    }
    const auto visit = [&]<bool kAtDiagonal>(int i) HWY_ATTR {
      const P y_i = P::load(y + i);
      const P q_i = P::load(q + i);
      const P x_i = P::load(x + i);
      P row = P::load(p + i);
#pragma GCC unroll 4
      for (int c = 0; c < kColumns; ++c) {
        P element = fma(y_i, minus_q[c], fma(q_i, minus_y[c], P::load(columns + Index{c} * stride + i)));
        const P below = counting_from<R>(i - left - c);
        if constexpr (kAtDiagonal) element = select(below < P(0.0), P(0.0), element);
        element.store(columns + Index{c} * stride + i);
        row = fma(element, own[c], row);
        sums[c] = fma(kAtDiagonal ? select(below < P(1.0), P(0.0), element) : element, x_i, sums[c]);
      }
      row.store(p + i);
    };
    int i = left / P::kLanes * P::kLanes;
    for (; i < left + kColumns; i += P::kLanes) visit.template operator()<true>(i);
    for (; i < n; i += P::kLanes) visit.template operator()<false>(i);
    for (int c = 0; c < kColumns; ++c) p[left + c] += sums[c].sum();
  }
}

/// Element `first + lane`, kept within [0, count).
template <class R>
HWY_INLINE Pack<R> load_clamped(const R* values, int first, int count) {
  R lanes[Pack<R>::kLanes];
  for (int lane = 0; lane < Pack<R>::kLanes; ++lane) lanes[lane] = values[std::clamp(first + lane, 0, count - 1)];
  return Pack<R>::load(lanes);
}

// A root in each lane. Floor: one division for each pole, in each of about six steps.
template <class R>
void find_roots(const Equation<R>& equation) {
  using P = Pack<R>;
  const auto [count, rho, poles, z, origins, mus, weights, scales] = equation;
  R reach = 0;
  for (int i = 0; i < count; ++i) reach += weights[i] = rho * z[i] * z[i];
  if (count == 1) {
    origins[0] = poles[0];
    mus[0] = reach;
    return;
  }
  for (int first = 0; first < count; first += P::kLanes) {
    const P place = counting_from<R>(first);
    const auto last = P::broadcast(static_cast<R>(count - 2)) < place;
    const P first_right = select(last, P::broadcast(static_cast<R>(count - 1)), place + P(1.0));
    const auto evaluate = [&, count = count, poles = poles, weights = weights](const simd::Root<P>& root) HWY_ATTR {
      simd::Secular<P> f;
      P index(0.0);
      for (int i = 0; i < count; ++i, index = index + P(1.0)) {
        f.add(P::broadcast(weights[i]), root.distance(P::broadcast(poles[i])), index < first_right);
      }
      return f;
    };
    const simd::Root<P> root =
        simd::find_root(load_clamped(poles, first, count - 1), load_clamped(poles, first + 1, count), last,
                        P::broadcast(reach), evaluate);
    root.origin.store(origins + first);
    root.mu.store(mus + first);
  }
}

template <class R>
void solve(const Equation<R>& equation) {
  using P = Pack<R>;
  find_roots(equation);
  const int count = equation.count;
  const R* poles = equation.poles;
  const R* origins = equation.origins;
  const R* mus = equation.mus;
  for (int first = 0; first < count; first += P::kLanes) {
    const P pole = load_clamped(poles, first, count);
    P product(1.0);
    for (int j = 0; j < count; ++j) {
      const P gap = pole - P::broadcast(poles[j]);
      const simd::Root<P> root{P::broadcast(origins[j]), P::broadcast(mus[j])};
      product = product * (root.distance(pole) / select(P(0.0) < abs(gap), gap, P::broadcast(equation.rho)));
    }
    simd::signed_like(sqrt(abs(product)), load_clamped(equation.z, first, count)).store(equation.fitted + first);
  }
  for (int first = 0; first < count; first += P::kLanes) {
    const simd::Root<P> root{load_clamped(origins, first, count), load_clamped(mus, first, count)};
    P sum(0.0);
    for (int i = 0; i < count; ++i)
      sum = simd::add_square(P::broadcast(equation.fitted[i]) / root.distance(P::broadcast(poles[i])), sum);
    (P(1.0) / sqrt(sum)).store(equation.scales + first);
  }
}

template <class R>
void root_vector(const R* poles, const R* weights, int count, Root<R> root, R scale, R* out) {
  using P = Pack<R>;
  const simd::Root<P> wide{P::broadcast(root.origin), P::broadcast(root.mu)};
  for (int i = 0; i < count; i += P::kLanes) {
    (P::load(weights + i) / wide.distance(P::load(poles + i)) * P::broadcast(scale)).store(out + i);
  }
}

std::tuple<Loops<float>, Loops<double>> all_loops() {
  return {{update_and_multiply<float>, solve<float>, root_vector<float>},
          {update_and_multiply<double>, solve<double>, root_vector<double>}};
}

}  // namespace
}  // namespace hr::linalg::spectral::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hr::linalg::spectral::cpu {

HWY_EXPORT(all_loops);

template <class R>
Loops<R> loops() {
  return std::get<Loops<R>>(HWY_DYNAMIC_DISPATCH(all_loops)());
}

template Loops<float> loops();
template Loops<double> loops();

}  // namespace hr::linalg::spectral::cpu
#endif
