// One way of computing K on the GPU, for one group of centers.
#pragma once

#include <memory>

#include "kernel/cuda/sweep.h"
#include "kernel/engine.h"
#include "runtime/cuda/executor.h"

namespace hr::kernel::cuda {

class Route : public Interface {
 public:
  /// Clocks of one multiprocessor for each pair: to evaluate it, and in all of `add_sums`.
  virtual double evaluation_clocks() const = 0;
  virtual double sum_clocks(Index targets) const = 0;
  virtual Index bytes_per_point() const = 0;
  /// A bound on what `add_sums` and `write` take.
  virtual Index scratch_bytes(Index held, Index streamed, Index targets) const = 0;

  virtual void pack(const ArrayView& points, const Axes& axes, bool centers, const Side& out) = 0;
  /// out[held[i], :] += the sum over j of k(held i, streamed j) v[streamed[j], :].
  virtual void add_sums(const Side& held, const Side& streamed, const ArrayView& v, const ArrayView& out) = 0;
  virtual void write(const Side& centers, const Side& rows, const Sink& sink) = 0;
};

/// Dot products on the float64 tensor cores.
std::unique_ptr<Route> make_dot_route(hr::cuda::CudaExecutor& gpu, const Problem& problem);
/// Differences in the exact type, on the ordinary units: right for any points, on any card.
std::unique_ptr<Route> make_difference_route(hr::cuda::CudaExecutor& gpu, const Problem& problem);
/// Dot products of float32 accuracy on Hopper's fp16 tensor cores.
std::unique_ptr<Route> make_split_route(hr::cuda::CudaExecutor& gpu, const Problem& problem);

/// Products with a stored float32 K whose entries lie in [0, 1], on Hopper's fp16 tensor cores.
/// K is in C order, and padded with zeros to a multiple of `kTile` both ways.
Index stored_product_bytes(Queue queue, Index held, Index streamed, Index targets);
double stored_product_clocks(Index targets);
/// out += K v, or K' v.
void add_stored_product(hr::cuda::CudaExecutor& gpu, const ArrayView& k, bool transposed, const ArrayView& v,
                        const ArrayView& out);

}  // namespace hr::kernel::cuda
