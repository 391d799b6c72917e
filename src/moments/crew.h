// Those who share the first axis of a grid: the workers of one process, or several ranks.
#pragma once

#include "moments/domain.h"
#include "runtime/ranks.h"

namespace hr::moments {

class Crew : public Interface {
 public:
  /// Whether one worker has the whole grid, and nobody to wait for.
  virtual bool is_alone() const = 0;
  /// How many of this process's workers have a slab.
  virtual int workers() const = 0;
  virtual Slab slab(int worker) const = 0;

  /// Gives each tally the sums and maxima of all.
  virtual void merge(Call& call, int worker, std::span<Tally> tallies) = 0;
  /// Fills the halos of a slab's table. `meanwhile` runs while they travel, and may read the slab's own planes.
  /// A `merge` must come before the next exchange.
  virtual void exchange_halos(Call& call, int worker, const ArrayView& table,
                              const std::function<void()>& meanwhile) = 0;
};

/// For halos of so many planes. All must outlive the result.
std::unique_ptr<Crew> crew_of_workers(Team& team, const Domain& domain, Index halo);
/// Rank r has the planes from `starts[r]` up to the next.
std::unique_ptr<Crew> crew_of_ranks(Ranks& ranks, const std::vector<Index>& starts, const Domain& domain, Index halo);

}  // namespace hr::moments
