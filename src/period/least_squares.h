// Lomb-Scargle at a frequency whose normal equations are too ill-conditioned for the fast sums.
#pragma once

#include "period/arithmetic.h"
#include "period/records.h"

namespace hr::period {

template <class R>
HR_CREW R normalized(const Settings& settings, const Curve& curve, R p) {
  switch (settings.ls.normalization) {
    case Normalization::model:
      return p / (1 - p);
    case Normalization::log:
      return -log1p(-p);
    case Normalization::psd:
      return static_cast<R>(curve.root_chi2 * curve.root_chi2 / 2 * p);
    default:
      return p;
  }
}

/// v' A^+ v by cyclic Jacobi rotations, which keep small eigenvalues accurate. Both arguments are destroyed.
HR_CREW double pseudoinverse_form(int n, double* a, double* v) {
  constexpr int kMostSweeps = 40;
  constexpr double kLeastEigenvalue = 1e-12;
  bool rotated = true;
  for (int sweep = 0; rotated && sweep < kMostSweeps; ++sweep) {
    rotated = false;
    for (int i = 1; i < n; ++i) {
      for (int j = 0; j < i; ++j) {
        const double coupling = a[i * n + j];
        if (coupling * coupling <= 1e-32 * fabs(a[i * n + i] * a[j * n + j]) + 1e-56) continue;
        rotated = true;
        const double ratio = (a[i * n + i] - a[j * n + j]) / (2 * coupling);
        const double tangent = copysign(1.0, ratio) / (fabs(ratio) + sqrt(1 + ratio * ratio));
        const double cosine = 1 / sqrt(1 + tangent * tangent);
        const auto rotate = [&](double& x, double& y) {
          const double old = x;
          x = cosine * (old - tangent * y);
          y = cosine * (y + tangent * old);
        };
        for (int k = 0; k < n; ++k) rotate(a[j * n + k], a[i * n + k]);
        for (int k = 0; k < n; ++k) rotate(a[k * n + j], a[k * n + i]);
        a[i * n + j] = a[j * n + i] = 0;
        rotate(v[j], v[i]);
      }
    }
  }
  double form = 0;
  for (int i = 0; i < n; ++i) form += a[i * n + i] > kLeastEigenvalue ? v[i] * v[i] / a[i * n + i] : 0;
  return form;
}

/// Sums exp(i m phase) - 1, with phases taken from the heaviest point's. Where the points gather at one phase or one
/// weight dominates, these are small, and the matrix is formed without cancelling against 1.
struct LeastSquares {
  static HR_PORTABLE Index bytes(const Settings& settings, int /*points*/) {
    const Index n = 2 * settings.ls.terms;
    return 8 * (n * n + 3 * n + 2);
  }

  template <class Crew>
  static HR_CREW void run(const Crew& crew, const Job& job, int index, Index slot, std::byte* memory) {
    using Two = Sums<double>;
    const Settings& settings = job.settings;
    const Curve& curve = job.data.curves[index];
    const Sample<double>* points = job.samples<double>(curve);
    const int terms = settings.ls.terms;
    const int n = 2 * terms;
    auto* re = reinterpret_cast<double*>(memory);
    double* im = re + n + 1;
    double* v = im + n + 1;
    double* a = v + n;

    const double f = job.frequency_at(curve, job.first + slot);
    const auto turn = [&](double tau) { return turn_of(f, tau) + turn_of(job.chirp(tau)); };
    const double origin = turn(curve.anchor);
    const double total = settings.ls.centers ? 0 : sum_over(crew, curve.n, [&](int j) { return points[j].s; });
    for (int m = 1; m <= n; ++m) {
      const Sums<Two> sums = sum_over(crew, curve.n, [&](int j) {
        double sine = 0;
        double cosine = 0;
        sincos_turn(turn_of(m * turn_of(turn(points[j].tau) - origin)) / 2, sine, cosine);
        const Two z{-2 * sine * sine, 2 * sine * cosine};
        return Sums<Two>{{points[j].w * z.w, points[j].w * z.s}, {points[j].s * z.w, points[j].s * z.s}};
      });
      if (crew.rank() != 0) continue;
      re[m] = sums.w.w, im[m] = sums.w.s;
      if (m <= terms) v[m - 1] = sums.s.w + total, v[terms + m - 1] = sums.s.s;
    }
    if (crew.rank() != 0) return;

    re[0] = im[0] = 0;
    const bool fit_mean = settings.ls.fit_mean;
    for (int h = 1; h <= terms; ++h) {
      for (int k = 1; k <= terms; ++k) {
        const int gap = h > k ? h - k : k - h;
        const double ridge = h == k && settings.numbers != nullptr ? settings.numbers[h - 1] : 0;
        const double cc = (re[gap] + re[h + k]) / 2 + (fit_mean ? -re[h] - re[k] - re[h] * re[k] : 1);
        const double ss = (re[gap] - re[h + k]) / 2 - (fit_mean ? im[h] * im[k] : 0);
        const double cs = (im[h + k] - (h > k ? im[gap] : -im[gap])) / 2 - (fit_mean ? (1 + re[h]) * im[k] : 0);
        a[(h - 1) * n + k - 1] = cc + ridge;
        a[(terms + h - 1) * n + terms + k - 1] = ss + ridge;
        a[(h - 1) * n + terms + k - 1] = a[(terms + k - 1) * n + h - 1] = cs;
      }
    }
    job.store(index, slot, normalized(settings, curve, fmin(pseudoinverse_form(n, a, v), 1.0)));
  }
};

}  // namespace hr::period
