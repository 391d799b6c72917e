// Lomb-Scargle's formulas, for a number type T that holds one frequency in each lane. Included inside the namespace of
// each target.

template <class T>
struct Complex {
  T re, im;

  // Spelled out: g++ does not apply the target's attributes to implicit constructors.
  HR_MATH Complex() : re(), im() {}
  HR_MATH Complex(const T& re, const T& im) : re(re), im(im) {}
};

template <class T>
HR_MATH Complex<T> operator+(const Complex<T>& a, const Complex<T>& b) {
  return {a.re + b.re, a.im + b.im};
}
template <class T>
HR_MATH Complex<T> operator-(const Complex<T>& a, const Complex<T>& b) {
  return {a.re - b.re, a.im - b.im};
}
template <class T>
HR_MATH Complex<T> operator*(const Complex<T>& a, const Complex<T>& b) {
  return {fma(a.re, b.re, -(a.im * b.im)), fma(a.re, b.im, a.im * b.re)};
}
template <class T>
HR_MATH Complex<T> operator*(const Complex<T>& a, const T& b) {
  return {a.re * b, a.im * b};
}
/// a b + c.
template <class T>
HR_MATH Complex<T> multiply_add(const Complex<T>& a, const T& b, const Complex<T>& c) {
  return {fma(a.re, b, c.re), fma(a.im, b, c.im)};
}
template <class T>
HR_MATH Complex<T> multiply_add(const Complex<T>& a, const Complex<T>& b, const Complex<T>& c) {
  return {fma(a.re, b.re, fma(-a.im, b.im, c.re)), fma(a.re, b.im, fma(a.im, b.re, c.im))};
}

/// The transform of length four, with the positive sign, in place.
template <class T>
HR_MATH void butterfly(Complex<T>& a, Complex<T>& b, Complex<T>& c, Complex<T>& d) {
  const Complex<T> even_sum = a + c;
  const Complex<T> even_gap = a - c;
  const Complex<T> odd_sum = b + d;
  const Complex<T> odd_gap = b - d;
  a = even_sum + odd_sum;
  b = {even_gap.re - odd_gap.im, even_gap.im + odd_gap.re};
  c = even_sum - odd_sum;
  d = {even_gap.re + odd_gap.im, even_gap.im - odd_gap.re};
}

/// The spreading kernel, `offset` cells from a point.
template <class R, class T>
HR_MATH T spread_weight(T offset) {
  constexpr double kHalfWidth = kSpreadCells<R> / 2.0;
  constexpr double kSlope = kSpreadShape * 2 * M_LOG2E;
  const T root = quick_sqrt(max(fma(-offset, offset, T(kHalfWidth * kHalfWidth)), T(0.0)));
  return quick_exp2(fma(root, T(kSlope), T(-kSlope * kHalfWidth)));
}

/// Kahan's sum. `gain` includes what was `lost` before.
template <class T>
HR_MATH void add_carefully(T& sum, T& lost, const T& gain) {
  const T before = sum;
  sum = before + gain;
  lost = gain - (sum - before);
}

/// Numbers that belong to one group of lanes.
template <class T>
struct Cells {
  T* data;
  int stride;

  HR_MATH T& operator[](int i) const { return data[i * stride]; }
  HR_MATH Complex<T> complex(int i) const { return {(*this)[2 * i], (*this)[2 * i + 1]}; }
  HR_MATH void set(int i, const Complex<T>& z) const { (*this)[2 * i] = z.re, (*this)[2 * i + 1] = z.im; }

  // Z_h = sum w exp(2 pi i h phase) and Y_h = sum s exp(2 pi i h phase) alternate, from h = 1 on.
  HR_MATH Complex<T> z(int h) const { return complex(2 * h - 2); }
  HR_MATH Complex<T> y(int h) const { return complex(2 * h - 1); }
};

/// Sets Z_h and Y_h for h up to `harmonics`, rounded up to a multiple of `Block`.
template <int Block, class Wheel, class T, class R>
HR_MATH void sum_harmonics(const Wheel& wheel, const Sample<R>* samples, int n, int harmonics, const Cells<T>& cells) {
  constexpr int kRun = 128;  // Short sums are added up in their turn, to keep float32's rounding small.
  for (int low = 0; low < harmonics; low += Block) {
    for (int i = 0; i < 2 * Block; ++i) cells.set(2 * low + i, {T(0.0), T(0.0)});
    for (int begin = 0; begin < n; begin += kRun) {
      Complex<T> sums[2 * Block];
      const int end = begin + kRun < n ? begin + kRun : n;
      for (int j = begin; j < end; ++j) {
        const Sample<R> sample = samples[j];
        const T turn = wheel.turn(0, sample.tau);
        const Complex<T> first = circle(turn);
        Complex<T> z = low == 0 ? first : circle(less_nearest(turn * T(low + 1.0)));
        HR_UNROLL_EVERYWHERE
        for (int h = 0; h < Block; ++h) {
          sums[2 * h] = multiply_add(z, wheel.all(sample.w), sums[2 * h]);
          sums[2 * h + 1] = multiply_add(z, wheel.all(sample.s), sums[2 * h + 1]);
          z = z * first;
        }
      }
      HR_UNROLL_EVERYWHERE
      for (int i = 0; i < 2 * Block; ++i) cells.set(2 * low + i, cells.complex(2 * low + i) + sums[i]);
    }
  }
}

/// An error e in the sums moves p = v' x, where A x = v, by up to e (1 + 4 terms |x|^2). This is the largest |x|^2 that
/// keeps the tolerance.
template <class R>
HR_MATH double most_solution(const Settings& settings) {
  const double errors_allowed = sizeof(R) == 4 ? 8e-5 / 2.5e-6 : (settings.is_double ? 5e-10 : 8e-5) / 2e-12;
  return sizeof(R) == 4 ? (errors_allowed - 1) / 4 : (errors_allowed - 1) / (4 * settings.ls.terms);
}

/// p, or NaN for `LeastSquares` to redo. Near 1 it is redone in float32 too, since false alarms go by 1 - p.
template <class R, class T>
HR_MATH T trusted(T p, T size, T limit) {
  const T highest = sizeof(R) == 4 ? select(p < T(0.999), p, T(kNaN)) : select(p < T(1.0), p, T(1.0));
  return select(size < limit, select(p < T(0.0), T(0.0), highest), T(kNaN));
}

/// One term's equations, which need no time shift.
template <class R, class T = R>
struct OneTerm {
  T diagonal, mean, limit, least_eigenvalue;

  static HR_MATH OneTerm of(const Settings& settings) {
    return {T(0.5 + (settings.numbers != nullptr ? settings.numbers[0] : 0)), T(settings.ls.fit_mean ? -1.0 : 0.0),
            T(most_solution<R>(settings)), T(sizeof(R) == 4 ? 2e-4 : 1e-10)};
  }

  HR_MATH T power(const Complex<T>& z1, const Complex<T>& z2, const Complex<T>& y) const {
    const T cc = fma(mean * z1.re, z1.re, fma(T(0.5), z2.re, diagonal));
    const T ss = fma(mean * z1.im, z1.im, fma(T(-0.5), z2.re, diagonal));
    const T cs = fma(mean * z1.re, z1.im, T(0.5) * z2.im);
    const T determinant = fma(cc, ss, -(cs * cs));
    const T inverse = quick_reciprocal(determinant);
    const T a = fma(ss, y.re, -(cs * y.im)) * inverse;
    const T b = fma(cc, y.im, -(cs * y.re)) * inverse;
    const T size = select(least_eigenvalue * max(cc + ss, least_eigenvalue) < determinant, fma(a, a, b * b), limit);
    return trusted<R>(fma(a, y.re, b * y.im), size, limit);
  }
};

/// Any number of terms, by L D L' in float64. The cells hold the sums, and have room for `solver_cells`.
template <class T>
HR_MATH T many_terms(const Settings& settings, const Cells<T>& cells) {
  const int n = 2 * settings.ls.terms;
  const auto x = [&](int i) -> T& { return cells[4 * n + i]; };
  const auto inverse = [&](int i) -> T& { return cells[5 * n + i]; };
  const auto lower = [&](int i, int j) -> T& { return cells[6 * n + i * (i + 1) / 2 + j]; };
  const T limit(most_solution<double>(settings));
  const T mean(settings.ls.fit_mean ? -1.0 : 0.0);
  T p(0.0);
  T size(0.0);
  // Unknown 2 (h - 1) is the cosine of harmonic h, and the next its sine.
  for (int i = 0; i < n; ++i) {
    const int h = i / 2 + 1;
    const T own_mean = mean * cells[4 * (h - 1) + i % 2];
    T v = cells[4 * (h - 1) + 2 + i % 2];
    for (int j = 0; j <= i; ++j) {
      const int k = j / 2 + 1;
      const Complex<T> sum = cells.z(h + k);
      const Complex<T> gap = h > k ? cells.z(h - k) : Complex<T>{T(1.0), T(0.0)};
      const T twice = i % 2 == 0 ? (j % 2 == 0 ? gap.re + sum.re : sum.im - gap.im)
                                 : (j % 2 == 0 ? sum.im + gap.im : gap.re - sum.re);
      T entry = fma(own_mean, cells[4 * (k - 1) + j % 2], T(0.5) * twice);
      // Rows hold L D, so that nothing is divided but the pivots.
      for (int m = 0; m < j; ++m) entry = fma(-lower(i, m) * inverse(m), lower(j, m), entry);
      lower(i, j) = entry;
      if (j < i) v = fma(-entry, x(j), v);
    }
    const T pivot = lower(i, i) + T(settings.numbers != nullptr ? settings.numbers[h - 1] : 0);
    size = select(T(1e-10) < pivot, size, limit);
    inverse(i) = T(1.0) / pivot;
    x(i) = v * inverse(i);
    p = fma(v, x(i), p);
  }
  for (int i = n - 1; i >= 0; --i) {
    T later(0.0);
    for (int j = i + 1; j < n; ++j) later = fma(lower(j, i), x(j), later);
    x(i) = fma(-later, inverse(i), x(i));
    size = fma(x(i), x(i), size);
  }
  return trusted<double>(p, size, limit);
}

/// The standard power, from the sums in the cells.
template <class R, class T>
HR_MATH T power_of(const Settings& settings, const Cells<T>& cells) {
  if constexpr (sizeof(R) == 8) {
    if (settings.ls.terms > 1) return many_terms(settings, cells);
  }
  return OneTerm<R, T>::of(settings).power(cells.z(1), cells.z(2), cells.y(1));
}

/// Lomb-Scargle, or the transform itself, by direct sums. Floor: a sine, a cosine and 12 operations a point.
template <class Wheel>
HR_MATH void sum_directly(const Wheel& wheel, const Job& job, const Curve& curve) {
  using R = typename Wheel::R;
  const auto cells = wheel.cells();
  if (sizeof(R) == 4 || job.settings.ls.terms == 1) {
    sum_harmonics<2>(wheel, job.samples<R>(curve), curve.n, 2, cells);
  } else if constexpr (sizeof(R) == 8) {
    sum_harmonics<4>(wheel, job.samples<R>(curve), curve.n, job.settings.multiples(), cells);
  }
  wheel.store_sums(cells);
}

/// Binless PDM with a Gaussian, whose weighted sums are short Fourier series in Y_h and Z_h. Floor: 16 operations for
/// each point and harmonic. Where the series' error may pass the tolerance, the result is NaN, for `Binless` to redo.
template <class Wheel>
HR_MATH void smooth_by_series(const Wheel& wheel, const Job& job, const Curve& curve) {
  using R = typename Wheel::R;
  using T = typename Wheel::T;
  constexpr int kTogether = 4;
  const Settings& settings = job.settings;
  const Sample<R>* samples = job.samples<R>(curve);
  const int harmonics = settings.pdm.harmonics;
  const Cells<T> cells = wheel.cells();
  sum_harmonics<kSeriesBlock>(wheel, samples, curve.n, harmonics, cells);
  for (int i = 0; i < 4 * harmonics; ++i) cells[i] = cells[i] * T(settings.numbers[i / 4]);

  const double dphi = settings.pdm.dphi;
  const double peak = 1 / (dphi * sqrt(2 * M_PI));
  const T error(peak * ((settings.is_double ? 1e-13 : sizeof(R) == 4 ? 5e-7 : 3e-8) + exp(-0.125 / (dphi * dphi)) / 2));
  const T least(curve.least_d);
  const T most(curve.most_d);
  T p(0.0);
  T lost(0.0);
  T doubt(0.0);
  for (int first = 0; first < curve.n; first += kTogether) {
    Complex<T> back[kTogether];
    Complex<T> weight[kTogether];
    Complex<T> value[kTogether];
    HR_UNROLL_EVERYWHERE
    for (int i = 0; i < kTogether; ++i)
      back[i] = circle(-wheel.turn(0, samples[first + i < curve.n ? first + i : first].tau));
    for (int h = harmonics; h >= 1; --h) {
      const Complex<T> z = cells.z(h);
      const Complex<T> y = cells.y(h);
      HR_UNROLL_EVERYWHERE
      for (int i = 0; i < kTogether; ++i) {
        weight[i] = multiply_add(weight[i], back[i], z);
        value[i] = multiply_add(value[i], back[i], y);
      }
    }
    T gain = lost;
    HR_UNROLL_EVERYWHERE
    for (int i = 0; i < kTogether; ++i) {
      if (first + i >= curve.n) continue;
      const T w = wheel.all(samples[first + i].w);
      const T s = wheel.all(samples[first + i].s);
      const T inverse = quick_reciprocal(max(T(1.0) + (weight[i] * back[i]).re, error * T(1e-6)));
      const T model = -max(-max((value[i] * back[i]).re * inverse, least), -most);
      const T blur = error * inverse;
      const T slip = select(blur < T(0.25), T(1.5) * (T(1.0) + abs(model)) * blur, most - least);
      const T residual = fma(-w, model, s);
      gain = fma(model, s + residual, gain);
      doubt = fma(slip, fma(w, slip, T(2.0) * abs(residual)), doubt);
    }
    add_carefully(p, lost, gain);
  }
  wheel.store(0, select(doubt < T(settings.is_double ? 8e-10 : 8e-5), p, T(kNaN)));
}
