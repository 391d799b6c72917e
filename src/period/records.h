// What the host's plan and both processors' loops share: a search's settings, a curve's digest, and a piece of work.
#pragma once

#include <bit>
#include <cmath>

#include "headrace/period.h"
#include "runtime/portable.h"

namespace hr::period {

constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

enum class Method : std::uint8_t { lomb_scargle, nufft, bls, entropy, pdm, scores };

/// The options of a search, checked and with their defaults. Its pointers are to the device's memory.
struct Settings {
  Method method = Method::lomb_scargle;
  bool is_double = false;
  bool omits = false;
  bool lower_is_better = false;
  int least_points = 3;
  int most_points = std::numeric_limits<int>::max() / 4;

  struct {
    int terms = 1;
    bool fit_mean = true, centers = true, window = false;
    Normalization normalization = Normalization::standard;
    LombScargleOptions::Method method = LombScargleOptions::Method::automatic;
  } ls;
  struct {
    BlsOptions::Search search = BlsOptions::Search::binned;
    BlsOptions::Objective objective = BlsOptions::Objective::power;
    BlsOptions::Sign sign = BlsOptions::Sign::both;
    double qmin = 0, qmax = 0, dlogq = 0;
    double cell = 0;  ///< Of the duration search, in time.
    int noverlap = 1;
    int widths = 0, phases = 0;
  } box;
  struct {
    int mag_bins = 0, phase_overlap = 0, mag_overlap = 0;
    bool weighted = false, widen = false, balanced = false;
    double max_sigma = 0;
    EntropyOptions::Statistic statistic = EntropyOptions::Statistic::density;
  } entropy;
  struct {
    PdmOptions::Kind kind = PdmOptions::Kind::binned_linterp;
    PdmOptions::Statistic statistic = PdmOptions::Statistic::power;
    double dphi = 0;
    int harmonics = 0;  ///< Of the Gaussian's Fourier series.
  } pdm;
  int bins = 0;  ///< Of phase.

  /// The ridge of each harmonic; the Gaussian's factor for each; or the widths and then the phases of custom boxes.
  const double* numbers = nullptr;
  /// Of the boxes on a lattice, in cells, ascending.
  const int* widths = nullptr;

  HR_PORTABLE bool is(PdmOptions::Kind kind) const { return method == Method::pdm && pdm.kind == kind; }
  HR_PORTABLE bool is_binless() const {
    return is(PdmOptions::Kind::binless_tophat) || is(PdmOptions::Kind::binless_gauss);
  }
  HR_PORTABLE bool is_harmonic() const { return method == Method::lomb_scargle || method == Method::nufft; }
  HR_PORTABLE bool is_on_lattice() const {
    return method == Method::bls && box.search != BlsOptions::Search::custom && box.search != BlsOptions::Search::exact;
  }
  /// Whether it sums the weights in fixed point.
  HR_PORTABLE bool is_fixed() const { return method == Method::bls || is(PdmOptions::Kind::binless_tophat); }
  /// The multiples of the frequency at which Lomb-Scargle needs sums.
  HR_PORTABLE int multiples() const { return method == Method::nufft ? 1 : 2 * ls.terms; }
  /// Weighted entropy keeps a list of points for each pair of magnitude bins.
  HR_PORTABLE int lists() const { return entropy.weighted ? (entropy.mag_bins + 1) / 2 : 1; }
};

/// A point: its time since t_ref, its weight w, and s = w d. Weights sum to 1, and d is the value less the mean, over
/// the root of the variance. In integers, w is in units of 2^-bits and s in twice those, and both sum to zero exactly.
template <class V>
struct alignas(sizeof(V) == 4 ? 16 : 8) Sample {
  double tau;
  V w, s;
};

/// A sample that no running kernel writes, by one instruction where it has 16 bytes.
template <class V>
HR_CREW Sample<V> load(const Sample<V>* from) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof(V) == 4) return std::bit_cast<Sample<V>>(__ldg(reinterpret_cast<const int4*>(from)));
#endif
  return *from;
}

/// How a curve is searched. It follows from the curve, its grid and the options alone.
struct Route {
  bool narrow = false;    ///< In 32 bits.
  bool spectral = false;  ///< By a Fourier transform or series.

  friend auto operator<=>(Route, Route) = default;
};

struct Curve {
  // From the caller.
  Index first = 0;  ///< Its first point's place in the chunk.
  int given = 0;
  double t_ref = kNaN;

  // From `prepare`.
  int n = 0;
  Status status = Status::ok;
  std::uint8_t bad_array = 0;  ///< Of t, y and dy.
  bool fits_narrow = false;    ///< Whether 32 bits hold its weights.
  int bad_row = 0;
  double bad_value = 0;
  double tau0 = 0, span = 0;
  double anchor = 0;  ///< The heaviest point's tau.
  double time_variance = 0;
  double sigma = 0;      ///< The root of V.
  double root_chi2 = 0;  ///< The root of W V.
  double least_d = 0, most_d = 0;
  double mass = 0, entropy_offset = 0;  ///< A table's total, and what its magnitude bins add to the statistic.

  // From the plan. The grid is f0 + k df unless the job has an array, which it then approximates.
  double f0 = 0, df = 0;
  Index count = 0;
  double separation = 0;
  bool descending = false;
  Route route;

  /// Set by a GPU once it has stored a NaN, so that other curves need no search for one.
  bool has_doubts = false;
};

/// The rows of a curve's list that belong to one magnitude bin, or pair of them.
struct Band {
  int begin, end;
};

/// A chunk of curves on the device. Arrays that the method does not need are null.
struct Prepared {
  Curve* curves = nullptr;
  Sample<double>* points = nullptr;  ///< Sorted by time or by value, if the method needs that.
  Sample<double>* lists = nullptr;   ///< `points`, except for weighted entropy.
  Sample<float>* floats = nullptr;   ///< `lists`, narrowed.
  Sample<std::uint64_t>* longs = nullptr;
  Sample<std::uint32_t>* words = nullptr;
  double* times = nullptr;  ///< The points' alone, with a vector's length to spare.
  // These have one more entry for each curve.
  Sample<std::uint64_t>* long_sums = nullptr;  ///< Over the points before; the last tau is infinite.
  Sample<std::uint32_t>* word_sums = nullptr;
  int* clock = nullptr;  ///< The slots of a `Clock`: twice as many.
  /// For each slot, the `word_sums` of the point that `clock` names, with a tau of minus infinity if the slot has more.
  Sample<std::uint32_t>* dial = nullptr;
  double* log_factorials = nullptr;
  Band* bands = nullptr;
};

enum BoxField : std::uint8_t { kQ, kPhi0, kDepth, kDepthErr, kDuration, kTransitTime, kBoxFields };

/// a b, rounded before anything is added, as NumPy would.
HR_CREW double product(double a, double b) {
#ifdef __CUDA_ARCH__
  return __dmul_rn(a, b);
#else
  return a * b;
#endif
}

/// Some curves of a chunk, all on one route, at a window of frequencies.
struct Job {
  Settings settings;
  Prepared data;
  const double *frequency = nullptr, *qmin = nullptr, *qmax = nullptr;
  double fdot = 0;

  const int* order = nullptr;  ///< The curves, longest first.
  int curves = 0;
  Route route;
  Index first = 0, width = 0;
  /// If not null, slot i of a row is at the index that `picks` holds there, or is idle where that is negative.
  const double* picks = nullptr;

  int top = 0;  ///< The curve in row 0 of what follows.
  void* out = nullptr;
  Index stride = 0;
  double* extras[kBoxFields] = {};  ///< Boxes, or a transform's imaginary part.
  Index extra_stride = 0;           ///< Of `picks` too.

  /// The same for `count` slots, from `slot` on.
  Job window(Index slot, Index count) const {
    Job part = *this;
    part.first += slot;
    part.width = count;
    if (out != nullptr) part.out = static_cast<std::byte*>(out) + slot * (settings.is_double ? 8 : 4);
    for (double*& field : part.extras) field = field != nullptr ? field + slot : nullptr;
    return part;
  }

  HR_CREW double frequency_at(const Curve& curve, Index k) const {
    return frequency != nullptr ? frequency[k] : curve.f0 + product(static_cast<double>(k), curve.df);
  }
  /// The slots that a curve has in the window.
  HR_PORTABLE Index slots(const Curve& curve) const {
    return picks != nullptr || curve.count >= first + width ? width : curve.count - first;
  }
  HR_CREW Index index_at(int curve, Index slot) const {
    return picks != nullptr ? static_cast<Index>(picks[(curve - top) * extra_stride + slot]) : first + slot;
  }
  HR_CREW double chirp(double tau) const { return product(product(0.5 * fdot, tau), tau); }

  template <class R>
  HR_CREW void store(int curve, Index slot, R value) const {
#ifdef __CUDA_ARCH__
    if (isnan(value)) data.curves[curve].has_doubts = true;
#endif
    const Index at = (curve - top) * stride + slot;
    if (settings.is_double) {
      static_cast<double*>(out)[at] = value;
    } else {
      static_cast<float*>(out)[at] = static_cast<float>(value);
    }
  }
  HR_CREW double stored(int curve, Index slot) const {
    const Index at = (curve - top) * stride + slot;
    return settings.is_double ? static_cast<const double*>(out)[at] : static_cast<const float*>(out)[at];
  }
  HR_CREW double& extra(int field, int curve, Index slot) const {
    return extras[field][(curve - top) * extra_stride + slot];
  }

  template <class V>
  HR_CREW const Sample<V>* samples(const Curve& curve) const {
    if constexpr (std::is_same_v<V, double>) return data.lists + curve.first * settings.lists();
    if constexpr (std::is_same_v<V, float>) return data.floats + curve.first * settings.lists();
    if constexpr (std::is_same_v<V, std::uint64_t>) return data.longs + curve.first;
    if constexpr (std::is_same_v<V, std::uint32_t>) return data.words + curve.first;
  }
};

}  // namespace hr::period
