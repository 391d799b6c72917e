// The GPU's engine for sparse points. One kernel evaluates a panel of K, which then serves both products.
#include "kernel/cuda/sparse_rows.h"
#include "kernel/stored_engine.h"
#include "runtime/cuda/executor.h"

namespace hr::kernel {
namespace {

using namespace cuda::sparse;
constexpr Index kNumber = size_of(DType::float64);

class CudaSparseEngine final : public StoredEngine<SparseEngine> {
 public:
  CudaSparseEngine(linalg::Dense& dense, const Problem& problem)
      : StoredEngine(dense, problem), gpu_(dynamic_cast<hr::cuda::CudaExecutor&>(dense.device())) {}

  double seconds_per_pair(bool stored) const override {
    constexpr double kFlopsForEachEntry = 4;
    const double entries = static_cast<double>(problem().center_entries) / static_cast<double>(problem().centers);
    return reading_seconds() +
           (stored ? 0 : reading_seconds() / 2 + kFlopsForEachEntry * entries / gpu_.flops_per_second());
  }

  Index block_bytes(Index rows, bool stored) const override {
    return 3 * rows * kNumber + (stored ? stored_bytes(rows) : 0);
  }

  Index scratch_bytes(Index rows) const override {
    const Index strips = ceil_div(problem().centers, kIndexed);
    const Index entries = problem().center_entries;
    const bool narrow = problem().precision == DType::float32;
    return (narrow ? index_bytes<float>(entries, strips) : index_bytes<double>(entries, strips)) +
           (strips + problem().centers) * kNumber + stored_bytes(rows) + product_bytes(rows);
  }

  void set_centers(SparseRows centers, const Grid& scale) override {
    centers_ = {.points = centers.points(),
                .count = centers.rows(),
                .entries = centers.values.size(),
                .scale = scale,
                .precision = problem().precision};
    const Array norms = norms_of(centers);
    const Array tables = gpu_.allocate_bytes((2 * centers_.entries + centers_.strips()) * Index{sizeof(FeatureList)});
    const Array lists = gpu_.allocate({centers_.entries, kDenseShare}, problem().precision);
    const Array used = gpu_.allocate({centers_.strips()}, DType::int32);
    centers_.norms = norms.as<double>();
    centers_.tables = tables.as<FeatureList>();
    centers_.lists = lists.data;
    centers_.used = used.as<unsigned>();
    arrays_ = {centers.offsets, centers.features, centers.values, norms, tables, lists, used};
    build_index(gpu_.queue(), centers_);
  }

  Block pack(SparseRows x, bool store) override {
    x.norms = norms_of(x);
    const Block block{.rows = x.rows(), .sparse = x};
    return store ? Block{.rows = x.rows(), .stored = entries(block)} : block;
  }

  void matrix(const Block& block, const ArrayView& out) override {
    evaluate(gpu_.queue(), centers_, problem().profile, problem().doubt, block.sparse.points(),
             block.sparse.norms.as<double>(), out);
  }

 private:
  Array norms_of(const SparseRows& x) {
    Array norms = gpu_.allocate({x.rows()});
    measure(gpu_.queue(), x.points(), x.rows(), centers_.scale, is_distance(problem().profile.family),
            norms.as<double>());
    return norms;
  }

  hr::cuda::CudaExecutor& gpu_;
  Centers centers_;
  std::vector<Array> arrays_;  // What `centers_` points into.
};

}  // namespace

extern "C" SparseEngine* headrace_cuda_sparse_engine(linalg::Dense& dense, const Problem& problem) {
  return new CudaSparseEngine(dense, problem);
}

}  // namespace hr::kernel
