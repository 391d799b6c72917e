// Conditional entropy and binned PDM. Included inside the namespace of each target.
//
// A wheel turns at one frequency in each lane of each of its groups, and each lane has a column of bins to itself.
// Points are broadcast, so nothing is atomic and no sum depends on another frequency. Floor: one pair of numbers read
// and written for each point and frequency, or six operations where counts fit in a register.

/// Sets the first table to the sums of w and s in each phase bin.
template <class Wheel, class R>
HR_MATH void fold(const Wheel& wheel, const Settings& settings, const Sample<R>* samples, int n) {
  const int bins = settings.bins;
  const int run = has_runs(settings, {.narrow = sizeof(R) == 4}) ? kFoldRun : n;
  const int spare = tables_of(settings) * bins;
  wheel.sum(samples, n < run ? n : run, 0);
  for (int begin = run; begin < n; begin += run) {
    wheel.sum(samples + begin, n - begin < run ? n - begin : run, spare);
    for (int bin = 0; bin < bins; ++bin) {
      HR_UNROLL_EVERYWHERE
      for (int g = 0; g < Wheel::kGroups; ++g) wheel.set(g, bin, wheel.get(g, bin) + wheel.get(g, spare + bin));
    }
  }
}

/// x log2 x, and 0 at 0.
template <class T>
HR_MATH T x_log_x(const T& x, double least) {
  return x * quick_log2(max(x, T(least)));
}

/// n H = sum n_p ln n_p - sum n[p, m] ln n[p, m] + a constant.
template <class Wheel>
HR_MATH void entropy_by_counts(const Wheel& wheel, const Job& job, int index) {
  using T = typename Wheel::T;
  const Curve& curve = job.data.curves[index];
  const Band* bands = job.data.bands + Index{index} * job.settings.entropy.mag_bins;
  T rows[Wheel::kGroups][kCountedBins] = {};
  T cells[Wheel::kGroups] = {};
  for (int m = 0; m < job.settings.entropy.mag_bins; ++m) {
    T counts[Wheel::kGroups][kCountedBins] = {};
    wheel.count(job.samples<float>(curve) + bands[m].begin, bands[m].end - bands[m].begin, counts);
    HR_UNROLL_EVERYWHERE
    for (int g = 0; g < Wheel::kGroups; ++g) {
      T column(0.0);
      HR_UNROLL_EVERYWHERE
      for (int p = 0; p < kCountedBins; ++p) {
        rows[g][p] = rows[g][p] + counts[g][p];
        column = column + x_log_x(counts[g][p], 1);
      }
      cells[g] = cells[g] + column;
    }
  }
  HR_UNROLL_EVERYWHERE
  for (int g = 0; g < Wheel::kGroups; ++g) {
    T sum(0.0);
    HR_UNROLL_EVERYWHERE
    for (int p = 0; p < kCountedBins; ++p) sum = sum + x_log_x(rows[g][p], 1);
    wheel.store(g, fma(sum - cells[g], T(M_LN2 / curve.mass), T(curve.entropy_offset)));
  }
}

/// The second table gathers each phase bin's row: its sum, and the sum of n log2 n or of ln n! along it.
template <class Wheel>
HR_MATH void entropy_by_table(const Wheel& wheel, const Job& job, int index) {
  using R = typename Wheel::R;
  using T = typename Wheel::T;
  constexpr double kLeast = sizeof(R) == 4 ? 1e-30 : 1e-300;
  const Curve& curve = job.data.curves[index];
  const Settings& settings = job.settings;
  const int bins = settings.bins;
  const Band* bands = job.data.bands + Index{index} * settings.entropy.mag_bins;
  const bool is_poisson = sizeof(R) == 8 && job.data.log_factorials != nullptr;
  wheel.clear(bins, bins);
  for (int list = 0; list < (settings.entropy.weighted ? settings.lists() : settings.entropy.mag_bins); ++list) {
    if (bands[list].begin == bands[list].end) continue;
    fold(wheel, settings, job.samples<R>(curve) + bands[list].begin, bands[list].end - bands[list].begin);
    for (int p = 0; p < bins; ++p) {
      HR_UNROLL_EVERYWHERE
      for (int g = 0; g < Wheel::kGroups; ++g) {
        Complex<T> cell = wheel.get(g, p);
        for (int next = p + 1; next <= p + settings.entropy.phase_overlap; ++next) {
          cell = cell + wheel.get(g, next < bins ? next : next - bins);
        }
        const T term = is_poisson ? look_up(job.data.log_factorials + curve.first + index, cell.re)
                                  : x_log_x(cell.re, kLeast) + x_log_x(cell.im, kLeast);
        wheel.set(g, bins + p, wheel.get(g, bins + p) + Complex<T>{cell.re + cell.im, term});
      }
    }
  }
  for (int g = 0; g < Wheel::kGroups; ++g) {
    T sum(0.0);
    for (int p = 0; p < bins; ++p) {
      const Complex<T> row = wheel.get(g, bins + p);
      sum = sum + fma(x_log_x(row.re, kLeast), T(is_poisson ? M_LN2 : 1), -row.im);
    }
    const T offset(curve.entropy_offset);
    wheel.store(g, is_poisson ? (sum + offset) / T(1.0 + settings.entropy.phase_overlap)
                              : fma(sum, T(M_LN2 / curve.mass), offset));
  }
}

/// `filled` counts the bins that hold a point.
template <class T>
HR_MATH T dispersion(const Settings& settings, const Curve& curve, T p, T filled) {
  p = select(p < T(1.0), p, T(1.0));
  if (settings.pdm.statistic == PdmOptions::Statistic::power) return p;
  if (settings.pdm.statistic == PdmOptions::Statistic::delta_chi2) return p * T(curve.root_chi2 * curve.root_chi2);
  const T between = filled - T(1.0);
  const T within = T(static_cast<double>(curve.n)) - filled;
  const auto is_defined = T(0.0) < between * within;
  if (settings.pdm.statistic == PdmOptions::Statistic::theta) {
    return select(is_defined, (T(1.0) - p) * T(curve.n - 1.0) / within, T(1.0));
  }
  return select(is_defined, p / (T(1.0) - p) * within / between, T(0.0));
}

template <class Wheel>
HR_MATH void binned_dispersion(const Wheel& wheel, const Job& job, const Curve& curve) {
  using R = typename Wheel::R;
  using T = typename Wheel::T;
  constexpr int kGroups = Wheel::kGroups;
  const Sample<R>* samples = job.samples<R>(curve);
  const int bins = job.settings.bins;
  const bool interpolates = job.settings.is(PdmOptions::Kind::binned_linterp);
  fold(wheel, job.settings, samples, curve.n);

  T p[kGroups] = {};
  T filled[kGroups] = {};
  HR_UNROLL_EVERYWHERE
  for (int g = 0; g < kGroups; ++g) {
    const auto mean_of = [&](const Complex<T>& sums) {
      return select(T(0.0) < sums.re, sums.im * quick_reciprocal(sums.re), T(0.0));
    };
    T next = mean_of(wheel.get(g, 0));
    for (int bin = bins - 1; bin >= 0; --bin) {
      const Complex<T> sums = wheel.get(g, bin);
      const T mean = mean_of(sums);
      p[g] = fma(mean, sums.im, p[g]);
      filled[g] = filled[g] + select(T(0.0) < sums.re, T(1.0), T(0.0));
      if (interpolates) wheel.set(g, bin, {mean, next - mean});
      next = mean;
    }
  }
  if (interpolates) {
    constexpr int kRun = 64;
    T lost[kGroups] = {};
    for (T& sum : p) sum = T(0.0);
    for (int begin = 0; begin < curve.n; begin += kRun) {
      const int end = begin + kRun < curve.n ? begin + kRun : curve.n;
      for (int j = begin; j < end; ++j) {
        const Sample<R> sample = samples[j];
        HR_UNROLL_EVERYWHERE
        for (int g = 0; g < kGroups; ++g) {
          const T model = wheel.interpolate(g, sample.tau);
          lost[g] = fma(model, fma(-model, wheel.all(sample.w), wheel.all(2 * sample.s)), lost[g]);
        }
      }
      HR_UNROLL_EVERYWHERE
      for (int g = 0; g < kGroups; ++g) add_carefully(p[g], lost[g], T(lost[g]));
    }
  }
  HR_UNROLL_EVERYWHERE
  for (int g = 0; g < kGroups; ++g) wheel.store(g, dispersion(job.settings, curve, p[g], filled[g]));
}
