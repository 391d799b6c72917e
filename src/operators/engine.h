// The regression's hot loops on one processor, and a call's tools.
#pragma once

#include "linalg/dense.h"
#include "linalg/sparse/tiles.h"
#include "operators/jobs.h"

namespace hr::operators {

/// Of a model: its runs, the terms of its mean, its residual coordinates, and the columns of its coefficients.
struct Extent {
  Index training;
  Index terms;
  Index rest;
  Index cols;
};

class Engine : public Interface {
 public:
  virtual void each(Index rows, Index cols, const Task& task) = 0;
  /// Adds a histogram to `bins`, on the host. Filling queries' pairs returns nothing, and does not wait.
  virtual Sums sweep(Sweep kind, const Pairs& pairs, std::span<Index> bins) = 0;
  Sums sweep(Sweep kind, const Pairs& pairs) { return sweep(kind, pairs, {}); }

  /// In one step, for a rank up to `Location::kMostRank`. False if the engine has none.
  virtual bool locate(const Location& job) = 0;
  /// The working memory for so many queries.
  virtual Index combine_bytes(const Extent& extent, Index queries) const = 0;
  /// Counts the queries' neighbors too.
  virtual void combine(const Combination& job) = 0;
};

std::unique_ptr<Engine> make_cpu_engine(Call& call);
extern "C" Engine* headrace_cuda_operators(Call& call, linalg::Dense& dense);

/// What a placed call computes with.
struct Bench {
  explicit Bench(Call& call);

  Call& call;
  Executor& device;
  std::unique_ptr<linalg::Dense> dense;
  std::unique_ptr<linalg::TileAlgebra> tiles;
  std::unique_ptr<Engine> engine;
  linalg::Allocator working;

  /// Working memory, which names the budget that it needs if it is short.
  Array matrix(Index rows, Index cols) const;
  Array panel(Index rows, Index cols) const;
  /// a b.
  Array product(const ArrayView& a, const ArrayView& b) const;
  /// A vector on the device, and back.
  template <Element T>
  Array upload(const std::vector<T>& values) const {
    call.require_memory(std::ssize(values) * Index{sizeof(T)});
    Array array = device.allocate({std::ssize(values)}, dtype_of<T>);
    device.copy(ArrayView(values.data(), array.shape), array);
    return array;
  }
  std::vector<double> download(const ArrayView& array) const;
  /// Of a GPU's contiguous array that was final at the last `mark`. Later work is not waited for. Not in a pipeline.
  std::vector<double> download_marked(const ArrayView& array) const;
  void mark() const;
};

}  // namespace hr::operators
