#include "kernel/frame.h"
#include "kernel/settings.h"
#include "kernel/source.h"
#include "runtime/gpu.h"

namespace hr::kernel {
namespace {

constexpr Index kNumber = size_of(DType::float64);
constexpr Index kEntryBytes = 2 * kNumber;

Problem sparse_problem(const SourceSetting& setting) {
  constexpr Index kLongestFloat32Sum = 256;
  const Index terms = setting.x.longest_row();
  Problem problem = setting.problem;
  if (terms > kLongestFloat32Sum || !is_distance(setting.kernel.family)) problem.precision = DType::float64;
  problem.center_entries = setting.centers.entries;
  problem.doubt = doubt_of(setting.kernel.family, problem.precision, terms);
  return problem;
}

std::unique_ptr<SparseEngine> make_engine(const SourceSetting& setting) {
  const Problem problem = sparse_problem(setting);
  if (!setting.call.device().device().is_gpu()) return make_cpu_sparse_engine(setting.call.host(), problem);
  const auto make = gpu_function<decltype(headrace_cuda_sparse_engine)>("headrace_cuda_sparse_engine");
  return std::unique_ptr<SparseEngine>(make(setting.dense, problem));
}

/// Sorted rows stream as they are. Others are sorted on the host, a chunk at a time.
class SparseSource final : public Source {
 public:
  explicit SparseSource(const SourceSetting& setting)
      : setting_(setting), call_(setting.call), device_(call_.device()), x_(setting.x), engine_(make_engine(setting)) {}

  Engine& engine() override { return *engine_; }

  Feed feed() const override {
    if (!x_.is_sorted()) return {};
    return {x_.indptr.slice_rows(1, x_.rows()), {{x_.data, x_.indices}, [this](Index row) { return x_.offset(row); }}};
  }

  Index bytes(Index rows) const override {
    const Outline& centers = setting_.centers;
    const Outline chunk = x_.outline(rows);
    const Index ring = Pipeline(call_, device_).bytes_per_row(feed().ragged.arrays) * chunk.entries;
    const Index sorting = setting_.picks || !x_.is_sorted() ? Rows::copy_bytes(chunk) : 0;
    return std::max<Index>(1, std::ssize(setting_.kernel.sigma.values)) * kNumber + centers.entries * kEntryBytes +
           (centers.rows + 1) * kNumber +
           std::max(Rows::copy_bytes(centers), ring + sorting + chunk.entries * kEntryBytes);
  }

  Index kept_bytes() const override { return x_.entries() * kEntryBytes; }
  bool is_dear_to_pack() const override { return x_.device() != device_.device() || !x_.is_sorted(); }

  void load(const Rows& centers) override {
    if (centers.entries() > kMostCenterEntries) {
      call_.fail("the centers have {} entries; sparse products take at most 2^30.", centers.entries());
    }
    scale_ = device_.row(scales_of(setting_.kernel));
    engine_->set_centers(upload(centers), scale_);
  }

  Block pack(const Chunk& chunk, bool store, bool watches) override {
    SparseRows rows;
    if (x_.is_sorted()) {
      rows = adopt(chunk.inputs.back(), x_.offset(chunk.first), chunk.entries[0], chunk.entries[1]);
    } else {
      rows = upload(x_.slice(chunk.first, chunk.rows));
    }
    if (watches) call_.watch(rows.values);
    return engine_->pack(rows, store);
  }

  Block pick(const Rows& whole, std::span<const Index> picks) override {
    return engine_->pack(upload(whole.take(call_, picks)), false);
  }

 private:
  SparseRows upload(const Rows& rows) {
    const Rows sorted = rows.is_sparse() && rows.is_sorted() ? rows : rows.compressed(call_);
    return adopt(sorted.indptr.slice_rows(1, sorted.rows()), sorted.offset(0), sorted.values(), sorted.columns());
  }

  /// A copy in the engine's types. Each row ends at its element of `ends`, and the first starts at `start`.
  SparseRows adopt(const ArrayView& ends, Index start, const ArrayView& values, const ArrayView& features) {
    const SparseRows rows{device_.allocate({ends.rows() + 1}, DType::int64),
                          device_.allocate(features.shape, DType::int64), device_.allocate(values.shape)};
    const ArrayView later = rows.offsets.slice_rows(1, ends.rows());
    call_.copy(ends, later);
    device_.assign(later, multiply_add(1.0, later, -static_cast<double>(start)));
    device_.assign(rows.offsets.slice_rows(0, 1), just(0.0));
    call_.copy(features, rows.features);
    call_.copy(values, rows.values);
    return rows;
  }

  SourceSetting setting_;
  Call& call_;
  Executor& device_;
  const Rows& x_;
  Array scale_;
  std::unique_ptr<SparseEngine> engine_;
};

}  // namespace

std::unique_ptr<Source> make_sparse_source(const SourceSetting& setting) {
  return std::make_unique<SparseSource>(setting);
}

}  // namespace hr::kernel
