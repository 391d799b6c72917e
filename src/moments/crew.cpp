#include "moments/crew.h"

#include <algorithm>

#include "runtime/team.h"

namespace hr::moments {
namespace {

Array planes_on_host(const Domain& domain, Index planes) {
  const Field& m = domain.moments();
  return Array::empty({m.rows, planes * domain.plane_cells()}, m.first_row.dtype);
}

/// They meet on the host.
class Workers final : public Crew {
 public:
  /// Each slab is at least as thick as a halo, or else one worker takes all.
  Workers(Team& team, const Domain& domain, Index halo)
      : team_(team), domain_(domain), halo_(halo), starts_{0, domain.planes()} {
    if (domain.planes() >= kMaxStages * team.size()) {
      starts_ = team.split(domain.planes() - kMaxStages * team.size());
      for (int worker = 0; worker <= team.size(); ++worker) starts_[worker] += kMaxStages * worker;
    }
    tallies_.resize(workers());
    for (int k = 0; k < 2 * workers() && !is_alone(); ++k) edges_.push_back(planes_on_host(domain, halo));
  }

  bool is_alone() const override { return workers() == 1; }
  int workers() const override { return static_cast<int>(starts_.size()) - 1; }
  Slab slab(int worker) const override {
    return domain_.slab(starts_[worker], starts_[worker + 1] - starts_[worker], halo_);
  }

  void merge(Call& call, int worker, std::span<Tally> tallies) override {
    tallies_[worker].assign(tallies.begin(), tallies.end());
    meet(call);
    std::ranges::fill(tallies, Tally());
    for (const std::vector<Tally>& own : tallies_) {
      for (std::size_t k = 0; k < tallies.size(); ++k) tallies[k].merge(own[k]);
    }
    meet(call);
  }

  void exchange_halos(Call& call, int worker, const ArrayView& table, const std::function<void()>& meanwhile) override {
    const auto planes = [&](Index first) { return domain_.planes_of(table, first, halo_); };
    const Slab own = slab(worker);
    const Index end = own.before + own.count;
    call.copy(planes(own.before), edge(worker, 0));
    call.copy(planes(end - halo_), edge(worker, 1));
    meanwhile();
    meet(call);
    if (own.before > 0) call.copy(edge(worker - 1, 1), planes(0));
    if (own.after > 0) call.copy(edge(worker + 1, 0), planes(end));
  }

 private:
  /// A worker's first planes, or its last.
  const Array& edge(int worker, int side) const { return edges_[(worker + workers()) % workers() * 2 + side]; }

  void meet(Call& call) {
    Index round = 0;
    team_.announce([&] { round = arrivals_++ / workers(); });
    team_.await(call, [&] { return arrivals_ >= (round + 1) * workers(); });
  }

  Team& team_;
  const Domain& domain_;
  Index halo_;
  std::vector<Index> starts_;
  std::vector<std::vector<Tally>> tallies_;
  std::vector<Array> edges_;
  Index arrivals_ = 0;
};

/// A slab may be thinner than a halo, or empty, so a halo may come from several ranks, its own among them.
class Processes final : public Crew {
 public:
  Processes(Ranks& ranks, const std::vector<Index>& starts, const Domain& domain, Index halo)
      : ranks_(ranks), domain_(domain) {
    const auto slab_of = [&](int rank) { return domain.slab(starts[rank], starts[rank + 1] - starts[rank], halo); };
    slab_ = slab_of(ranks.rank());
    // All ranks list the pieces in one order, which is the order in which they arrive.
    for (int receiver = 0; receiver < ranks.size(); ++receiver) {
      const Slab slab = slab_of(receiver);
      for (auto [at, end] : {std::pair(Index{0}, slab.before), {slab.before + slab.count, slab.planes()}}) {
        for (Index count = 0; at < end; at += count) {
          const Index plane = (slab.first - slab.before + at + kMaxStages * domain.planes()) % domain.planes();
          const auto sender = static_cast<int>(std::ranges::upper_bound(starts, plane) - starts.begin()) - 1;
          count = std::min(end - at, starts[sender + 1] - plane);
          if (sender == ranks.rank() || receiver == ranks.rank()) {
            pieces_.push_back(
                {sender, receiver, slab_.before + plane - slab_.first, at, count, planes_on_host(domain, count)});
          }
        }
      }
    }
  }

  bool is_alone() const override { return false; }
  int workers() const override { return 1; }
  Slab slab(int /*worker*/) const override { return slab_; }

  void merge(Call& /*call*/, int /*worker*/, std::span<Tally> tallies) override {
    std::vector<double> sums;
    for (const Tally& tally : tallies) sums.insert(sums.end(), std::begin(tally.values), std::end(tally.values));
    std::vector<double> maxima = sums;
    ranks_.sum(sums);
    ranks_.maximum(maxima);
    for (std::size_t k = 0; k < sums.size(); ++k) {
      const std::size_t place = k % Tally::kSize;
      tallies[k / Tally::kSize].values[place] = place < Tally::kFastest ? sums[k] : maxima[k];
    }
  }

  void exchange_halos(Call& call, int /*worker*/, const ArrayView& table,
                      const std::function<void()>& meanwhile) override {
    const int me = ranks_.rank();
    Communicator::Transfers sends;
    Communicator::Transfers receives;
    for (const Piece& piece : pieces_) {
      const std::span bytes(piece.buffer.as<std::byte>(), piece.buffer.bytes());
      if (piece.sender == me) call.copy(domain_.planes_of(table, piece.from, piece.count), piece.buffer);
      if (piece.receiver != me) sends.push_back({piece.receiver, bytes});
      if (piece.sender != me) receives.push_back({piece.sender, bytes});
    }
    ranks_.exchange(sends, receives, meanwhile);
    for (const Piece& piece : pieces_) {
      if (piece.receiver == me) call.copy(piece.buffer, domain_.planes_of(table, piece.to, piece.count));
    }
  }

 private:
  /// Planes of the sender's table that go into the receiver's.
  struct Piece {
    int sender, receiver;
    Index from, to, count;
    Array buffer;
  };

  Ranks& ranks_;
  const Domain& domain_;
  Slab slab_;
  std::vector<Piece> pieces_;
};

}  // namespace

std::unique_ptr<Crew> crew_of_workers(Team& team, const Domain& domain, Index halo) {
  return std::make_unique<Workers>(team, domain, halo);
}

std::unique_ptr<Crew> crew_of_ranks(Ranks& ranks, const std::vector<Index>& starts, const Domain& domain, Index halo) {
  return std::make_unique<Processes>(ranks, starts, domain, halo);
}

}  // namespace hr::moments
