// The CPU's engine for sparse points: it indexes the centers by feature.
#include "kernel/cpu/panel_engine.h"
#include "kernel/cpu/sparse_panel.h"

namespace hr::kernel {
namespace {

template <class T>
class CpuSparseEngine final : public cpu::PanelEngine<T, SparseEngine> {
  using Base = cpu::PanelEngine<T, SparseEngine>;
  using Base::device, Base::problem, Base::loops, Base::over;
  using FeatureIndex = cpu::FeatureIndex<T>;
  static constexpr Index kIndexed = cpu::kIndexed<T>;

 public:
  using Base::Base;

  Index scratch_bytes(Index rows) const override {
    const Index indexes = ceil_div(problem().centers, kIndexed);
    return Base::scratch_bytes(rows) + index_bytes<T>(problem().center_entries, indexes) + kIndexed * Base::kSize;
  }

  void set_centers(SparseRows centers, const Grid& scale) override {
    const Index m = centers.rows();
    centers_ = {
        .profile = problem().profile, .doubt = problem().doubt, .scale = scale, .points = centers.points(), .count = m};
    const Array norms = device().allocate({round_up(m, kIndexed)}, dtype_of<T>);
    device().assign(norms, just(0.0));
    device().copy(norms_of(centers), norms.slice_rows(0, m));
    centers_.norms = norms.as<T>();
    arrays_ = {centers.offsets, centers.features, centers.values, norms};
    this->arrange(ceil_div(m, loops().width), [&](Index slot) { return slot < m ? slot : -1; });

    indexes_.resize(ceil_div(m, kIndexed));
    centers_.indexes = indexes_.data();
    for (Index k = 0; k < std::ssize(indexes_); ++k) {
      const Index slots = FeatureList::slots_for(first_entry(k + 1) - first_entry(k));
      indexes_[k].table = {take<FeatureList>(slots), static_cast<std::size_t>(slots)};
    }
    std::vector<std::pair<Index, Index>> sizes(indexes_.size());
    const int threads = threads_for(device().threads(), static_cast<double>(centers.values.size()));
    parallel_for(threads, std::ssize(indexes_), [&](Index k) { sizes[k] = place_lists(k); });
    for (Index k = 0; k < std::ssize(indexes_); ++k) {
      indexes_[k].entries = take<ListEntry<T>>(sizes[k].first);
      indexes_[k].dense = take<T>(sizes[k].second * cpu::kListStride<T>);
    }
    parallel_for(threads, std::ssize(indexes_), [&](Index k) { fill_lists(k, sizes[k].second); });
  }

  Block pack(SparseRows x, bool store) override {
    x.norms = norms_of(x);
    const Block block{.rows = x.rows(), .sparse = x};
    return store ? this->stored(block) : block;
  }

 private:
  double operations_per_pair() const override {
    return 20 + static_cast<double>(problem().center_entries) / static_cast<double>(problem().centers);
  }
  Index point_bytes() const override { return 3 * Base::kWide; }
  Index strips_at_once() const override { return kIndexed / loops().width; }

  void evaluate(const Block& block, Index top, Index first, Index last, T* panel) const override {
    const cpu::SparsePanel rows{block.sparse.points(), block.sparse.norms.template as<double>(), top, block.rows};
    for (Index k = first / strips_at_once(); k * strips_at_once() < last; ++k) loop_(centers_, rows, k, panel);
  }

  Array norms_of(const SparseRows& x) {
    Array norms = device().allocate({x.rows()});
    const bool distance = is_distance(problem().profile.family);
    over(x.rows(), 1 + x.values.size() / std::max<Index>(x.rows(), 1), [&, points = x.points()](Index i) {
      norms.as<double>()[i] = distance ? exact_score(true, points, i, {}, 0, centers_.scale) : 0;
    });
    return norms;
  }

  template <class U>
  U* take(Index count) {
    return arrays_.emplace_back(device().allocate_bytes(count * Index{sizeof(U)})).template as<U>();
  }

  Index first_entry(Index k) const { return centers_.points.offsets[std::min(k * kIndexed, centers_.count)]; }

  static FeatureList& list_of(const FeatureIndex& index, Index feature) {
    return index.table[FeatureList::find(index.table.data(), std::ssize(index.table), feature)];
  }

  /// Counts each list and says where it ends. Returns the entries of the sparse lists, and the number of dense ones.
  std::pair<Index, Index> place_lists(Index k) const {
    const FeatureIndex& index = indexes_[k];
    std::ranges::fill(index.table, FeatureList());
    for (Index entry = first_entry(k); entry < first_entry(k + 1); ++entry) {
      FeatureList& list = list_of(index, centers_.points.features[entry]);
      list.feature = centers_.points.features[entry];
      ++list.count;
    }
    unsigned entries = 0;
    unsigned dense = 0;
    for (FeatureList& list : index.table) {
      if (list.count > 0) list.start = cpu::is_dense<T>(list) ? dense++ : entries += list.count;
    }
    return {entries, dense};
  }

  /// From the back, which leaves each list in order and `start` at its beginning.
  void fill_lists(Index k, Index dense_lists) const {
    const FeatureIndex& index = indexes_[k];
    const SparsePoints& z = centers_.points;
    std::fill_n(index.dense, dense_lists * cpu::kListStride<T>, T(0));
    for (Index j = std::min((k + 1) * kIndexed, centers_.count) - 1; j >= k * kIndexed; --j) {
      for (Index entry = z.offsets[j]; entry < z.offsets[j + 1]; ++entry) {
        FeatureList& list = list_of(index, z.features[entry]);
        const auto value = static_cast<T>(z.values[entry] * centers_.scale(0, z.features[entry]));
        if (cpu::is_dense<T>(list)) {
          index.dense[list.start * cpu::kListStride<T> + j % kIndexed] = value;
        } else {
          index.entries[--list.start] = {value, static_cast<int>(j % kIndexed)};
        }
      }
    }
  }

  cpu::SparseLoop<T> loop_ = cpu::sparse_loop<T>();
  cpu::SparseCenters<T> centers_;
  std::vector<FeatureIndex> indexes_;
  std::vector<Array> arrays_;  // What `centers_` and `indexes_` point into.
};

}  // namespace

std::unique_ptr<SparseEngine> make_cpu_sparse_engine(CpuExecutor& device, const Problem& problem) {
  if (problem.precision == DType::float32) return std::make_unique<CpuSparseEngine<float>>(device, problem);
  return std::make_unique<CpuSparseEngine<double>>(device, problem);
}

}  // namespace hr::kernel
