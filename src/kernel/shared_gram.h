// A `Gram` whose rows are shared among the call's team.
#pragma once

#include "kernel/gram.h"
#include "runtime/team.h"

namespace hr::kernel {

/// Vectors over the centers lie on the first worker's device. The others get theirs through the host, and their sums
/// are added in the order of the workers.
class SharedGram {
 public:
  SharedGram(Call& call, linalg::Dense& dense, const Kernel& kernel, const Rows& x, const Outline& centers,
             const Gram::Plan& plan);

  Index least_bytes(int worker) const;
  /// Each worker takes at most `spare(worker)` beyond its least.
  void load(const Rows& centers, const std::function<Index(int worker)>& spare);

  /// The first worker's, whose estimates stand for all since the shares follow the speeds.
  Gram& lead() const { return *shares_.front().gram; }
  const Rows& x() const { return x_; }

  /// out = K v + addend, on the host.
  void product(const ArrayView& v, double addend, const ArrayView& out);
  /// out += K' (weight * (K v) + offset). v may be absent.
  void add_normal(const ArrayView& v, const RowTerms& terms, const ArrayView& out);

 private:
  struct Share {
    std::unique_ptr<linalg::Dense> dense;  // Null for the first.
    std::unique_ptr<Gram> gram;
    Index first = 0;
  };

  /// `task(worker, call, share, v on its device)`.
  void run(const ArrayView& v, const std::function<void(int, Call&, const Share&, const ArrayView&)>& task);

  Call& call_;
  Rows x_;
  Index vector_bytes_;
  std::vector<Share> shares_;
};

}  // namespace hr::kernel
