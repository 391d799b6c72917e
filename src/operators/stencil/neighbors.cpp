#include "operators/stencil/neighbors.h"

#include <algorithm>
#include <nanoflann.hpp>
#include <numeric>

#include "runtime/cpu/dealing.h"
#include "runtime/cpu/threads.h"

namespace hr::operators::stencil {

/// A k-d tree of the nodes' images within one period. It only proposes nodes: their distances are the domain's.
class Neighbors::Tree {
 public:
  Tree(const ArrayView& nodes, const Domain& domain)
      : nodes_(nodes.as<double>()),
        domain_(domain),
        cloud_{wrapped(nodes, domain), domain.dims},
        index_(domain.dims, cloud_, {kLeaf}) {
    index_.buildIndex();
  }

  /// Calls `offer(node, square)` for every node whose square distance is at most `bound()`, which may shrink.
  template <class Bound, class Offer>
  void search(const double* place, const Bound& bound, const Offer& offer) const {
    const int dims = domain_.dims;
    std::array<double, kMostDims> own{};
    for (int k = 0; k < dims; ++k) own[k] = wrap(place[k], domain_.period[k]);
    for (int image = 0; image < (!is_periodic_ ? 1 : dims == 2 ? 9 : 27); ++image) {
      std::array<double, kMostDims> moved{};
      std::array<int, kMostDims> shifts{};
      double gap = 0;
      for (int k = 0, digits = image; k < dims; ++k, digits /= 3) {
        const double period = domain_.period[k];
        shifts[k] = (digits % 3 + 1) % 3 - 1;
        moved[k] = own[k] + shifts[k] * period;
        if (shifts[k] != 0) gap += period > 0 ? squared(shifts[k] > 0 ? own[k] : period - own[k]) : HUGE_VAL;
      }
      // A node is taken from its nearest image alone.
      const auto consider = [&](int node) {
        for (int k = 0; k < dims; ++k) {
          if (domain_.period[k] > 0 &&
              std::round((cloud_.kdtree_get_pt(node, k) - own[k]) / domain_.period[k]) != shifts[k])
            return;
        }
        offer(node, domain_.square_between(nodes_ + Index{node} * dims, place));
      };
      Results<Bound, decltype(consider)> results{bound, consider, domain_.coincident};
      if (gap < HUGE_VAL && gap <= results.worstDist()) index_.findNeighbors(results, moved.data(), {});
    }
  }

 private:
  static constexpr std::size_t kLeaf = 16;

  static double squared(double x) { return x * x; }

  // NOLINTBEGIN(readability-identifier-naming): nanoflann's names
  struct Cloud {
    std::vector<double> places;
    int dims;

    std::size_t kdtree_get_point_count() const { return places.size() / dims; }
    double kdtree_get_pt(std::size_t node, std::size_t axis) const { return places[node * dims + axis]; }
    template <class Box>
    bool kdtree_get_bbox(Box& /*box*/) const {
      return false;
    }
  };

  template <class Bound, class Consider>
  struct Results {
    using DistanceType = double;
    const Bound& bound;
    const Consider& consider;
    double slack;
    double worst = widened();

    /// So that neither a tie nor the rounding of an image is lost.
    double widened() const { return bound() * 1.001 + squared(100 * slack); }
    double worstDist() const { return worst; }
    bool addPoint(double square, std::size_t node) {
      if (square > worst) return true;
      consider(static_cast<int>(node));
      worst = widened();
      return true;
    }
    bool full() const { return true; }
    void sort() const {}
  };
  // NOLINTEND(readability-identifier-naming)

  static double wrap(double x, double period) {
    return period > 0 ? std::clamp(x - period * std::floor(x / period), 0.0, period) : x;
  }

  static std::vector<double> wrapped(const ArrayView& nodes, const Domain& domain) {
    std::vector<double> places(nodes.size());
    for (Index k = 0; k < nodes.size(); ++k) places[k] = wrap(nodes.as<double>()[k], domain.period[k % domain.dims]);
    return places;
  }

  const double* nodes_;
  Domain domain_;
  bool is_periodic_ = std::ranges::max(domain_.period) > 0;
  Cloud cloud_;
  nanoflann::KDTreeSingleIndexAdaptor<nanoflann::L2_Simple_Adaptor<double, Cloud>, Cloud> index_;
};

Neighbors::Neighbors(Call& call, const ArrayView& nodes, const Domain& domain)
    : tree_(std::make_unique<Tree>(nodes, domain)), names_(nodes.rows()) {
  const double same = domain.coincident * domain.coincident;
  deal(call, threads_for(call.host().threads(), 100.0 * static_cast<double>(nodes.rows())), nodes.rows(),
       [&](int /*part*/, Index node) {
         int& lowest = names_[node] = static_cast<int>(node);
         tree_->search(
             nodes.as<double>() + node * domain.dims, [&] { return same; },
             [&](int other, double square) {
               if (square <= same) lowest = std::min(lowest, other);
             });
       });
  for (int node = 0; node < nodes.rows(); ++node) {
    names_[node] = names_[names_[node]];
    distinct_ += names_[node] == node ? 1 : 0;
  }
}

Neighbors::~Neighbors() = default;

void Neighbors::find(const double* place, std::span<int> out) const {
  using Found = std::pair<double, int>;
  std::vector<Found> best;
  best.reserve(out.size() + 1);
  const bool has_twins = distinct_ < std::ssize(names_);
  const auto bound = [&] { return best.size() < out.size() ? HUGE_VAL : best.back().first; };
  tree_->search(place, bound, [&](int node, double square) {
    const Found found{square, node};
    const auto twin = has_twins
                          ? std::ranges::find(best, names_[node], [&](Found other) { return names_[other.second]; })
                          : best.end();
    if (twin != best.end()) {
      if (*twin < found) return;
      best.erase(twin);
    }
    best.insert(std::ranges::upper_bound(best, found), found);
    if (best.size() > out.size()) best.pop_back();
  });
  std::ranges::transform(best, out.begin(), &Found::second);
}

}  // namespace hr::operators::stencil
