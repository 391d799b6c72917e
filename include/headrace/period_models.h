// What follows a period search, on the host: false alarms, fitted models, refined peaks and a transit's statistics.
#pragma once

#include <array>
#include <variant>

#include "headrace/period.h"

namespace hr::period {

/// `dy` may be empty.
struct Series {
  std::span<const double> t, y, dy;
};

/// frac((t - t0) / period), in [0, 1).
std::vector<double> fold(std::span<const double> t, double period, double t0 = 0);

enum class FalseAlarm : std::uint8_t { baluev, davies, naive, single };

/// The logarithm of the chance that noise gives a Lomb-Scargle peak of `z`, for one term and a fitted mean.
double log10_fap(const CurveReport& curve, double z, Normalization normalization = Normalization::standard,
                 FalseAlarm method = FalseAlarm::baluev);
/// That chance itself.
double false_alarm_probability(const CurveReport& curve, double z,
                               Normalization normalization = Normalization::standard,
                               FalseAlarm method = FalseAlarm::baluev);
/// The peak that has this chance.
double false_alarm_level(const CurveReport& curve, double probability,
                         Normalization normalization = Normalization::standard, FalseAlarm method = FalseAlarm::baluev);

/// A search, named by its options.
using AnySearch = std::variant<LombScargleOptions, BlsOptions, EntropyOptions, PdmOptions>;

struct BootstrapOptions {
  Index n_bootstraps = 1000;
  std::optional<std::uint64_t> random_state;
};

/// For any search, by a bootstrap that keeps the times and draws (y, dy) pairs with replacement: the share of the drawn
/// curves whose best peak is as good as each `z`. The curve's numbers must all be finite.
std::vector<double> false_alarm_probability(const Series& curve, std::span<const double> z, const AnySearch& options,
                                            const SearchOptions& search = {}, const BootstrapOptions& bootstrap = {},
                                            const Context& context = {});
/// The peaks that have these chances.
std::vector<double> false_alarm_level(const Series& curve, std::span<const double> probability,
                                      const AnySearch& options, const SearchOptions& search = {},
                                      const BootstrapOptions& bootstrap = {}, const Context& context = {});

/// c + sum over h of a_h sin(2 pi h phase) + b_h cos(2 pi h phase).
struct Harmonics {
  double frequency = 0;
  double fdot = 0;
  double t_ref = 0;
  std::vector<double> coefficients;  ///< c, a_1, b_1, a_2 and so on.

  std::vector<double> predict(std::span<const double> t) const;
};

/// Lomb-Scargle's model at one frequency.
Harmonics fit(const Series& curve, double frequency, const LombScargleOptions& options = {},
              std::optional<double> t_ref = {}, double fdot = 0);

struct Transit {
  double period = 0;
  double duration = 0;
  double transit_time = 0;
};

/// As astropy's `compute_stats`. A depth is a value and its uncertainty.
struct BoxStats {
  std::vector<double> transit_times;
  std::vector<Index> per_transit_count;
  std::vector<double> per_transit_log_likelihood;
  std::array<double, 2> depth{}, depth_phased{}, depth_half{}, depth_odd{}, depth_even{};
  double harmonic_amplitude = 0;
  double harmonic_delta_log_likelihood = 0;
};

BoxStats box_stats(const Series& curve, const Transit& transit);
/// 1 at the times in transit.
std::vector<std::uint8_t> transit_mask(std::span<const double> t, const Transit& transit);
/// The curve's mean in or out of transit, at each of the times `at`.
std::vector<double> box_model(const Series& curve, const Transit& transit, std::span<const double> at);

/// The peaks that `bls` was asked for, moved off their grids of frequency, width and phase to where the fit is best. No
/// fit gets worse, and they keep their order, `index` and `significance`. The other arguments are as `bls` had them,
/// but the curves must be on the host. It runs on the CPU.
Peaks refine(const Periodogram& top, const Curves& curves, const BlsOptions& options = {},
             const SearchOptions& search = {}, const Context& context = {});

}  // namespace hr::period
