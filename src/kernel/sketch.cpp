#include "kernel/sketch.h"

#include <algorithm>
#include <cmath>

#include "runtime/cpu/threads.h"
#include "runtime/random.h"

namespace hr::kernel {

Sketch::Sketch(Call& call, const SharedGram& gram, const Shard& shard, const RowTerms& weights,
               std::span<const Index> own_rows, Index buckets, std::uint64_t seed)
    : call_(call),
      gram_(gram.lead()),
      x_(gram.x()),
      shard_(shard),
      weights_(weights),
      own_rows_(shard.own(own_rows)),
      buckets_(buckets),
      seed_(seed + shard.first) {
  std::ranges::sort(own_rows_);
  own_rows_.erase(std::ranges::unique(own_rows_).begin(), own_rows_.end());
}

std::vector<Sketch::Part> Sketch::parts(Index m) const {
  const Index n = x_.rows();
  if (n == 0 || rows(shard_.total, m, buckets_) == shard_.total)
    return {{n, 1, [](Index bucket, Index /*run*/) { return Pick{bucket, 1}; }}};

  // Each run of s rows fills every bucket once, turned by its own offset, so that the buckets stay even.
  const Index s =
      round_up(static_cast<Index>(std::ceil(static_cast<double>(buckets_) * shard_.share())), gram_.tile_rows());
  const auto mixed = [this, n, s, offsets = random_bits(~seed_, 0), signs = random_bits(~seed_, 1)](Index bucket,
                                                                                                    Index run) {
    const Index row = run * s + (bucket + random_below(offsets, run, s)) % s;
    if (row >= n || std::ranges::binary_search(own_rows_, row)) return Pick{};
    return Pick{row, (random_bits(signs, row) & 1U) != 0 ? 1.0 : -1.0};
  };
  const auto own = [this](Index bucket, Index /*run*/) { return Pick{own_rows_[bucket], 1}; };
  return {{s, ceil_div(n, s), mixed}, {std::ssize(own_rows_), 1, own}};
}

void Sketch::fill(const Part& part, Index first, const ArrayView& out) const {
  const Index tile = gram_.tile_rows();
  const Index most_tiles = std::min(out.rows(), gram_.chunk_rows()) / tile;
  const Index most_runs = gram_.chunk_rows() / (most_tiles * tile);
  const double root_of_scale = std::sqrt(weights_.weight_scale / static_cast<double>(shard_.total));
  std::vector<Index> picks;
  std::vector<double> signs;
  for (Index top = 0; top < out.rows(); top += most_tiles * tile) {
    const ArrayView target = out.slice_rows(top, most_tiles * tile);
    for (Index run = 0; run < part.runs; run += most_runs) {
      const Index runs = std::min(most_runs, part.runs - run);
      picks.resize(target.rows() * runs);
      signs.resize(picks.size());
      parallel_for(threads_for(call_.host().threads(), 16 * static_cast<double>(picks.size())), target.rows() / tile,
                   [&](Index k) {
                     for (Index i = 0; i < runs * tile; ++i) {
                       const Index bucket = first + top + k * tile + i % tile;
                       const Pick pick = bucket < part.buckets ? part.pick(bucket, run + i / tile) : Pick{};
                       picks[k * runs * tile + i] = pick.sign != 0 ? pick.row : x_.filler();
                       signs[k * runs * tile + i] = pick.sign * root_of_scale;
                     }
                   });
      gram_.fold(x_, picks, signs, weights_.weight, runs, target);
    }
  }
}

void Sketch::stream(Index m, Index block_rows, const std::function<void(const ArrayView&)>& use) const {
  const std::vector<Part> all = parts(m);
  Index total = 0;
  Index done = 0;
  for (const Part& part : all) total += part.buckets;
  const Array block = call_.device().allocate({block_rows, m});
  for (const Part& part : all) {
    for (Index first = 0; first < part.buckets; first += block_rows) {
      const Index count = std::min(block_rows, part.buckets - first);
      const ArrayView b = block.slice_rows(0, round_up(count, gram_.tile_rows()));
      call_.device().assign(b, just(0.0));
      fill(part, first, b);
      use(b.transposed());
      call_.report("sketch", done += count, total);
    }
  }
}

}  // namespace hr::kernel
