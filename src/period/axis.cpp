#include "period/axis.h"

#include <numeric>

#include "period/boxes.h"
#include "period/engine.h"

namespace hr::period {
namespace {

constexpr double kMostCells = 1 << 26;
constexpr double kDefaultRange[] = {0.01, 0.5};

template <class T>
void permute(std::span<const T>& view, std::vector<T>& own, const std::vector<Index>& order) {
  if (view.size() <= 1) return;
  own.reserve(order.size());
  for (const Index k : order) own.push_back(view[k]);
  view = own;
}

double value_at(std::span<const double> range, Index k) { return range[range.size() > 1 ? k : 0]; }

}  // namespace

Axis::Axis(const Call& call, const Request& request, const Frequencies& frequencies, std::string_view name)
    : grid(frequencies.grid), values(frequencies.values), mask(request.search.mask) {
  if (grid.n < 1) call.fail("{} is empty; a grid needs at least one frequency.", name);
  if (grid.n > kMostFrequencies) call.fail("{} has {} frequencies; the limit is {}.", name, grid.n, kMostFrequencies);
  if (!mask.empty() && std::ssize(mask) != grid.n)
    call.fail("mask has {} entries, but {} has {}.", mask.size(), name, grid.n);
  examine(call, request, name);
  set_ranges(call, request);
  if (!std::ranges::is_sorted(values)) {
    descending = std::ranges::adjacent_find(values, std::less_equal<>()) == values.end();
    is_shuffled = !descending && !request.search.peaks;
    if (!descending && request.search.peaks) sort();
  }
  if (lay_lattices(call, request)) return;
  call.fail("a period would have more than the limit of {} cells; {}.", kMostCells,
            request.boxes->duration.empty() ? "raise qmin, or lower noverlap"
                                            : "raise duration, or lower oversample or the longest period");
}

Axis::Axis(const Call& call, const Request& request, const Sampling& sampling) {
  const Bounds& bounds = request.search.bounds;
  if (request.boxes == nullptr) {
    grid = autofrequency(sampling, {.bounds = bounds});
  } else if (request.boxes->search == BlsOptions::Search::duration) {
    grid = autoperiod(sampling, request.boxes->duration, bounds);
  } else {
    own_ = transit_grid(sampling, {.bounds = bounds});
    values = own_.frequency;
    grid.n = std::ssize(values);
    if (request.boxes->qmin.empty() && request.boxes->qmax.empty()) qmin = own_.qmin, qmax = own_.qmax;
  }
  if (grid.n == 0) return;
  examine(call, request, "frequency");
  set_ranges(call, request);
  if (!lay_lattices(call, request)) *this = {};
}

void Axis::examine(const Call& call, const Request& request, std::string_view name) {
  const Method method = request.settings.method;
  const bool is_signed = method == Method::nufft || method == Method::scores;
  const auto look = [&](Index k) {
    const double f = at(k);
    if (!std::isfinite(f) || !(is_signed || f > 0 || (f == 0 && method == Method::lomb_scargle))) {
      const char* const sign = method == Method::lomb_scargle ? " and not negative" : " and positive";
      call.fail("{}[{}] is {}; frequencies must be finite{}.", name, k, f, is_signed ? "" : sign);
    }
    highest = std::max(highest, std::abs(f));
  };
  if (values.empty() && !std::isfinite(grid.df)) call.fail("{} is a Grid whose df is {}.", name, grid.df);
  look(0);
  if (values.empty()) {
    if (grid.n > 1 && grid.df == 0) call.fail("{} is a Grid whose df is 0.", name);
    look(grid.n - 1);
  } else {
    grid.f0 = values.front();
    grid.df = grid.n > 1 ? (values.back() - values.front()) / static_cast<double>(grid.n - 1) : 0;
    for (Index k = 1; k < grid.n; ++k) {
      look(k);
      deviation = std::max(deviation, std::abs(grid.f0 + static_cast<double>(k) * grid.df - values[k]));
    }
  }
  descending = grid.df < 0 && values.empty();
}

void Axis::set_ranges(const Call& call, const Request& request) {
  if (request.boxes == nullptr) return;
  if (qmin.empty()) qmin = request.boxes->qmin.empty() ? std::span(kDefaultRange, 1) : request.boxes->qmin;
  if (qmax.empty()) qmax = request.boxes->qmax.empty() ? std::span(kDefaultRange + 1, 1) : request.boxes->qmax;
  for (const auto& [name, range] : {std::pair("qmin", qmin), std::pair("qmax", qmax)}) {
    if (range.size() > 1 && std::ssize(range) != grid.n) {
      call.fail("{} has {} entries; give one, or one for each of the {} frequencies.", name, range.size(), grid.n);
    }
  }
  const Index count = std::max(std::ssize(qmin), std::ssize(qmax));
  for (Index k = 0; k < count; ++k) {
    if (0 < value_at(qmin, k) && value_at(qmin, k) <= value_at(qmax, k) && value_at(qmax, k) < 1) continue;
    const std::string place = count > 1 ? fmt::format("[{}]", k) : "";
    call.fail("qmin{} is {} and qmax{} is {}; they must keep 0 < qmin <= qmax < 1.", place, value_at(qmin, k), place,
              value_at(qmax, k));
  }
}

void Axis::sort() {
  order.resize(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](Index k) { return std::pair(values[k], k); });
  permute(values, own_.frequency, order);
  permute(qmin, own_.qmin, order);
  permute(qmax, own_.qmax, order);
  permute(mask, own_mask_, order);
}

bool Axis::lay_lattices(const Call& call, const Request& request) {
  if (!request.settings.is_on_lattice()) return true;
  Settings settings = request.settings;
  const auto& box = settings.box;
  const bool has_durations = box.search == BlsOptions::Search::duration;
  if (has_durations) {
    const double longest = std::ranges::max(request.boxes->duration);
    if (longest >= 1 / highest)
      call.fail("duration has {}, but the shortest period is {}; each must be below that.", longest, 1 / highest);
    for (const double duration : request.boxes->duration) {
      widths.push_back(static_cast<int>(std::min(std::floor(duration / box.cell + 0.5), kMostCells)));
    }
    std::ranges::sort(widths);
    widths.erase(std::ranges::unique(widths).begin(), widths.end());
    settings.widths = widths.data();
    settings.box.widths = static_cast<int>(widths.size());
  }

  constexpr Index kShortestStretch = 128;
  constexpr Index kMostStretches = 4096;
  extents.stretch = round_up(ceil_div(grid.n, kMostStretches), kShortestStretch);
  int widest = 0;
  for (Index first = 0; first < grid.n; first += extents.stretch) {
    const Index last = std::min<Index>(first + extents.stretch, grid.n) - 1;
    const auto part = [&](std::span<const double> all) {
      return all.size() > 1 ? all.subspan(first, last + 1 - first) : all;
    };
    const double lowest = values.empty() ? std::min(at(first), at(last)) : std::ranges::min(part(values));
    const double narrowest = std::ranges::min(part(qmin));
    if ((has_durations ? 1 / lowest / box.cell : box.noverlap / narrowest) > kMostCells) return false;
    Rungs rungs(settings, lowest, narrowest, std::ranges::max(part(qmax)));
    rungs.go_to_last();
    extents.largest = std::max(extents.largest, extents.each.emplace_back(rungs.lattice().extent()));
    widest = std::max(widest, rungs.lattice().widest);
  }
  for (double m = 1; !has_durations && m * box.noverlap <= widest; m += std::max(1.0, whole(box.dlogq * m))) {
    widths.push_back(static_cast<int>(m) * box.noverlap);
  }
  return true;
}

}  // namespace hr::period
