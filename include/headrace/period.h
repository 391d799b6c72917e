// Period searches in unevenly sampled series: one light curve, or a survey. docs/period.md has the formulas.
#pragma once

#include <string>
#include <utility>

#include "headrace/context.h"
#include "headrace/error.h"
#include "headrace/period_grids.h"

namespace hr::period {

/// Times, values and, unless it is absent, uncertainties: float32 or float64, on the host or on a GPU.
///
/// Three vectors are one curve. With `offsets`, curve i has their rows from offsets[i] up to offsets[i + 1]. Without,
/// each row of a matrix `y` is a curve; `t` and `dy` are then like it, or vectors that all curves share.
struct Curves {
  ArrayView t, y, dy;
  std::span<const Index> offsets;
};

enum class Precision : std::uint8_t { float32, float64 };
enum class NanPolicy : std::uint8_t { raise, omit };

/// What all searches take. Its arrays are on the host.
struct SearchOptions {
  /// One grid for all curves, or one for each. With none, each curve gets its default one, within `bounds`.
  std::vector<Frequencies> frequency;
  Bounds bounds;
  /// Rates of change of the frequency, each searched in turn.
  std::vector<double> fdot = {0};
  /// The time of phase zero: one for all curves, or one for each. Default: each curve's first time.
  std::vector<double> t_ref;
  Precision precision = Precision::float32;
  /// Return so many peaks, and no spectrum.
  std::optional<Index> peaks;
  /// A peak this near in frequency to a better one is passed over. Default: one over the span of the times.
  std::optional<double> separation;
  /// No peak is taken where `mask`, which has an entry for each frequency, is not zero, or in a closed interval.
  std::span<const std::uint8_t> mask;
  std::vector<std::pair<double, double>> masked_intervals;
  NanPolicy nan_policy = NanPolicy::raise;
  Errors errors = Errors::raise;
  /// Where the spectrum goes: of its size and type, in C order.
  ArrayView out;
};

enum class Status : std::uint8_t {
  ok,
  not_finite,      ///< A time, value or uncertainty is NaN or infinite.
  bad_error,       ///< An uncertainty is not positive.
  too_few_points,  ///< Fewer than 3, or than 2 nterms + 2.
  no_span,         ///< All times are equal.
  constant,        ///< All values are equal.
  uneven_weights,  ///< The weights span more than the method can sum to its tolerance.
  bad_grid,        ///< The grid does not suit this curve: a default one is empty, say, or phases are beyond float64.
  too_many_points,
  out_of_range,  ///< The statistic has the units of chi-square or its root, which the precision cannot hold.
};

/// What a search learned of one curve.
struct CurveReport {
  Status status = Status::ok;
  Index points = 0;
  Index n_dropped = 0;
  double t_ref = 0;
  double span = 0;
  double time_variance = 0;  ///< Weighted.
  double largest_frequency = 0;
  /// Its grid; or, for an uneven one, the even grid between its ends.
  Grid grid;
};

/// The best box at each of some frequencies, in float64. NaN where there is none.
struct Boxes {
  Array q, phi0, depth, depth_err, duration, transit_time;
};

/// Host arrays of shape (curves, fdots, peaks), best first, padded with NaN and an index of -1.
struct Peaks {
  Array frequency, period, value, index, significance;
  Array step;   ///< The spacing of the grid there.
  Boxes boxes;  ///< Of `bls`.
};

struct Periodogram {
  /// (curves, fdots, frequencies), on the device of `y`. Absent if `peaks` were asked for.
  Array power;
  /// Likewise, with `solutions`.
  Boxes boxes;
  /// The default grid of a spectrum, where that is not even.
  std::vector<double> frequency;
  /// Those asked for; or else the best one, without its box.
  Peaks peaks;
  std::vector<CurveReport> curves;
  /// Doubts about the input that do not stop a search.
  std::vector<std::string> warnings;
};

enum class Normalization : std::uint8_t { standard, model, log, psd };

struct LombScargleOptions {
  enum class Method : std::uint8_t { automatic, direct, nufft };
  static constexpr Index kMostTerms = 32;

  Index nterms = 1;
  bool fit_mean = true;
  bool center_data = true;
  /// The spectral window: y is taken as 1, and the two options above as false.
  bool window = false;
  /// One number s, or one for each harmonic: 1 / s^2 is added to the diagonal of normal equations whose weights sum
  /// to 1.
  std::vector<double> amplitude_prior;
  Normalization normalization = Normalization::standard;
  Method method = Method::automatic;
};

Periodogram lomb_scargle(const Curves& curves, const LombScargleOptions& options = {}, const SearchOptions& search = {},
                         const Context& context = {});

/// An option that the chosen `search` does not use must be left out.
struct BlsOptions {
  enum class Search : std::uint8_t { binned, ladder, custom, exact, duration };
  enum class Objective : std::uint8_t { power, snr, likelihood };
  enum class Sign : std::uint8_t { both, dip, bump };

  Search search = Search::binned;
  Objective objective = Objective::power;
  Sign sign = Sign::both;
  /// The range of widths, in phase: one number, or one for each frequency. Default: 0.01 and 0.5, or what a default
  /// grid brings.
  std::span<const double> qmin, qmax;
  std::optional<double> dlogq;
  std::optional<Index> noverlap;
  std::vector<double> q, phi;
  std::vector<double> duration;
  std::optional<Index> oversample;
  bool solutions = false;
};

/// Box least squares.
Periodogram bls(const Curves& curves, const BlsOptions& options = {}, const SearchOptions& search = {},
                const Context& context = {});

struct EntropyOptions {
  enum class Statistic : std::uint8_t { density, discrete, log_prob };

  Index phase_bins = 10;
  Index mag_bins = 5;
  Index phase_overlap = 0;
  Index mag_overlap = 0;
  bool weighted = false;
  bool widen = false;
  std::optional<double> max_sigma;
  bool balanced = false;
  Statistic statistic = Statistic::density;
};

/// Lower is better.
Periodogram conditional_entropy(const Curves& curves, const EntropyOptions& options = {},
                                const SearchOptions& search = {}, const Context& context = {});

struct PdmOptions {
  enum class Kind : std::uint8_t { binned_linterp, binned_step, binless_tophat, binless_gauss };
  enum class Statistic : std::uint8_t { power, theta, aov, delta_chi2 };

  Kind kind = Kind::binned_linterp;
  std::optional<Index> nbins;
  std::optional<double> dphi;
  Statistic statistic = Statistic::power;
};

/// Phase dispersion minimisation. Higher is better, except for theta.
Periodogram pdm(const Curves& curves, const PdmOptions& options = {}, const SearchOptions& search = {},
                const Context& context = {});

/// sum_j c[j] exp(2 pi i f (t[j] - t_ref)) at each frequency, within `eps` sum |c|: complex128, on the device of `c`.
Array nufft(const ArrayView& t, const ArrayView& c, const Grid& grid, double eps = 1e-6,
            std::optional<double> t_ref = {}, const Context& context = {});

/// The peaks of a host vector of scores, of which higher is better, under `search`'s grid, peaks, separation and masks.
Peaks find_peaks(std::span<const double> score, const SearchOptions& search);

}  // namespace hr::period
