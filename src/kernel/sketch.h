// B with B'B close to K'WK, from one pass over the rows (after Diaz, Epperly, Frangella, Tropp and Webber, 2023).
#pragma once

#include "kernel/shard.h"
#include "kernel/shared_gram.h"

namespace hr::kernel {

/// Every row gets a random sign and one of about `buckets` buckets, and a row of B is the sum over a bucket of
/// sign sqrt(p_i) K[i, :]. The centers' own rows stay unmixed: with a narrow kernel they carry all the information.
/// If mixing would save nothing, B is sqrt(W) K itself. The first worker makes all of it.
/// Each rank makes some rows of B from its own of K, in its share of the buckets.
class Sketch {
 public:
  Sketch(Call& call, const SharedGram& gram, const Shard& shard, const RowTerms& weights,
         std::span<const Index> own_rows, Index buckets, std::uint64_t seed);

  /// How many rows B has.
  static Index rows(Index n, Index m, Index buckets) { return std::min(n, buckets + m); }

  /// Hands `use` the transpose of B for m centers, in blocks of `block_rows`, a multiple of the Gram's tile.
  /// It may overwrite them.
  void stream(Index m, Index block_rows, const std::function<void(const ArrayView&)>& use) const;

 private:
  struct Pick {
    Index row = 0;
    double sign = 0;  ///< Zero for none.
  };
  /// A group of rows of B, each of which sums `runs` picks.
  struct Part {
    Index buckets;
    Index runs;
    std::function<Pick(Index bucket, Index run)> pick;
  };

  std::vector<Part> parts(Index m) const;
  void fill(const Part& part, Index first, const ArrayView& out) const;

  Call& call_;
  Gram& gram_;
  const Rows& x_;
  Shard shard_;
  RowTerms weights_;
  std::vector<Index> own_rows_;  // Ascending and distinct.
  Index buckets_;
  std::uint64_t seed_;
};

}  // namespace hr::kernel
