// A decomposition from a basis Q: polish Q, decompose B = Q' A Q unless it is diagonal enough, and turn back.
// Every choice is made for each matrix on the device, as a mask, so the host never waits.
#pragma once

#include "linalg/eigh/steps.h"

namespace hr::linalg::spectral {

template <class R>
struct Warmth {
  Scale<R> scale;
  R residual;
  bool kept;
};

/// sums(b, 0, j) = the squares in column j, off the diagonal.
template <class T, class Backend>
void sum_off_diagonal(Backend& backend, Index count, int n, Stack<T> x, Stack<double> sums) {
  backend.each(count, 1, n, [=] HR_TASK(Index b, int /*row*/, int j) {
    double sum = 0;
    for (int i = 0; i < n; ++i) sum += i == j ? 0 : square(x(b, i, j));
    sums.at(b, 0, j) = sum;
  });
}

/// Newton-Schulz: Q -= Q G / 2, with G = Q' Q - I. `used[b]` becomes 0 if Q is too far from unitary to start.
template <class T, class Backend>
void polish(Backend& backend, Index count, int n, Stack<T> q, Stack<T> g, Stack<T> spare, Stack<double> sums,
            std::int32_t* used) {
  using R = RealOf<T>;
  constexpr int kRounds = sizeof(R) == 4 ? 5 : 6;  // From |G| = 1/2, the last of them sees less than sqrt(u).
  const Scratch<std::int32_t> masks(backend.executor(), 2, 1, count);
  std::int32_t* now = masks.stack.data;
  std::int32_t* again = now + count;
  for (int round = 0; round < kRounds; ++round) {
    multiply<T>(backend, {count, n, q.adjoint(), q, g, round == 0 ? nullptr : again});
    sum_off_diagonal(backend, count, n, g, sums);
    backend.each(count, 1, 1, [=] HR_TASK(Index b, int /*row*/, int /*col*/) {
      now[b] = round == 0 ? 1 : again[b];
      if (now[b] == 0) return;
      double sum = 0;
      for (int j = 0; j < n; ++j) {
        g.at(b, j, j) = T(real(g(b, j, j)) - 1);
        sum += sums(b, 0, j) + square(g(b, j, j));
      }
      if (round == 0) used[b] = now[b] = sum < 0.25 ? 1 : 0;
      again[b] = now[b] != 0 && sum > Format<R>::kSpacing ? 1 : 0;
    });
    multiply<T>(backend, {count, n, q, g, spare, now});
    backend.each(count, n, n, [=] HR_TASK(Index b, int i, int j) {
      if (now[b] != 0) q.at(b, i, j) = fma(R(-0.5), spare(b, i, j), q(b, i, j));
    });
  }
}

/// out = A, scaled and whole. A matrix that is not finite loses its basis, and is left for the solver to report.
template <class T, class Backend>
void scale_whole(Backend& backend, const Problem<T>& problem, Stack<double> largest, Warmth<RealOf<T>>* warmth,
                 std::int32_t* used, Stack<T> out) {
  using R = RealOf<T>;
  const int n = problem.n;
  const Stack<T> a = problem.a;
  backend.each(problem.count, 1, n, [=] HR_TASK(Index b, int /*row*/, int j) {
    R size = 0;
    R poison = 0;
    for (int i = j; i < n; ++i) {
      size = max(size, larger_part(a.hermitian(b, i, j)));
      poison = add_poison(a.hermitian(b, i, j), poison);
    }
    largest.at(b, 0, j) = size + poison;
  });
  backend.each(problem.count, 1, 1, [=] HR_TASK(Index b, int /*row*/, int /*col*/) {
    double size = 0;
    for (int j = 0; j < n; ++j) {
      if (largest(b, 0, j) >= 0) {
        size = max(size, largest(b, 0, j));
      } else {
        used[b] = 0;
      }
    }
    warmth[b].scale = Scale<R>(static_cast<R>(size));
  });
  backend.each(problem.count, n, n,
               [=] HR_TASK(Index b, int i, int j) { out.at(b, i, j) = warmth[b].scale.apply(a.hermitian(b, i, j)); });
}

/// Clears B's off-diagonal if it is small enough. matches(b, 0, k) becomes the place of the k-th least diagonal entry.
template <class T, class Backend>
void judge(Backend& backend, const Problem<T>& problem, Stack<T> rotated, Stack<double> sums, Warmth<RealOf<T>>* warmth,
           const std::int32_t* used, Stack<std::int32_t> matches) {
  using R = RealOf<T>;
  const int n = problem.n;
  const double tol = problem.tol;
  sum_off_diagonal(backend, problem.count, n, rotated, sums);
  backend.each(problem.count, 1, 1, [=] HR_TASK(Index b, int /*row*/, int /*col*/) {
    double off = 0;
    double on = 0;
    for (int j = 0; j < n; ++j) {
      off += sums(b, 0, j);
      on += square(real(rotated(b, j, j)));
    }
    warmth[b].residual = static_cast<R>(off > 0 ? sqrt(off / (off + on)) : 0);
    warmth[b].kept = used[b] != 0 && tol > 0 && warmth[b].residual <= tol;
  });
  backend.each(problem.count, n, n, [=] HR_TASK(Index b, int i, int j) {
    if (warmth[b].kept && i != j) rotated.at(b, i, j) = number<T>(0);
  });
  backend.each(problem.count, 1, n, [=] HR_TASK(Index b, int /*row*/, int j) {
    if (used[b] != 0) matches.at(b, 0, rank_of(j, n, [&](int i) { return real(rotated(b, i, i)); })) = j;
  });
}

/// With `in_place`, each pair goes where its match is in the basis, instead of in the order of its value.
template <class T, class Backend>
void solve_warm(Backend& backend, const Problem<T>& problem, Stack<T> basis, bool in_place) {
  using R = RealOf<T>;
  const Index count = problem.count;
  const int n = problem.n;
  Executor& device = backend.executor();
  const Scratch<T> matrices[] = {{device, count, n, n}, {device, count, n, n}, {device, count, n, n}};
  const Scratch<double> sums(device, count, 1, n);
  const Scratch<R> value_room(device, count, 1, n);
  const Scratch<std::int32_t> match_room(device, count, 1, n);
  const Scratch<std::int32_t> used_room(device, count, 1, 1);
  const Scratch<Warmth<R>> warmth_room(device, count, 1, 1);
  const Stack<T> q = matrices[0].stack;
  const Stack<T> x = matrices[1].stack;
  const Stack<T> y = matrices[2].stack;
  const Stack<R> values = value_room.stack;
  const Stack<std::int32_t> matches = match_room.stack;
  std::int32_t* used = used_room.stack.data;
  Warmth<R>* warmth = warmth_room.stack.data;

  copy(backend, count, n, basis, q);
  polish(backend, count, n, q, x, y, sums.stack, used);
  scale_whole(backend, problem, sums.stack, warmth, used, x);
  multiply<T>(backend, {count, n, x, q, y, used});
  multiply<T>(backend, {count, n, q.adjoint(), y, x, used});
  judge(backend, problem, x, sums.stack, warmth, used, matches);

  Problem<T> rotated = problem;
  rotated.a = x;
  rotated.ranks = {0, n};
  rotated.w = values.data;
  rotated.v = problem.v != nullptr ? y.data : nullptr;
  backend.solve(rotated);

  const auto slot_of = [=] HR_TASK(Index b, int rank) {
    return in_place && used[b] != 0 ? matches(b, 0, rank) : problem.ranks.slot(rank);
  };
  backend.each(count, 1, 1, [=] HR_TASK(Index b, int /*row*/, int /*col*/) {
    for (int rank = 0; rank < n; ++rank) {
      const int slot = slot_of(b, rank);
      const R value = warmth[b].scale.undo(values(b, 0, rank));
      if (slot < 0) continue;
      problem.w[b * problem.ranks.count + slot] = value;
      if (is_infinite(value)) problem.record.fail(b, EighStatus::overflow);
    }
    if (!warmth[b].kept || problem.record.method == nullptr) return;
    problem.record.method[b] = static_cast<int>(EighMethod::basis_kept);
    problem.record.residual[b] = warmth[b].residual;
  });
  if (problem.v == nullptr) return;
  multiply<T>(backend, {count, n, q, y, x, used});
  backend.each(count, n, n, [=] HR_TASK(Index b, int i, int rank) {
    const int slot = slot_of(b, rank);
    if (slot < 0) return;
    T entry = y(b, i, rank);
    if (used[b] != 0) {
      // The vector's inner product with its match is made real and positive.
      const T overlap = y(b, matches(b, 0, rank), rank);
      const R size = modulus(overlap);
      entry = size > R(Format<R>::kRootOfLeast) ? (R(1) / size * conj(overlap)) * x(b, i, rank) : x(b, i, rank);
      if (warmth[b].kept) entry = q(b, i, matches(b, 0, rank));
    }
    problem.vectors_of(b)[Index{i} * problem.ranks.count + slot] = entry;
  });
}

template <class T, class Backend>
void decompose(Backend& backend, const Request& request, RealOf<T>* w, T* v) {
  const Problem<T> problem = problem_of(request, w, v);
  if (request.basis) {
    solve_warm(backend, problem, Stack<T>(request.basis),
               request.sort == Sort::none && problem.ranks.count == problem.n);
  } else {
    backend.solve(problem);
  }
}

}  // namespace hr::linalg::spectral
