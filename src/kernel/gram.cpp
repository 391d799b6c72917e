#include "kernel/gram.h"

#include <algorithm>

#include "kernel/settings.h"
#include "runtime/plan.h"

namespace hr::kernel {
namespace {

constexpr Index kNumber = size_of(DType::float64);

std::unique_ptr<Source> make_source(const SourceSetting& setting) {
  if (is_given(setting.kernel.family)) return make_given_source(setting);
  return setting.x.is_sparse() ? make_sparse_source(setting) : make_dense_source(setting);
}

}  // namespace

double operations_in(const Matrix& x, Index centers, Index targets) {
  constexpr double kProfile = 12;
  const auto rows = static_cast<double>(x.rows());
  const double terms = x.is_sparse() ? static_cast<double>(x.data.size()) / 2 : rows * static_cast<double>(x.cols());
  return (terms + rows * (kProfile + 2 * static_cast<double>(targets))) * static_cast<double>(centers) *
         (x.dtype() == DType::float32 ? 1 : 2);
}

RowTerms RowTerms::slice(Index first, Index count) const {
  return {weight.slice_rows(first, count), weight_scale, source.slice_rows(first, count), targets};
}

Gram::Gram(Call& call, linalg::Dense& dense, const Kernel& kernel, Rows x, const Outline& centers, Plan plan)
    : call_(call),
      kernel_(kernel),
      x_(std::move(x)),
      centers_(centers.rows),
      plan_(std::move(plan)),
      pipeline_(call, call.device()),
      source_(make_source({call, dense, kernel, x_, centers,
                           Problem{.profile = profile_of(kernel, x_.dtype()),
                                   .precision = plan_.precision,
                                   .centers = centers.rows,
                                   .features = x_.cols(),
                                   .targets = plan_.targets,
                                   .may_store = plan_.store.value_or(plan_.reused)},
                           plan_.reused})),
      engine_(source_->engine()) {
  plan_.companions.push_back(source_->feed().rows);
}

Index Gram::bytes(Index rows) const {
  // u and the weight; and for `fold` the picks, their signs and their weights.
  const Index numbers = plan_.targets + 1 + (plan_.reused ? 4 : 0);
  return source_->bytes(rows) + rows * (pipeline_.bytes_per_row(plan_.companions) + numbers * kNumber) +
         3 * plan_.targets * kNumber + engine_.block_bytes(rows, false) + engine_.scratch_bytes(rows);
}

Index Gram::kept_bytes(Index chunk_rows, bool stored) const {
  return rows() / chunk_rows * engine_.block_bytes(chunk_rows, stored) +
         engine_.block_bytes(rows() % chunk_rows, stored) + (stored ? 0 : source_->kept_bytes());
}

Index Gram::least_bytes() const {
  return bytes(tile_rows()) + (plan_.store.value_or(false) ? kept_bytes(tile_rows(), true) : 0);
}

double Gram::seconds(Index rows, bool stored) const {
  return engine_.seconds_per_pair(stored) * static_cast<double>(rows) * static_cast<double>(centers_);
}

Index Gram::rows_within(Index allowance) const {
  // Larger chunks gain nothing, and would delay the answer to Ctrl-C.
  constexpr double kChunkSeconds = 0.05;
  constexpr Index kChunkBytes = Index{3} << 30;

  const Index tile = tile_rows();
  // Enough to share among all threads.
  const Index tiles_to_share = call_.device().device().is_gpu() ? 64 : Index{4} * call_.host().threads();
  const Index least = is_given(kernel_.family) ? tile : tiles_to_share * tile;
  const Index useful = std::max(least, static_cast<Index>(kChunkSeconds / seconds(1, false)));
  const Index most = std::min({round_up(rows(), tile), useful, pipeline_.preferred_rows(plan_.companions)});
  const Index room = std::min(allowance, bytes(tile) + kChunkBytes);
  return tile * largest_that_fits(1, most / tile, [&](Index tiles) { return bytes(tiles * tile) <= room; });
}

bool Gram::keep(Index allowance, bool stored) {
  for (const Index rows : {rows_within(allowance - kept_bytes(chunk_rows_, stored)), tile_rows()}) {
    if (bytes(rows) + kept_bytes(rows, stored) > allowance) continue;
    // Unless the caller insists, tiny chunks would cost more than keeping saves.
    if (rows < chunk_rows_ / 8 && !plan_.store.value_or(false)) break;
    chunk_rows_ = rows;
    stored_ = stored;
    return true;
  }
  return false;
}

void Gram::load(const Rows& centers, Index allowance) {
  constexpr double kClearGain = 1.3;
  chunk_rows_ = rows_within(allowance);
  const bool worth_storing = plan_.reused && kClearGain * seconds(1, true) < seconds(1, false) &&
                             kept_bytes(chunk_rows_, true) <= allowance / 2;
  keeps_ = (plan_.store.value_or(worth_storing) && keep(allowance, true)) ||
           (plan_.reused && source_->is_dear_to_pack() && keep(allowance, false));
  source_->load(centers);
}

void Gram::pass(std::vector<ArrayView> inputs, const std::vector<ArrayView>& outputs, const Body& body) {
  const bool at_hand = !kept_.empty();
  const Source::Feed feed = at_hand ? Source::Feed() : source_->feed();
  inputs.push_back(feed.rows);
  const auto on_chunk = [&](const Chunk& chunk) {
    if (at_hand) {
      body(kept_[chunk.first / chunk_rows_], chunk);
    } else {
      const Block block = source_->pack(chunk, stored_, !checked_);
      body(block, chunk);
      if (keeps_) kept_.push_back(block);
    }
    if (!stage_.empty()) call_.report(stage_, chunk.first + chunk.rows, rows());
  };
  pipeline_.run(rows(), chunk_rows_, inputs, outputs, on_chunk, feed.ragged);
  checked_ = true;
}

void Gram::matrix(const ArrayView& out) {
  pass({}, {out}, [&](const Block& block, const Chunk& chunk) {
    engine_.matrix(block, chunk.outputs[0]);
    if (!is_distance(kernel_.family)) call_.watch(chunk.outputs[0]);
  });
}

void Gram::product(const ArrayView& v, const Grid& addend, const ArrayView& out) {
  Executor& device = call_.device();
  pass({}, {out}, [&](const Block& block, const Chunk& chunk) {
    const Array u = device.allocate({chunk.rows, v.cols()});
    device.assign(u, just(addend));
    engine_.add_product(block, v, u);
    device.copy(u, chunk.outputs[0]);
    call_.watch(chunk.outputs[0]);
  });
}

void Gram::add_product(const ArrayView& v, const ArrayView& u) {
  pass({}, {u}, [&](const Block& block, const Chunk& chunk) { engine_.add_product(block, v, chunk.outputs[0]); });
}

void Gram::add_normal(const ArrayView& v, const RowTerms& terms, const ArrayView& out) {
  Executor& device = call_.device();
  const Targets* targets = terms.targets;
  const Array classes = targets != nullptr && !targets->classes.empty() ? device.row(targets->classes) : Array();
  const Array intercept = targets != nullptr ? device.row(targets->intercept) : Array();
  const Array scale = targets != nullptr ? device.row(targets->scale) : Array();
  pass({terms.weight, terms.source}, {}, [&](const Block& block, const Chunk& chunk) {
    Array weight;
    if (terms.weight) {
      weight = device.allocate({chunk.rows});
      device.assign(weight, multiply_add(terms.weight_scale, chunk.inputs[0]));
    }
    const Array u = device.allocate({chunk.rows, out.cols()});
    device.assign(u, classes ? match(chunk.inputs[1], classes) : just(grid_or(chunk.inputs[1], 0)));
    if (targets != nullptr) {
      device.assign(u, scaled_difference(grid_or(weight, 1), intercept, u));
      device.assign(u, multiply_add(scale, u));
    }
    engine_.add_normal(block, v, weight, u, out);
  });
}

void Gram::fold(const Rows& whole, std::span<const Index> picks, std::span<const double> signs, const ArrayView& weight,
                Index runs, const ArrayView& out) {
  Executor& device = call_.device();
  call_.poll();
  const Array coefficients = call_.widened(ArrayView(signs.data(), {std::ssize(signs)}));
  if (weight) {
    const Array picked = device.allocate({std::ssize(picks)});
    call_.take(weight, picks, picked);
    device.assign(coefficients, scaled_root(coefficients, picked));
  }
  engine_.fold(source_->pick(whole, picks), coefficients, runs, out);
}

}  // namespace hr::kernel
