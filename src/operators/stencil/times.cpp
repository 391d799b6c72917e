// Between snapshots.
#include <algorithm>
#include <numeric>

#include "operators/stencil/state.h"

namespace hr::operators {
namespace {

std::vector<double> lagrange_weights(const std::vector<double>& times, double time) {
  std::vector<double> weights(times.size(), 1);
  for (std::size_t s = 0; s < times.size(); ++s) {
    for (std::size_t other = 0; other < times.size(); ++other) {
      if (other != s) weights[s] *= (time - times[other]) / (times[s] - times[other]);
    }
  }
  return weights;
}

/// For three or more ascending times. The spline is a line plus c' m, where the curvatures m solve the symmetric system
/// T m = D y. So its weights are the line's plus D' inverse(T) c.
std::vector<double> spline_weights(const std::vector<double>& times, double time) {
  const auto last = std::ssize(times) - 1;
  const auto step = [&](Index s) { return times[s + 1] - times[s]; };
  const Index k = std::min<Index>(std::ranges::upper_bound(times, time) - times.begin(), last) - 1;
  const double later = (time - times[k]) / step(k);
  std::vector<double> weights(times.size());
  std::vector<double> c(times.size());
  for (const auto& [s, share] : {std::pair(k, 1 - later), std::pair(k + 1, later)}) {
    weights[s] = share;
    c[s] = s > 0 && s < last ? (share * share - 1) * share * step(k) * step(k) : 0;
  }
  std::vector<double> diagonal(times.size());
  for (Index s = 1; s < last; ++s) {
    const double share = s > 1 ? step(s - 1) / diagonal[s - 1] : 0;
    diagonal[s] = 2 * (step(s - 1) + step(s)) - share * step(s - 1);
    c[s] -= share * c[s - 1];
  }
  for (Index s = last - 1; s > 0; --s) {
    c[s] = (c[s] - step(s) * c[s + 1]) / diagonal[s];
    weights[s - 1] += c[s] / step(s - 1);
    weights[s] -= c[s] / step(s - 1) + c[s] / step(s);
    weights[s + 1] += c[s] / step(s);
  }
  return weights;
}

}  // namespace

std::vector<double> DivergenceFree::State::time_weights(const Call& call, double time) const {
  constexpr std::size_t kMostForPolynomial = 4;
  const std::vector<double>& times = options.times;
  if (times.empty()) call.fail("time is given, but the field has no times; give those of the snapshots.");
  const auto [first, last] = std::ranges::minmax(times);
  const double slack = 1e-6 * (last - first);  // For times that have been through float32.
  if (!(time >= first - slack && time <= last + slack)) {
    call.fail("time is {}; it must lie within the snapshots' times, from {} to {}.", time, first, last);
  }
  const bool is_spline = options.time_interpolation ? options.time_interpolation == TimeInterpolation::spline
                                                    : times.size() > kMostForPolynomial;
  if (!is_spline || times.size() < 3) return lagrange_weights(times, time);

  std::vector<double> sorted = times;
  std::ranges::sort(sorted);
  const std::vector<double> by_rank = spline_weights(sorted, std::clamp(time, first, last));
  std::vector<double> weights;
  weights.reserve(times.size());
  for (const double own : times) weights.push_back(by_rank[std::ranges::lower_bound(sorted, own) - sorted.begin()]);
  return weights;
}

std::vector<double> DivergenceFree::time_weights(double time) const {
  const Context context;
  return state_->time_weights(Call("DivergenceFree.time_weights", context), time);
}

}  // namespace hr::operators
