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
    return Base::scratch_bytes(rows) + index_bytes<T>(problem().center_entries, indexes) +
           indexes * Index{sizeof(FeatureList)} + kIndexed * Base::kSize;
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
    const int threads = threads_for(device().threads(), static_cast<double>(centers.values.size()));
    const auto over_indexes = [&](const auto& task) { parallel_for(threads, std::ssize(indexes_), task); };
    std::vector<Census> counts(indexes_.size());
    {
      // Tables sized for the entries would be mostly empty, and crowd the lists out of the caches.
      const Array roomy =
          device().allocate_bytes((2 * centers.values.size() + std::ssize(counts)) * Index{sizeof(FeatureList)});
      over_indexes([&](Index k) { counts[k] = count_lists(k, roomy.as<FeatureList>() + 2 * first_entry(k) + k); });
      for (Index k = 0; k < std::ssize(indexes_); ++k) {
        const Index slots = FeatureList::slots_for(std::ssize(counts[k].lists));
        indexes_[k].table = {take<FeatureList>(slots), static_cast<std::size_t>(slots)};
      }
      over_indexes([&](Index k) { make_table(indexes_[k], counts[k].lists); });
    }
    for (Index k = 0; k < std::ssize(indexes_); ++k) {
      indexes_[k].entries = take<ListEntry<T>>(counts[k].entries);
      indexes_[k].dense = take<T>(counts[k].dense * kIndexed);
      indexes_[k].dense_lists = counts[k].dense;
    }
    over_indexes([&](Index k) { fill_lists(k); });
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

  static FeatureList& list_of(std::span<FeatureList> table, Index feature) {
    return table[FeatureList::find(table.data(), std::ssize(table), feature)];
  }

  struct Census {
    std::span<FeatureList> lists;  // A sparse one's `start` is at its end.
    unsigned entries = 0;          // Of the sparse lists.
    unsigned dense = 0;
  };

  Census count_lists(Index k, FeatureList* room) const {
    constexpr Index kAhead = 16;
    const Index* features = centers_.points.features;
    const Index end = first_entry(k + 1);
    const std::span table(room, FeatureList::slots_for(end - first_entry(k)));
    std::ranges::fill(table, FeatureList());
    for (Index entry = first_entry(k); entry < end; ++entry) {
      __builtin_prefetch(room +
                         FeatureList::first_slot(features[std::min(entry + kAhead, end - 1)], std::ssize(table)));
      FeatureList& list = list_of(table, features[entry]);
      list.feature = features[entry];
      ++list.count;
    }
    Census census{{table.begin(), std::ranges::remove(table, 0, &FeatureList::count).begin()}};
    for (FeatureList& list : census.lists)
      list.start = cpu::is_dense<T>(list) ? census.dense++ : census.entries += list.count;
    return census;
  }

  static void make_table(const FeatureIndex& index, std::span<const FeatureList> lists) {
    std::ranges::fill(index.table, FeatureList());
    for (const FeatureList& list : lists) list_of(index.table, list.feature) = list;
  }

  /// From the back, which leaves each list in order and `start` at its beginning.
  void fill_lists(Index k) const {
    const FeatureIndex& index = indexes_[k];
    const Index run = cpu::kSums * loops().lanes;
    const SparsePoints& z = centers_.points;
    std::fill_n(index.dense, index.dense_lists * kIndexed, T(0));
    for (Index j = std::min((k + 1) * kIndexed, centers_.count) - 1; j >= k * kIndexed; --j) {
      for (Index entry = z.offsets[j]; entry < z.offsets[j + 1]; ++entry) {
        FeatureList& list = list_of(index.table, z.features[entry]);
        const auto value = static_cast<T>(z.values[entry] * centers_.scale(0, z.features[entry]));
        if (cpu::is_dense<T>(list)) {
          index.dense[(j % kIndexed / run * index.dense_lists + list.start) * run + j % run] = value;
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
